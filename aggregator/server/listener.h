/* The aggregator's ROUTER socket, which admits only holders of the client key.
 *
 * A connection is pending until an owner claims it. Pending connections cost memory and a descriptor, so their number
 * and age are limited. They wait in two queues. The protected one fills first and never evicts, so that a storm of slow
 * handshakes cannot evict itself. The other evicts its oldest, so that idle connections cannot keep an agent out. */
#pragma once

#include "aggregator/disk/keys.h"
#include "proto/net/socket.h"

struct listener_options {
    const char *address;
    const struct keys *keys;
    size_t pending_count_max;

    message_handler *on_message;    /* the first frame is the sender's routing id */
    void (*on_closed)(void *owner); /* its last messages may be yet to come */
    void *context;
};

struct listener;

/* `bound` gets the address with the port that was picked. */
struct listener *listener_create(uv_loop_t *loop, const struct listener_options *options, char bound[ADDRESS_SIZE],
                                 struct error *error);

/* Lingers briefly for unsent messages. Accepts NULL. */
void listener_destroy(struct listener *listener);

struct socket *listener_socket(struct listener *listener);

/* Gives the connection that `frame` came by to an owner, and returns its descriptor; -1 if it has closed. */
int listener_claim(struct listener *listener, zmq_msg_t *frame, void *owner);

/* Closes an owner's connection, if still open, without calling on_closed. */
void listener_hang_up(struct listener *listener, int descriptor);

/* Closes pending connections older than `age_ns`. `count_max` applies only to new ones. */
void listener_limit_pending(struct listener *listener, size_t count_max, int64_t age_ns);
