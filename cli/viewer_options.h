/* What the viewers' commands do alike with their operands and their failures. */
#ifndef CLI_VIEWER_OPTIONS_H
#define CLI_VIEWER_OPTIONS_H

#include "cli/option_groups.h"
#include "viewer/choices.h"
#include "viewer/source.h"

/* A lone operand that is a state directory stands for --dir. */
void viewer_apply_state_operand(struct word_list *paths, struct state_options *state);

/* The files, or with none the state directory. Says what goes wrong, and gives the exit status that it calls for. */
struct source *viewer_open(struct word_list paths, const struct viewer_options *options,
                           const struct state_options *state, const struct input_options *input,
                           enum exit_status *status);

/* Says the error of a query, and gives the exit status. */
int viewer_fail(int status, const struct error *error);

#endif
