/* Lines and words of text input. */
#ifndef AGENT_READERS_TEXT_LINES_H
#define AGENT_READERS_TEXT_LINES_H

#include <strings.h>

#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* Without the spaces and tabs around it. */
static inline struct text text_trim(struct text text)
{
    while (text.length && is_blank(text.bytes[text.length - 1]))
        text.length--;
    while (text.length && is_blank(text.bytes[0]))
        text = (struct text){text.bytes + 1, text.length - 1};
    return text;
}

/* Equal but for the case of letters. */
static inline bool text_is_like(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || strncasecmp(a.bytes, b.bytes, a.length) == 0);
}

/* Up to and with the last line feed. */
static inline struct text whole_lines(struct text text)
{
    const char *last = text.length ? memrchr(text.bytes, '\n', text.length) : NULL;
    return text_head(text, last ? (size_t)(last + 1 - text.bytes) : 0);
}

/* Takes the first line off `rest`; false if nothing is left. The line has no line end, and no byte-order mark, which
 * `cat` leaves in the middle of a file. */
static inline bool line_next(struct text *rest, struct text *line)
{
    if (!rest->length)
        return false;
    const char *end = memchr(rest->bytes, '\n', rest->length);
    *line = end ? text_head(*rest, (size_t)(end - rest->bytes)) : *rest;
    *rest = text_skip(*rest, line->length + 1);
    while (line->length && line->bytes[line->length - 1] == '\r')
        line->length--;
    if (text_starts_with(*line, BYTE_ORDER_MARK))
        *line = (struct text){line->bytes + strlen(BYTE_ORDER_MARK), line->length - strlen(BYTE_ORDER_MARK)};
    return true;
}

#endif
