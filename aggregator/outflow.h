/* ZeroMQ does not say when a frame has left, but the kernel says how a connection's output fares. */
#ifndef AGGREGATOR_OUTFLOW_H
#define AGGREGATOR_OUTFLOW_H

#include <stdbool.h>
#include <stdint.h>

struct outflow {
    bool is_pending;         /* some of it is still here */
    uint64_t delivered_size; /* since the connection began */
};

/* All zeros for a connection that has closed. */
struct outflow outflow_of(int descriptor);

#endif
