/* Time, as signed nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS INT64_C(1000000000)

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static inline int64_t clock_monotonic_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_unix_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

/* Truncates to microseconds, which a double holds. */
static inline double unix_seconds(int64_t unix_ns)
{
    int64_t microseconds = unix_ns / 1000;
    return (double)microseconds / 1e6;
}
