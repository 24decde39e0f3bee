/* Which TCP sockets carry data, from the kernel's socket diagnostics. A thread's own counters in procfs leave out send
 * and recv. */
#pragma once

#include "base/map.h"

/* `{.totals.budget = budget, .busy.budget = budget}` knows nothing. Both are keyed by a socket's inode. */
struct tcp_traffic {
    struct map totals; /* of KiB, at the last reading */
    struct map busy;
};

/* A socket is busy if it has moved at least `size` bytes since the reading before. */
void tcp_traffic_read(struct tcp_traffic *traffic, uint64_t size);

/* Whether the process holds a busy socket. */
bool tcp_traffic_involves(struct tcp_traffic *traffic, uint32_t pid);

void tcp_traffic_forget(struct tcp_traffic *traffic);
