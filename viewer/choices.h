/* What the user has chosen to see, and the query that it makes. */
#ifndef VIEWER_CHOICES_H
#define VIEWER_CHOICES_H

#include "proto/query.h"

#define NOT_GIVEN INT64_C(-1)

struct viewer_options {
    const char *job, *window, *node, *device, *site;
    int64_t top, rank, tid;
};

#define VIEWER_OPTIONS_UNSET ((struct viewer_options){.top = NOT_GIVEN, .rank = NOT_GIVEN, .tid = NOT_GIVEN})

/* `window` and `top` hold where the user chose none. */
struct query viewer_query(const struct viewer_options *options, const char *window, uint32_t top);

#endif
