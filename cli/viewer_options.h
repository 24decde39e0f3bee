/* The options that viewers share, and the query that they make. */
#ifndef CLI_VIEWER_OPTIONS_H
#define CLI_VIEWER_OPTIONS_H

#include "viewer/source.h"

#define NOT_GIVEN INT64_C(-1)

struct viewer_options {
    const char *job, *window, *node, *device, *site;
    int64_t top, rank, tid;
};

#define VIEWER_OPTIONS_UNSET ((struct viewer_options){.top = NOT_GIVEN, .rank = NOT_GIVEN, .tid = NOT_GIVEN})

extern const struct option_spec viewer_option_table[];

/* `window` and `top` hold where the user chose none. */
struct query viewer_query(const struct viewer_options *options, const char *window, uint32_t top);

/* A lone operand that is a state directory stands for --dir. */
void viewer_take_state_operand(struct word_list *paths, struct state_options *state);

/* The files, or with none the state directory. Says what goes wrong, and gives the exit status that it calls for. */
struct source *viewer_open(struct word_list paths, const struct viewer_options *options,
                           const struct state_options *state, const struct reading_options *reading,
                           enum exit_status *status);

/* Says the error of a query, and gives the exit status. */
int viewer_fail(int status, const struct error *error);

#endif
