/* A growable run of bytes. `{.budget = budget}` is an empty one; set `length` to 0 to use it again. */
#pragma once

#include <stdarg.h>

#include "base/array.h"
#include "base/text.h"

struct buffer {
    struct budget *budget;
    char *bytes;
    size_t length, capacity;
};

/* Makes room for `size` more bytes and points at it. The caller adds what it used to `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    buffer->bytes = array_grow(buffer->budget, buffer->bytes, &buffer->capacity, buffer->length + size, 1);
    return buffer->bytes + buffer->length;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->length += size;
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->bytes, buffer->length};
}

void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

/* Appends text that came from outside so that a terminal only shows it: control and invalid bytes become \xNN. */
void buffer_append_printable(struct buffer *buffer, struct text text);

/* The contents with a NUL after them, good until the next change. */
const char *buffer_string(struct buffer *buffer);

void buffer_free(struct buffer *buffer);
