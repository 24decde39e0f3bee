#pragma once

#include <stdint.h>

/* gcd(0, n) is n, so a running gcd starts at 0. */
static inline uint64_t greatest_common_divisor(uint64_t a, uint64_t b)
{
    while (b && a != b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The largest multiple of `step` that is at most `value`, which may be negative. */
static inline int64_t round_down(int64_t value, int64_t step)
{
    int64_t rest = value % step;
    return value - rest - (rest < 0 ? step : 0);
}
