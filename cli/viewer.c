#include "cli/viewer.h"

#define FIELD(name) offsetof(struct viewer_options, name)

const struct option_spec viewer_option_table[] = {
    {"job", OPTION_TEXT, FIELD(job), "NAME", .help = "only this job"},
    {"window", OPTION_TEXT, FIELD(window), "NAME", .help = "total, or the last 10s, 1m or 10m"},
    {"top", OPTION_LIMIT, FIELD(top), "N|all", .help = "rows in each list"},
    {"node", OPTION_TEXT, FIELD(node), "NAME", .help = "only this node"},
    {"rank", OPTION_COUNT, FIELD(rank), "N", .help = "only this rank"},
    {"device", OPTION_TEXT, FIELD(device), "NAME", .help = "only this GPU"},
    {"site", OPTION_TEXT, FIELD(site), "TEXT", .help = "only functions and kernels with this in their name"},
    {0},
};

struct query viewer_query(const struct viewer_options *options, const char *window, uint32_t top)
{
    return (struct query){
        .job = text_of(options->job),
        .window = text_of(options->window ? options->window : window),
        .top = options->top == NOT_GIVEN ? top : (uint32_t)options->top,
        .node = text_of(options->node),
        .device = text_of(options->device),
        .site = text_of(options->site),
        .has_rank = options->rank != NOT_GIVEN,
        .rank = (uint32_t)MAX(options->rank, 0),
    };
}
