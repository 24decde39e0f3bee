#include "base/help.h"

enum { HELP_WIDTH = 80, OPTION_WIDTH = 22 };

/* The first line goes on from `indent`, where the caller has left it. */
static void write_wrapped(struct buffer *out, const char *words, size_t indent)
{
    size_t column = indent;
    while (*words) {
        size_t length = strcspn(words + 1, " \n") + 1;
        if (*words == '\n' || (*words == ' ' && column + length > HELP_WIDTH)) {
            buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
            words++;
            length--;
        }
        buffer_append(out, words, length);
        column += length;
        words += length;
    }
    buffer_printf(out, "\n");
}

void help_write_entry(struct buffer *out, const char *term, size_t term_width, const char *explanation)
{
    buffer_printf(out, "  %-*s", (int)term_width, term);
    if (strlen(term) > term_width)
        buffer_printf(out, "\n  %*s", (int)term_width, "");
    buffer_printf(out, "  ");
    write_wrapped(out, explanation, term_width + 4);
}

void help_write_choices(struct buffer *out, const char *const *choices)
{
    for (const char *const *choice = choices; *choice; choice++)
        buffer_printf(out, "%s%s", choice == choices ? "" : "|", *choice);
}

static void write_option(struct buffer *out, const struct option_spec *option)
{
    struct buffer term = {0}, explanation = {0};
    buffer_printf(&term, "--%s %s", option->name, option->value_name ? option->value_name : "");
    if (option->choices)
        help_write_choices(&term, option->choices);
    buffer_printf(&explanation, "%s", option->help);
    if (option->fallback)
        buffer_printf(&explanation, " (default: %s)", option->fallback);
    help_write_entry(out, buffer_string(&term), OPTION_WIDTH, buffer_string(&explanation));
    buffer_free(&term);
    buffer_free(&explanation);
}

void help_write_command(struct buffer *out, const struct command_spec *command)
{
    buffer_printf(out, "usage: perfweir %s [OPTION...]%s%s\n\n", command->name, command->operands ? " " : "",
                  command->operands ? command->operands : "");
    write_wrapped(out, command->about, 0);

    buffer_printf(out, "\nOptions:\n");
    for (size_t i = 0; i < OPTION_GROUPS_MAX && command->groups[i].table; i++)
        for (const struct option_spec *option = command->groups[i].table; option->name; option++)
            if (option->help)
                write_option(out, option);
    write_option(out, &config_option);

    for (size_t i = 0; i < COMMAND_EXAMPLES_MAX && command->examples[i].command; i++) {
        buffer_printf(out, "%s  %s\n", i ? "" : "\nExamples:\n", command->examples[i].command);
        if (command->examples[i].comment)
            help_write_entry(out, "", 2, command->examples[i].comment);
    }
}
