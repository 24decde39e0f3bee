/* Work that is measured in CPU time, so that it is the same on any machine, however loaded. */
#pragma once

#include <time.h>

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The time goes to the function that calls it. */
__attribute__((always_inline)) static inline void burn(double seconds)
{
    for (double until = thread_seconds() + seconds; thread_seconds() < until;) {
        volatile double sum = 0;
        for (int i = 0; i < 200000; i++)
            sum = sum + i;
    }
}
