#include "base/width.h"

#include <wchar.h>

/* Takes one character off the front, and gives its width. */
static size_t take_character(struct text *text)
{
    uint32_t character;
    size_t length = text_decode(*text, &character);
    *text = text_skip(*text, MAX(length, 1));
    int width = length > 1 ? wcwidth((wchar_t)character) : 1;
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(struct text text)
{
    size_t width = 0;
    while (text.length)
        width += take_character(&text);
    return width;
}

struct text text_within(struct text text, size_t width)
{
    size_t length = 0, used = 0;
    for (struct text rest = text; rest.length && (used += take_character(&rest)) <= width;)
        length = text.length - rest.length;
    return text_head(text, length);
}

void buffer_append_cut(struct buffer *buffer, struct text text, size_t width)
{
    bool fits = text_within(text, width).length == text.length;
    if (!fits)
        text = text_within(text, MAX(width, 1) - 1);
    buffer_append(buffer, text.bytes, text.length);
    if (!fits && width)
        buffer_printf(buffer, ELLIPSIS);
}
