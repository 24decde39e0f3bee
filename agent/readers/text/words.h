/* Lines and words of text. Each take_ function cuts a part off a text, or returns false and changes nothing. */
#pragma once

#include <strings.h>

#include "agent/readers/text/digits.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static inline struct text text_trim(struct text text)
{
    while (text.length && is_blank(text.bytes[text.length - 1]))
        text.length--;
    while (text.length && is_blank(text.bytes[0]))
        text = (struct text){text.bytes + 1, text.length - 1};
    return text;
}

static inline bool text_is_like(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || strncasecmp(a.bytes, b.bytes, a.length) == 0);
}

/* The text through its last line feed. */
static inline struct text whole_lines(struct text text)
{
    const char *last = text.length ? memrchr(text.bytes, '\n', text.length) : NULL;
    return text_head(text, last ? (size_t)(last + 1 - text.bytes) : 0);
}

/* Drops carriage returns, and a byte-order mark, which `cat` leaves in the middle of a file. */
static inline struct text line_strip(struct text line)
{
    while (line.length && line.bytes[line.length - 1] == '\r')
        line.length--;
    if (text_starts_with(line, BYTE_ORDER_MARK))
        line = (struct text){line.bytes + strlen(BYTE_ORDER_MARK), line.length - strlen(BYTE_ORDER_MARK)};
    return line;
}

/* Takes the first line off `rest`; false if nothing is left. The line is stripped, and has no line feed. */
static inline bool line_next(struct text *rest, struct text *line)
{
    if (!rest->length)
        return false;
    const char *end = memchr(rest->bytes, '\n', rest->length);
    *line = end ? text_head(*rest, (size_t)(end - rest->bytes)) : *rest;
    *rest = text_skip(*rest, line->length + 1);
    *line = line_strip(*line);
    return true;
}

static inline struct text text_between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

static inline const char *text_end(struct text text)
{
    return text.bytes + text.length;
}

/* take_prefix and take_suffix ignore case. */
static inline bool take_prefix(struct text *text, const char *prefix)
{
    bool may_be = text->length && (text->bytes[0] | ' ') == (prefix[0] | ' ');
    if (!may_be ||
        !(text_starts_with(*text, prefix) || text_is_like(text_head(*text, strlen(prefix)), text_of(prefix))))
        return false;
    *text = text_skip(*text, strlen(prefix));
    return true;
}

static inline bool take_suffix(struct text *text, const char *suffix)
{
    if (text->length < strlen(suffix))
        return false;
    struct text tail = text_skip(*text, text->length - strlen(suffix));
    if (!text_is(tail, suffix) && !text_is_like(tail, text_of(suffix))) /* an exact match is the faster test */
        return false;
    text->length -= strlen(suffix);
    return true;
}

/* Leaves what follows the first `mark`. What precedes it goes to `before`, unless that is NULL. */
static inline bool take_through(struct text *text, const char *mark, struct text *before)
{
    /* Marks are short, and memmem takes longer to set up than this takes to search a line. */
    if (!text->length)
        return false;
    const char *end = text_end(*text), *found = find_byte(text->bytes, end, mark[0]);
    while (found < end && !text_starts_with(text_between(found, end), mark))
        found = find_byte(found + 1, end, mark[0]);
    if (found == end)
        return false;
    if (before)
        *before = text_between(text->bytes, found);
    *text = text_between(found + strlen(mark), text_end(*text));
    return true;
}

/* Takes the last `mark` and what follows it, which goes to `after`, off the end. */
static inline bool take_after_last(struct text *text, char mark, struct text *after)
{
    const char *found = text->length ? memrchr(text->bytes, mark, text->length) : NULL;
    if (!found)
        return false;
    *after = text_between(found + 1, text_end(*text));
    *text = text_between(text->bytes, found);
    return true;
}

/* Takes blanks and then everything up to the next blank; empty at the end. */
static inline struct text take_word(struct text *text)
{
    const char *start = text->bytes, *end = text_end(*text);
    while (start < end && is_blank(*start))
        start++;
    const char *stop = start;
    while (stop < end && !is_blank(*stop))
        stop++;
    *text = text_between(stop, end);
    return text_between(start, stop);
}

static inline struct text take_last_word(struct text *text)
{
    const char *stop = text_end(*text);
    while (stop > text->bytes && is_blank(stop[-1]))
        stop--;
    const char *start = stop;
    while (start > text->bytes && !is_blank(start[-1]))
        start--;
    *text = text_between(text->bytes, start);
    return text_between(start, stop);
}

/* Takes leading digits, such as a thread's or a CPU's number. */
static inline bool take_id(struct text *text, uint32_t *id)
{
    uint64_t value = 0;
    size_t length = 0;
    for (; length < text->length && is_digit(text->bytes[length]) && value <= UINT32_MAX; length++)
        value = value * 10 + (uint64_t)(text->bytes[length] - '0');
    if (!length || value > UINT32_MAX)
        return false;
    *id = (uint32_t)value;
    *text = text_between(text->bytes + length, text_end(*text));
    return true;
}

static inline bool id_parse(struct text text, uint32_t *id)
{
    uint32_t value;
    if (!take_id(&text, &value) || text.length)
        return false;
    *id = value;
    return true;
}

/* The number that follows a label anywhere in the text, as in "worker (TID: 12)". */
static inline bool id_after(struct text text, const char *label, uint32_t *id)
{
    if (!take_through(&text, label, NULL))
        return false;
    text = text_trim(text);
    return take_id(&text, id);
}
