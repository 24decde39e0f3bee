#include "cli/viewer_options.h"

#include <errno.h>

#include "base/log.h"

#define FIELD(name) offsetof(struct viewer_options, name)

const struct option_spec viewer_option_table[] = {
    {"job", OPTION_TEXT, FIELD(job), "NAME", .help = "only this job"},
    {"window", OPTION_TEXT, FIELD(window), "NAME",
     .help = "total; one of the aggregator's windows, by default 10s, 1m and 10m; or recent, its shortest of a minute "
             "or more"},
    {"top", OPTION_LIMIT, FIELD(top), "N|all", .help = "rows in each list"},
    {"node", OPTION_TEXT, FIELD(node), "NAME", .help = "only this node"},
    {"rank", OPTION_COUNT, FIELD(rank), "N", .help = "only this rank"},
    {"tid", OPTION_COUNT, FIELD(tid), "N", .help = "only this thread"},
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
        .has_tid = options->tid != NOT_GIVEN,
        .tid = (uint32_t)MAX(options->tid, 0),
    };
}

void viewer_take_state_operand(struct word_list *paths, struct state_options *state)
{
    if (paths->count != 1 || !state_is_directory(paths->items[0]))
        return;
    *state = (struct state_options){.dir = paths->items[0]};
    paths->count = 0;
}

struct source *viewer_open(struct word_list paths, const struct viewer_options *options,
                           const struct state_options *state, const struct reading_options *reading,
                           enum exit_status *status)
{
    if (paths.count)
        return source_open_files(paths, reading, status);
    struct error error;
    struct source *source = source_open_state(state, options->job, reading->memory, &error);
    *status = source ? EXIT_DONE : EXIT_FAILED;
    if (!source)
        log_say("%s", error.text);
    return source;
}

int viewer_fail(int status, const struct error *error)
{
    log_say("%s", error->text);
    return status == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
}
