/* Decides when a node bids, that is, tries to start its run's aggregator. The lock in the state directory picks the
 * winner; this keeps thousands of nodes from all contending for it.
 *
 * Rank 0's node bids at once. Any other checks the lock only while its agent has no aggregator, at random times that
 * spread with the number of nodes, and bids only if the lock is missing or is no longer renewed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct election {
    int64_t spread_ns;
    int64_t look_ns; /* next check of the lock; INT64_MAX while connected */
    time_t lock_renewed;
    int64_t renewal_seen_ns;
};

/* `node_count` is 0 if unknown. */
struct election election_begin(uint32_t node_count);

void election_note_connection(struct election *election, bool is_connected);

/* Whether this node should start an aggregator. Call at `look_ns` or later. */
bool election_is_open(struct election *election, const char *dir);
