#include "aggregator/server/connect_storm.h"

#include "base/array.h"

#define LULL_NS SECOND_NS /* a storm ends when fewer than ARRIVALS_MIN agents arrive in this time */
#define LENGTH_MAX_NS (30 * SECOND_NS)

enum { AGENTS_MIN = 256, ARRIVALS_MIN = 64 };

void connect_storm_note_arrival(struct connect_storm *storm, size_t agent_count, int64_t now_ns)
{
    if (now_ns - storm->counted_since_ns > LULL_NS) {
        storm->counted_since_ns = now_ns;
        storm->arrivals = 0;
    }
    if (++storm->arrivals < ARRIVALS_MIN || agent_count < AGENTS_MIN)
        return;
    storm->counted_since_ns = now_ns;
    storm->arrivals = 0;
    if (now_ns - storm->began_ns > 2 * LENGTH_MAX_NS)
        storm->began_ns = now_ns;
    storm->until_ns = MIN(now_ns + LULL_NS, storm->began_ns + LENGTH_MAX_NS);
}

bool connect_storm_is_on(const struct connect_storm *storm, int64_t now_ns)
{
    return now_ns < storm->until_ns;
}
