/* A command's help, made from its tables: for the terminal, as a manual page, or as words for a shell to complete. */
#include <ctype.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/options.h"

enum { HELP_WIDTH = 80, OPTION_WIDTH = 22, TOPIC_WIDTH = 8 };

/* An output format of the help. Any callback may be NULL. */
struct form {
    const char *name;
    void (*begin)(struct buffer *out, const struct command_spec *command);
    void (*section)(struct buffer *out, const char *title);
    void (*entry)(struct buffer *out, const char *term, const char *value, const char *explanation);
    void (*example)(struct buffer *out, const char *line, const char *comment);
    void (*end)(struct buffer *out, const struct command_spec *command);
};

void help_write_choices(struct buffer *out, const struct option_spec *option)
{
    for (unsigned i = 0; option_has_choice(option, i); i++)
        buffer_printf(out, "%s%s", i ? "|" : "", option->choices[i]);
}

static void write_usage(struct buffer *out, const struct command_spec *command)
{
    buffer_printf(out, "perfweir %s [OPTION...]%s%s", command->name ? command->name : "COMMAND",
                  command->operands ? " " : "", command->operands ? command->operands : "");
}

/* Word-wraps `words`. The caller has already indented the first line. */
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

static void text_begin(struct buffer *out, const struct command_spec *command)
{
    buffer_printf(out, "usage: ");
    write_usage(out, command);
    buffer_printf(out, "\n\n");
    write_wrapped(out, command->about, 0);
}

static void text_section(struct buffer *out, const char *title)
{
    buffer_printf(out, "\n%s:\n", title);
}

static void text_entry(struct buffer *out, const char *term, const char *value, const char *explanation)
{
    size_t start = out->length, indent = 4 + (*term == '-' ? OPTION_WIDTH : TOPIC_WIDTH);
    buffer_printf(out, "  %s%s%s", term, *value ? " " : "", value);
    size_t column = out->length - start;
    buffer_printf(out, "%s%*s", column + 2 > indent ? "\n" : "", (int)(column + 2 > indent ? indent : indent - column),
                  "");
    write_wrapped(out, explanation, indent);
}

static void text_example(struct buffer *out, const char *line, const char *comment)
{
    buffer_printf(out, "  %s\n%s", line, comment ? "      " : "");
    if (comment)
        write_wrapped(out, comment, 6);
}

/* Appends a line escaped for roff, so that what a user would type stays ASCII. */
static void write_roff(struct buffer *out, const char *before, struct text words, const char *after)
{
    static const char special[] = "\\-'~\n";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ti", "\n.PP\n\\&"};
    buffer_printf(out, "%s\\&", before);
    for (size_t i = 0; i < words.length; i++) {
        const char *found = strchr(special, words.bytes[i]);
        buffer_printf(out, "%.*s", found ? -1 : 1, found ? escapes[found - special] : words.bytes + i);
    }
    buffer_printf(out, "%s", after);
}

static void man_begin(struct buffer *out, const struct command_spec *command)
{
    const char *dash = command->name ? "-" : "", *name = command->name ? command->name : "", *about = command->about;
    const char *stop = strstr(about, ". ");
    size_t summary_length = MIN(strcspn(about, ":\n"), stop ? (size_t)(stop - about) : strlen(about));
    buffer_printf(out, ".TH perfweir%s%s 1 \"\" \"perfweir " PERFWEIR_VERSION "\"\n.nh\n.ad l\n", dash, name);
    buffer_printf(out, ".SH NAME\nperfweir%s%s \\- %c", dash, name, tolower(*about));
    write_roff(out, "", (struct text){about + 1, summary_length - 1 - (about[summary_length - 1] == '.')}, "\n");
    struct buffer usage = {0};
    write_usage(&usage, command);
    write_roff(out, ".SH SYNOPSIS\n", buffer_text(&usage), "\n");
    write_roff(out, ".SH DESCRIPTION\n", text_of(about), "\n");
    buffer_free(&usage);
}

