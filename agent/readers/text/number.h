/* Numbers as profilers and spreadsheets write them. Whole numbers are exact up to 2^64 - 1. */
#pragma once

#include "proto/records.h"

#define ROCPROF_ZERO "0.00000000e+00" /* as rocprofv3 writes it */

struct number {
    uint64_t whole;
    uint32_t billionths; /* further digits are rounded */
};

enum number_status {
    NUMBER_VALID,
    NUMBER_ABSENT,   /* empty, None, NA, N/A, null or nan */
    NUMBER_NEGATIVE, /* and the number holds its magnitude; -0 is valid */
    NUMBER_INVALID,  /* no number, or too large */
};

/* Parses "128", "128.0", ".5", "8.1097E+14", and with `decimal_comma` "12,5". Absent or invalid gives 0. */
enum number_status number_parse(struct text text, bool decimal_comma, struct number *number);

static inline double number_to_double(struct number number)
{
    return (double)number.whole + number.billionths / (double)NANOS_PER_UNIT;
}

static inline uint64_t number_round(struct number number)
{
    return number.whole + (number.billionths >= NANOS_PER_UNIT / 2 && number.whole < UINT64_MAX);
}

/* Seconds as nanoseconds, for instance. False if that does not fit. */
static inline bool number_to_billionths(struct number number, uint64_t *billionths)
{
    return !__builtin_mul_overflow(number.whole, NANOS_PER_UNIT, billionths) &&
           !__builtin_add_overflow(*billionths, number.billionths, billionths);
}
