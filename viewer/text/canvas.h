/* Draws lines of styled UTF-8, reduced to what the terminal can show, with control characters escaped. */
#pragma once

#include <stdio.h>

#include "proto/message.h"

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_ALERT, STYLE_WORK, STYLE_WAIT, STYLE_CHOSEN, STYLE_COUNT };

struct pane_run {
    size_t column;
    enum style style;
    size_t start, length; /* in the pane's text */
};

struct pane_line {
    size_t first_run, run_count;
    const msgpack_object *subject; /* the row of the snapshot that the line shows, if it can be opened */
    bool is_heading;               /* of a table's columns */
};

/* What a canvas draws, kept as lines of styled runs for a screen to show. All zeros is an empty pane. */
struct pane {
    struct buffer text;
    ARRAY(struct pane_run) runs;
    ARRAY(struct pane_line) lines;
    struct pane_line open; /* the line being drawn */
};

/* Leaves an empty pane. */
void pane_free(struct pane *pane);

struct canvas {
    FILE *file;
    struct pane *pane; /* if given, it gets the lines instead */
    size_t width;
    bool has_colour, has_unicode;
    size_t column;
    size_t owed_spaces; /* written only if text follows */
    size_t margin;      /* the indent of wrapped lines */
};

/* Sets the process's LC_CTYPE from the environment, to learn whether the terminal has UTF-8. */
struct canvas canvas_of(FILE *file);

/* As canvas_of, but draws into `pane`, which it empties. */
struct canvas canvas_on_pane(struct pane *pane, size_t width);

/* Says which row of the snapshot the current line shows, or with NULL that it holds a table's headings. */
void canvas_mark(struct canvas *canvas, const msgpack_object *subject);

typedef void canvas_writer(struct canvas *canvas, enum style style, struct text text);
canvas_writer canvas_put, canvas_put_flowing, canvas_put_item;
void canvas_format(struct canvas *canvas, canvas_writer *put, enum style style, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* These macros take a style, a format and its arguments. */
#define canvas_printf(canvas, ...) canvas_format(canvas, canvas_put, __VA_ARGS__)

/* Breaks between words where the line is full. */
#define canvas_flow(canvas, ...) canvas_format(canvas, canvas_put_flowing, __VA_ARGS__)

/* Prints a list item, after a dot if not first. Wraps before an item that does not fit. */
#define canvas_item(canvas, ...) canvas_format(canvas, canvas_put_item, __VA_ARGS__)

/* Moves right to the column, if it is not yet there. */
void canvas_skip_to(struct canvas *canvas, size_t column);

/* Skips to the column, and makes it the margin for this line. */
void canvas_indent(struct canvas *canvas, size_t column);

void canvas_end_line(struct canvas *canvas);

/* Goes on at the margin of the next line. */
void canvas_wrap(struct canvas *canvas);

/* Starts a section: an empty line, then its heading, with the margin after it. */
void canvas_heading(struct canvas *canvas, const char *heading);
