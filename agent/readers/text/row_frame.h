/* A frame is the text of a row before and after two neighbouring cells. Where rows differ in nothing else, as those of
 * one dispatch's counters do, comparing them with a frame is much quicker than taking them apart. */
#ifndef AGENT_READERS_TEXT_ROW_FRAME_H
#define AGENT_READERS_TEXT_ROW_FRAME_H

#include "agent/readers/text/csv.h"

/* `{.text.budget = budget}` fits no row. */
struct row_frame {
    char separator; /* 0 to fit no row */
    struct buffer text;
    size_t head_length; /* how much of the text precedes the cells */
};

/* From the table's latest row, which is `line`, around `column` and the next. */
void row_frame_learn(struct row_frame *frame, const struct csv *csv, struct text line, size_t column);

/* If true, the table would read the line as the row that was learnt, but for these two cells. */
bool row_frame_fits(const struct row_frame *frame, struct text line, struct text cells[2]);

#endif
