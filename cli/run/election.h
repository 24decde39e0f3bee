/* When a node tries to start its run's aggregator. The lock in the state directory decides who has it; this keeps
 * thousands of nodes from all bidding for that lock, or even looking at it.
 *
 * Rank 0's node bids at once. Any other looks at the lock only while its agent has no aggregator, at random times that
 * spread with the number of nodes, and bids only if the lock is missing or is no longer renewed. */
#ifndef CLI_RUN_ELECTION_H
#define CLI_RUN_ELECTION_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct election {
    int64_t spread_ns;
    int64_t look_ns; /* INT64_MAX while the agent is connected */
    time_t lock_renewed;
    int64_t renewal_seen_ns;
};

/* `node_count` is 0 if unknown. */
struct election election_begin(uint32_t node_count);

void election_note_connection(struct election *election, bool is_connected);

/* To be called at `look_ns` or later. */
bool election_is_open(struct election *election, const char *dir);

#endif
