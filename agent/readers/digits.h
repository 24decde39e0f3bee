/* Eight decimal digits at a time, as the bytes of one word. */
#ifndef AGENT_READERS_DIGITS_H
#define AGENT_READERS_DIGITS_H

#include <endian.h>

#include "base/text.h"

#define EVERY_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

enum { WORD_SIZE = 8 };

static inline uint64_t load_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

/* These two take a word of text ^ EVERY_BYTE('0'). */
static inline bool are_digits(uint64_t digits)
{
    return !(((digits + EVERY_BYTE(0x7f - 9)) | digits) & EVERY_BYTE(0x80));
}

/* In pairs, fours and eights. */
static inline uint64_t join_digits(uint64_t digits)
{
    digits = (digits * (10 << 8 | 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
    return (digits * (UINT64_C(10000) << 32 | 1)) >> 32;
}

#endif
