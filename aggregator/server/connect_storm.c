#include "aggregator/server/connect_storm.h"

#include "base/array.h"

#define LULL_NS SECOND_NS /* with fewer than ARRIVALS_MIN in it, ends a connect storm */
#define LENGTH_MAX_NS (15 * SECOND_NS)

enum { AGENTS_MIN = 256, ARRIVALS_MIN = 64 };

void connect_storm_note_arrival(struct connect_storm *connect_storm, size_t agent_count, int64_t now_ns)
{
    if (now_ns - connect_storm->counted_since_ns > LULL_NS) {
        connect_storm->counted_since_ns = now_ns;
        connect_storm->arrivals = 0;
    }
    if (++connect_storm->arrivals < ARRIVALS_MIN || agent_count < AGENTS_MIN)
        return;
    connect_storm->counted_since_ns = now_ns;
    connect_storm->arrivals = 0;
    if (now_ns - connect_storm->began_ns > 2 * LENGTH_MAX_NS)
        connect_storm->began_ns = now_ns;
    connect_storm->until_ns = MIN(now_ns + LULL_NS, connect_storm->began_ns + LENGTH_MAX_NS);
}

bool connect_storm_is_on(const struct connect_storm *connect_storm, int64_t now_ns)
{
    return now_ns < connect_storm->until_ns;
}
