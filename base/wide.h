/* Unsigned 128-bit sums, also where the compiler has no such type. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct wide {
    uint64_t low, high;
};

static inline struct wide wide_of(uint64_t value)
{
    return (struct wide){value, 0};
}

static inline struct wide wide_sum(struct wide a, struct wide b)
{
    return (struct wide){a.low + b.low, a.high + b.high + (a.low + b.low < a.low)};
}

static inline void wide_add(struct wide *to, struct wide value)
{
    *to = wide_sum(*to, value);
}

static inline int wide_compare(struct wide a, struct wide b)
{
    return a.high != b.high ? (a.high > b.high ? 1 : -1) : (a.low > b.low) - (a.low < b.low);
}

static inline struct wide wide_max(struct wide a, struct wide b)
{
    return wide_compare(a, b) >= 0 ? a : b;
}

/* a - b, or 0 if b is the larger. */
static inline struct wide wide_difference(struct wide a, struct wide b)
{
    return wide_compare(a, b) <= 0 ? wide_of(0) : (struct wide){a.low - b.low, a.high - b.high - (a.low < b.low)};
}

static inline struct wide wide_product(struct wide a, uint64_t b)
{
    if (!a.high && !((a.low | b) >> 32))
        return wide_of(a.low * b);
    uint64_t a0 = (uint32_t)a.low, a1 = a.low >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    uint64_t carry = ((uint32_t)middle + a0 * b1) >> 32;
    return (struct wide){a.low * b, a.high * b + a1 * b1 + (middle >> 32) + carry};
}

static inline bool wide_is_zero(struct wide value)
{
    return !(value.low | value.high);
}

static inline double wide_to_double(struct wide value)
{
    if (!value.high && value.low <= INT64_MAX)
        return (double)(int64_t)value.low; /* one instruction, unlike the unsigned conversion */
    return (double)value.high * 0x1p64 + (double)value.low;
}

/* Rounds to nearest; 0 for NAN or a negative value. */
struct wide wide_from_double(double value);

/* Divides in place and returns the remainder. */
uint32_t wide_divide(struct wide *value, uint32_t divisor);

enum { WIDE_DIGITS_SIZE = 40 };

/* Returns the decimal digits, which lie at the end of `digits`. */
const char *wide_format(struct wide value, char digits[WIDE_DIGITS_SIZE]);
