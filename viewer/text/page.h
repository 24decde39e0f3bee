/* What a canvas draws, kept as lines of styled runs for a screen to show. All zeros is an empty page. */
#ifndef VIEWER_TEXT_PAGE_H
#define VIEWER_TEXT_PAGE_H

#include "proto/message.h"

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_ALERT, STYLE_WORK, STYLE_WAIT, STYLE_CHOSEN, STYLE_COUNT };

struct page_run {
    size_t column;
    enum style style;
    size_t start, length; /* in the page's text */
};

struct page_line {
    size_t first_run, run_count;
    const msgpack_object *subject; /* the row of the snapshot that the line shows, if it can be opened */
    bool is_heading;               /* of a table's columns */
};

struct page {
    struct buffer text;
    ARRAY(struct page_run) runs;
    ARRAY(struct page_line) lines;
    struct page_line open; /* the one being drawn */
};

static inline void page_add_run(struct page *page, size_t column, enum style style, struct text text)
{
    *array_push(NULL, &page->runs) = (struct page_run){column, style, page->text.length, text.length};
    buffer_append(&page->text, text.bytes, text.length);
    page->open.run_count++;
}

static inline void page_end_line(struct page *page)
{
    *array_push(NULL, &page->lines) = page->open;
    page->open = (struct page_line){.first_run = page->runs.count};
}

/* Leaves an empty page. */
static inline void page_free(struct page *page)
{
    buffer_free(&page->text);
    array_free(NULL, &page->runs);
    array_free(NULL, &page->lines);
    *page = (struct page){0};
}

#endif
