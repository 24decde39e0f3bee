#include "base/text.h"

#define XXH_INLINE_ALL /* so the wrapper need not link libxxhash */
#include <xxhash.h>

bool text_contains(struct text text, struct text part)
{
    return part.length == 0 || (text.length >= part.length && memmem(text.bytes, text.length, part.bytes, part.length));
}

uint64_t text_hash(struct text text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text.bytes, text.length, seed);
}

char *text_copy(struct budget *budget, struct text text)
{
    char *copy = budget_alloc(budget, text.length + 1);
    if (text.length)
        memcpy(copy, text.bytes, text.length);
    return copy;
}

char *text_copy_valid(struct budget *budget, struct text text)
{
    char *copy = budget_alloc(budget, text.length + 1);
    text_write_valid(copy, text);
    return copy;
}

void text_write_valid(char *copy, struct text text)
{
    if (text.length)
        memcpy(copy, text.bytes, text.length);
    copy[text.length] = '\0';
    for (size_t at = 0; at < text.length;) {
        uint32_t character = (unsigned char)copy[at];
        size_t length = character < 0x80 ? 1 : text_decode(text_skip(text, at), &character);
        if (length == 0 || character == 0)
            copy[at++] = '?';
        else
            at += length;
    }
}

bool text_is_utf8(struct text text)
{
    for (size_t at = 0; at < text.length;) {
        size_t length = (unsigned char)text.bytes[at] < 0x80 ? 1 : text_decode(text_skip(text, at), &(uint32_t){0});
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

/* mbrtowc needs a UTF-8 locale, which cluster nodes often lack. */
size_t text_decode(struct text text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] < 0xc0 || bytes[0] > 0xf4 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (length == 0 || length > text.length)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *character = value;
    return length;
}

bool character_is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}
