/* What a canvas draws, kept as lines of styled runs for a screen to show. All zeros is an empty pane. */
#ifndef VIEWER_TEXT_PANE_H
#define VIEWER_TEXT_PANE_H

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

struct pane {
    struct buffer text;
    ARRAY(struct pane_run) runs;
    ARRAY(struct pane_line) lines;
    struct pane_line open; /* the one being drawn */
};

static inline void pane_add_run(struct pane *pane, size_t column, enum style style, struct text text)
{
    *array_push(NULL, &pane->runs) = (struct pane_run){column, style, pane->text.length, text.length};
    buffer_append(&pane->text, text.bytes, text.length);
    pane->open.run_count++;
}

static inline void pane_end_line(struct pane *pane)
{
    *array_push(NULL, &pane->lines) = pane->open;
    pane->open = (struct pane_line){.first_run = pane->runs.count};
}

/* Leaves an empty pane. */
static inline void pane_free(struct pane *pane)
{
    buffer_free(&pane->text);
    array_free(NULL, &pane->runs);
    array_free(NULL, &pane->lines);
    *pane = (struct pane){0};
}

#endif
