#include "aggregator/rush.h"

#include "base/array.h"

#define LULL_NS SECOND_NS /* with fewer than ARRIVALS_MIN in it, ends a rush */
#define LENGTH_MAX_NS (15 * SECOND_NS)

enum { AGENTS_MIN = 256, ARRIVALS_MIN = 64 };

void rush_note_arrival(struct rush *rush, size_t agent_count, int64_t now_ns)
{
    if (now_ns - rush->counted_since_ns > LULL_NS) {
        rush->counted_since_ns = now_ns;
        rush->arrivals = 0;
    }
    if (++rush->arrivals < ARRIVALS_MIN || agent_count < AGENTS_MIN)
        return;
    rush->counted_since_ns = now_ns;
    rush->arrivals = 0;
    if (now_ns - rush->began_ns > 2 * LENGTH_MAX_NS)
        rush->began_ns = now_ns;
    rush->until_ns = MIN(now_ns + LULL_NS, rush->began_ns + LENGTH_MAX_NS);
}

bool rush_is_on(const struct rush *rush, int64_t now_ns)
{
    return now_ns < rush->until_ns;
}
