#include "base/buffer.h"

#include <stdio.h>

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    enum { USUAL_SIZE = 128 };
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(buffer_reserve(buffer, USUAL_SIZE), USUAL_SIZE, format, arguments);
    if (length >= USUAL_SIZE)
        vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, again);
    va_end(again);
    buffer->length += (size_t)MAX(length, 0);
}

void buffer_append_printable(struct buffer *buffer, struct text text)
{
    while (text.length) {
        uint32_t character;
        size_t length = text_decode(text, &character);
        if (length && !character_is_control(character)) {
            buffer_append(buffer, text.bytes, length);
        } else {
            buffer_printf(buffer, "\\x%02x", (unsigned char)text.bytes[0]);
            length = 1;
        }
        text = text_skip(text, length);
    }
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->bytes;
}

void buffer_free(struct buffer *buffer)
{
    budget_free(buffer->budget, buffer->bytes);
    *buffer = (struct buffer){.budget = buffer->budget};
}
