/* What to add to an agent's clock to get the aggregator's.
 *
 * A timestamp arrives late by an unknown time, never early, so the smallest difference seen is the best estimate. It
 * may rise as fast as clocks drift. A much larger one is a delay, unless a second agrees: then the clock has stepped.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* Zero-initialize. */
struct clock_offset {
    int64_t value_ns;
    int64_t read_ns; /* when the last timestamp came; 0 if none has */
    bool has_candidate;
    int64_t candidate_ns, candidate_seen_ns; /* a much larger difference, and when it was first seen */
};

void clock_offset_update(struct clock_offset *offset, int64_t agent_ns, int64_t now_ns);
