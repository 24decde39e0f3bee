/* Cuts text into many lines at a time. A search for each line's end would be mispredicted whenever lengths vary. */
#pragma once

#include "agent/readers/reader.h"

struct line_list {
    struct text lines[LINES_AT_ONCE_MAX];   /* as from line_next */
    uint32_t starts[LINES_AT_ONCE_MAX + 1]; /* the offset of each in the text, and then that of the rest */
    size_t count;
};

/* Takes the first lines of a text, which is shorter than 4 GiB and needs LINE_PADDING. */
void line_list_fill(struct line_list *list, struct text text);
