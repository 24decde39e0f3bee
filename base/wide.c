#include "base/wide.h"

#include <math.h>

struct wide wide_from_double(double value)
{
    if (!(value > 0))
        return wide_of(0);
    if (value >= 0x1p128)
        return (struct wide){UINT64_MAX, UINT64_MAX};
    if (value < 0x1p64)
        return wide_of((uint64_t)rint(value));
    return (struct wide){(uint64_t)fmod(value, 0x1p64), (uint64_t)(value / 0x1p64)};
}

uint32_t wide_divide(struct wide *value, uint32_t divisor)
{
    uint64_t upper = (value->high % divisor) << 32 | value->low >> 32;
    uint64_t lower = (upper % divisor) << 32 | (uint32_t)value->low;
    *value = (struct wide){(upper / divisor) << 32 | lower / divisor, value->high / divisor};
    return (uint32_t)(lower % divisor);
}

const char *wide_format(struct wide value, char digits[WIDE_DIGITS_SIZE])
{
    char *at = digits + WIDE_DIGITS_SIZE - 1;
    *at = '\0';
    while (value.high)
        *--at = (char)('0' + wide_divide(&value, 10));
    do
        *--at = (char)('0' + value.low % 10);
    while (value.low /= 10);
    return at;
}
