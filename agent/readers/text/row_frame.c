#include "agent/readers/text/row_frame.h"

#include "agent/readers/text/words.h"

static bool split_pair(struct text pair, char separator, struct text cells[2])
{
    cells[0] = pair;
    return take_after_last(&cells[0], separator, &cells[1]) && !memchr(cells[0].bytes, separator, cells[0].length) &&
           csv_unwrap(&cells[0]) && csv_unwrap(&cells[1]);
}

/* An unquoted cell is a copy, and so lies outside its line. */
static bool lies_in(struct text cell, struct text line)
{
    return cell.length && (uintptr_t)cell.bytes - (uintptr_t)line.bytes < line.length;
}

void row_frame_learn(struct row_frame *frame, const struct csv *csv, struct text line, size_t column)
{
    struct text first = csv_cell(csv, column), second = csv_cell(csv, column + 1), cells[2];
    frame->separator = 0;
    if (!lies_in(first, line) || !lies_in(second, line))
        return;
    const char *start = first.bytes, *end = text_end(second);
    while (start > line.bytes && start[-1] != csv->separator)
        start--;
    while (end < text_end(line) && *end != csv->separator)
        end++;
    if (!split_pair(text_between(start, end), csv->separator, cells))
        return;
    frame->separator = csv->separator;
    frame->head_length = (size_t)(start - line.bytes);
    frame->text.length = 0;
    buffer_append(&frame->text, line.bytes, frame->head_length);
    buffer_append(&frame->text, end, (size_t)(text_end(line) - end));
}

bool row_frame_fits(const struct row_frame *frame, struct text line, struct text cells[2])
{
    if (!frame->separator || line.length <= frame->text.length)
        return false;
    struct text around = buffer_text(&frame->text), rest = text_skip(line, frame->head_length);
    size_t pair_length = line.length - around.length;
    return text_equals(text_head(line, frame->head_length), text_head(around, frame->head_length)) &&
           text_equals(text_skip(rest, pair_length), text_skip(around, frame->head_length)) &&
           split_pair(text_head(rest, pair_length), frame->separator, cells);
}
