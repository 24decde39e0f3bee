/* What to add to an agent's clock to get the aggregator's.
 *
 * A reading arrives late by an unknown time, never early, so the smallest difference seen is the best. It may creep up
 * as fast as clocks drift. A much larger one is either a delay or a step, and a step is what two readings agree on. */
#ifndef AGGREGATOR_SERVER_CLOCK_OFFSET_H
#define AGGREGATOR_SERVER_CLOCK_OFFSET_H

#include <stdbool.h>

#include "base/clock.h"

/* All zeros knows nothing. */
struct offset {
    int64_t value_ns;
    int64_t read_ns; /* when the last reading came; 0 if none has */
    bool has_suspect;
    int64_t suspect_ns, suspected_ns; /* a much larger difference, and when it was first seen */
};

void offset_learn(struct offset *offset, int64_t agent_ns, int64_t now_ns);

#endif