static void man_section(struct buffer *out, const char *title)
{
    buffer_printf(out, ".SH ");
    for (; *title; title++)
        buffer_printf(out, "%c", toupper(*title));
    buffer_printf(out, "\n");
}

static void man_entry(struct buffer *out, const char *term, const char *value, const char *explanation)
{
    write_roff(out, ".TP\n\\fB", text_of(term), "\\fR");
    write_roff(out, *value ? " \\fI" : "", text_of(value), "\\fR\n");
    write_roff(out, "", text_of(explanation), "\n");
}

static void man_example(struct buffer *out, const char *line, const char *comment)
{
    man_entry(out, line, "", comment);
}

static void man_end(struct buffer *out, const struct command_spec *command)
{
    if (command->name) {
        buffer_printf(out, ".SH SEE ALSO\n.BR perfweir (1)\n");
        return;
    }
    man_section(out, "Environment");
    man_entry(out, "PERFWEIR_<OPTION>", "", "an option's value, as in PERFWEIR_DIR for --dir");
    man_entry(out, "NO_COLOR", "", "turns colour off");
    man_section(out, "Exit status");
    man_entry(out, "0", "", "done");
    man_entry(out, "1", "", "failed");
    man_entry(out, "2", "", "wrong usage");
    man_entry(out, "3", "", "there is a result, but some input was rejected");
    buffer_printf(out, ".SH SEE ALSO\nEach command has a page, such as\n.BR perfweir-report (1).\n");
}

static void words_entry(struct buffer *out, const char *term, const char *value, const char *explanation)
{
    buffer_printf(out, "%s\t%s\t%.*s\n", term, *value ? value : "-", (int)strcspn(explanation, ";(\n"), explanation);
}

static const struct form forms[] = {
    {"text", text_begin, text_section, text_entry, text_example, NULL},
    {"man", man_begin, man_section, man_entry, man_example, man_end},
    {"words", .entry = words_entry},
};

static void write_option(struct buffer *out, const struct form *form, const struct option_spec *option)
{
    struct buffer term = {0}, value = {0}, explanation = {0};
    buffer_printf(&term, "--%s", option->name);
    buffer_printf(&value, "%s", option->value_name ? option->value_name : "");
    if (option->choices)
        help_write_choices(&value, option);
    buffer_printf(&explanation, "%s", option->help);
    if (option->fallback)
        buffer_printf(&explanation, " (default: %s)", option->fallback);
    form->entry(out, buffer_string(&term), buffer_string(&value), buffer_string(&explanation));
    buffer_free(&term);
    buffer_free(&value);
    buffer_free(&explanation);
}

static void write_options(struct buffer *out, const struct form *form, const struct command_spec *command)
{
    if (form->section)
        form->section(out, "Options");
    for (size_t i = 0; i < OPTION_GROUPS_MAX && command->groups[i].table; i++)
        for (const struct option_spec *option = command->groups[i].table; option->name; option++)
            if (option->help)
                write_option(out, form, option);
    if (command->name)
        write_option(out, form, &config_option);
    else
        form->entry(out, "--version", "", "print the version");
    form->entry(out, "--help", "", command->name ? "print this help" : "print this help; after a command, its own");
}

bool help_print(const char *form_name, const struct command_spec *command)
{
    const struct form *form = forms;
    while (form_name && strcmp(form->name, form_name) != 0)
        if (++form == forms + COUNT_OF(forms))
            return false;
    struct buffer out = {0};
    if (form->begin)
        form->begin(&out, command);
    if (form->section && !command->name)
        form->section(&out, "Commands");
    for (const struct command *each = commands; each->name && !command->name; each++)
        form->entry(&out, each->name, "", each->summary);
    write_options(&out, form, command);
    for (size_t i = 0; form->example && i < COMMAND_EXAMPLES_MAX && command->examples[i].command; i++) {
        if (i == 0)
            form->section(&out, "Examples");
        form->example(&out, command->examples[i].command, command->examples[i].comment);
    }
    if (form->end)
        form->end(&out, command);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
    return true;
}
