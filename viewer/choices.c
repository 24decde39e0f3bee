#include "viewer/choices.h"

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
