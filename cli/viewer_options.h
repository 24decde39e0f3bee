/* What the viewers' commands do alike with their operands and their failures. */
#ifndef CLI_VIEWER_OPTIONS_H
#define CLI_VIEWER_OPTIONS_H

#include "cli/option_groups.h"
#include "viewer/choices.h"
#include "viewer/source.h"

/* Fills `settings` from the command line, and returns the exit status of `run`, or of the help or a usage error. */
int viewer_command(const struct command_spec *command, int argc, char **argv, void *settings,
                   int (*run)(void *settings, struct word_list operands));

/* A lone operand that is a state directory stands for --dir. */
void viewer_apply_state_operand(struct word_list *paths, struct state_options *state);

/* The files, or with none the state directory. Logs any error, and gives the exit status for it. */
struct source *viewer_open(struct word_list paths, const struct viewer_options *options,
                           const struct state_options *state, const struct input_options *input,
                           enum exit_status *status);

/* Logs the error of a query, and returns the exit status. */
int viewer_fail(int status, const struct error *error);

#endif
