/* Which TCP sockets carry data, from the kernel's socket diagnostics. A thread's own counters in procfs leave out send
 * and recv. */
#pragma once

#include "base/map.h"

/* `{.totals.budget = budget, .busy.budget = budget}` knows nothing. Both are keyed by a socket's inode. */
struct tcp_traffic {
    struct map totals; /* of KiB, at the last reading */
    struct map busy;   /* how many milliseconds ago it last moved data */
};

/* A socket is busy if it has moved at least `size` bytes since the reading before. */
void tcp_traffic_read(struct tcp_traffic *traffic, uint64_t size);

/* How long before the reading one of the process's busy sockets last moved data; -1 if it has none. */
int64_t tcp_traffic_age_ns(struct tcp_traffic *traffic, uint32_t pid);

void tcp_traffic_forget(struct tcp_traffic *traffic);
