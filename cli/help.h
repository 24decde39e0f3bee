/* A command's help, made from its tables: for the terminal, as a manual page, or as words for a shell to complete. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "base/buffer.h"
#include "cli/options.h"

/* Prints in the form that follows `--help=`: NULL or "text", "man", or "words", which gives a line for each option or
 * command with its name, what it takes and its help, between tabs. False for another form. The program itself has a
 * spec with no name, and lists the commands. */
bool help_print(const char *form, const struct command_spec *command);

/* "text|json|csv". */
void help_write_choices(struct buffer *out, const struct option_spec *option);

#endif
