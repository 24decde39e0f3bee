/* A command's help, made from its tables: for the terminal, as a manual page, or as words for a shell to complete. */
#ifndef BASE_HELP_H
#define BASE_HELP_H

#include "base/buffer.h"
#include "base/options.h"

/* A command of the program. */
struct help_topic {
    const char *name, *summary;
};

/* Prints in the form that follows `--help=`: NULL or "text", "man", or "words", which gives a line for each option or
 * topic with its name, what it takes and its help, between tabs. False for another form. The program itself has a spec
 * with no name, and topics. */
bool help_print(const char *form, const struct command_spec *command, const struct help_topic *topics,
                size_t topic_count);

/* "text|json|csv". */
void help_write_choices(struct buffer *out, const char *const *choices);

#endif
