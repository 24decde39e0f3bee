/* A command's --help, made from its tables. */
#ifndef BASE_HELP_H
#define BASE_HELP_H

#include "base/buffer.h"
#include "base/options.h"

void help_write_command(struct buffer *out, const struct command_spec *command);

/* One line of a list: the term, and beside it the explanation, wrapped. */
void help_write_entry(struct buffer *out, const char *term, size_t term_width, const char *explanation);

/* "text|json|csv". */
void help_write_choices(struct buffer *out, const char *const *choices);

#endif
