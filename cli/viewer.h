/* The options that viewers share, and the query that they make. */
#ifndef CLI_VIEWER_H
#define CLI_VIEWER_H

#include "cli/source.h"

#define NOT_GIVEN INT64_C(-1)

struct viewer_options {
    const char *job, *window, *node, *device, *site;
    int64_t top, rank;
};

#define VIEWER_OPTIONS_UNSET ((struct viewer_options){.top = NOT_GIVEN, .rank = NOT_GIVEN})

extern const struct option_spec viewer_option_table[];

/* `window` and `top` hold where the user chose none. */
struct query viewer_query(const struct viewer_options *options, const char *window, uint32_t top);

#endif
