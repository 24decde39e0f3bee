/* Numbers that differ between processes: for identities and jitter, not for keys. */
#pragma once

#include <stdint.h>
#include <sys/random.h>

#include "base/clock.h"

static inline uint64_t random_number(void)
{
    uint64_t number = 0;
    return getrandom(&number, sizeof number, 0) == sizeof number ? number : (uint64_t)clock_unix_ns();
}
