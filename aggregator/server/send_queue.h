/* ZeroMQ does not say when a frame has left, but the kernel says what a connection has yet to send. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct send_queue {
    bool is_pending;         /* some bytes are unsent or unacknowledged */
    uint64_t delivered_size; /* since the connection began */
};

/* All zeros for a connection that has closed. */
struct send_queue send_queue_of(int descriptor);
