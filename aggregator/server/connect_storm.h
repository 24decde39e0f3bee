/* Detects many agents connecting at once, as at the start of a large job or after a restart.
 *
 * ZeroMQ accepts one connection for each round over the established ones. If connected agents began to send their
 * spools, the rest would time out and retry for minutes. So no credit is granted during a storm. */
#ifndef AGGREGATOR_SERVER_CONNECT_STORM_H
#define AGGREGATOR_SERVER_CONNECT_STORM_H

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

/* All zeros is a new one. */
struct connect_storm {
    int64_t counted_since_ns;
    size_t arrivals;
    int64_t began_ns, until_ns;
};

/* `agent_count` includes the newcomer. */
void connect_storm_note_arrival(struct connect_storm *storm, size_t agent_count, int64_t now_ns);

/* True for at most half of the time, however agents come and go. */
bool connect_storm_is_on(const struct connect_storm *storm, int64_t now_ns);

#endif
