/* Borrowed runs of bytes, which need not end in NUL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/budget.h"

struct text {
    const char *bytes; /* may be NULL when empty */
    size_t length;
};

/* Borrowed strings, such as the values of an option. */
struct word_list {
    char **items;
    size_t count;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})

/* The arguments for "%.*s". */
#define TEXT_ARGS(text) (int)(text).length, (text).bytes ? (text).bytes : ""

/* NULL is the empty text. */
static inline struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text_equals(text, text_of(string));
}

/* At most the first `length` bytes. */
static inline struct text text_head(struct text text, size_t length)
{
    return (struct text){text.bytes, length < text.length ? length : text.length};
}

/* What follows the first `length` bytes. */
static inline struct text text_skip(struct text text, size_t length)
{
    return length < text.length ? (struct text){text.bytes + length, text.length - length} : TEXT("");
}

static inline bool text_starts_with(struct text text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.length >= length && (length == 0 || memcmp(text.bytes, prefix, length) == 0);
}

static inline bool text_ends_with(struct text text, const char *suffix)
{
    return text.length >= strlen(suffix) && text_starts_with(text_skip(text, text.length - strlen(suffix)), suffix);
}

bool text_contains(struct text text, struct text part);

/* The same on every machine and in every release. Chain calls through `seed` to hash several fields. */
uint64_t text_hash(struct text text, uint64_t seed);

/* A NUL-terminated copy; free it with budget_free. */
char *text_copy(struct budget *budget, struct text text);

/* As text_copy, with `?` for each NUL and each byte of invalid UTF-8. */
char *text_copy_valid(struct budget *budget, struct text text);

/* As text_copy_valid, into `text.length` + 1 bytes at `copy`. */
void text_write_valid(char *copy, struct text text);

bool text_is_utf8(struct text text);

/* Decodes the character that starts a non-empty text and returns its length in bytes; 0 if it is not valid UTF-8. */
size_t text_decode(struct text text, uint32_t *character);

/* Whether a terminal would act on the character, or reorder the line for it, instead of showing it. */
bool character_is_control(uint32_t character);
