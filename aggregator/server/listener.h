/* The aggregator's door: a ROUTER socket that only key holders get through.
 *
 * A connection is a stranger until somebody claims it. Strangers cost memory and a descriptor, so there are only so
 * many, and only for so long. In half of their seats the oldest makes room for the newest, so that idle connections
 * cannot keep an agent out. The other half is sheltered, so that a crowd of slow agents cannot keep itself out. */
#ifndef AGGREGATOR_SERVER_LISTENER_H
#define AGGREGATOR_SERVER_LISTENER_H

#include "aggregator/disk/keys.h"
#include "proto/net/socket.h"

struct listener_options {
    const char *address;
    const struct keys *keys;
    size_t stranger_count_max;

    message_handler *on_message;    /* the first frame is the sender's routing id */
    void (*on_closed)(void *owner); /* its last messages may be yet to come */
    void *context;
};

struct listener;

/* `bound` gets the address with the port that was picked. */
struct listener *listener_create(uv_loop_t *loop, const struct listener_options *options, char bound[ADDRESS_SIZE],
                                 struct error *error);

/* Gives what was sent a moment to get out. Takes NULL. */
void listener_destroy(struct listener *listener);

struct socket *listener_socket(struct listener *listener);

/* Gives the connection that `frame` came by to an owner, and returns its descriptor; -1 if it has closed. */
int listener_claim(struct listener *listener, zmq_msg_t *frame, void *owner);

/* Closes an owner's connection, unless on_closed has been called. No call follows. */
void listener_hang_up(struct listener *listener, int descriptor);

/* Holds for those who come from now on. */
void listener_limit_strangers(struct listener *listener, size_t count_max);

/* Hangs up on the strangers that came longer ago than this. */
void listener_expire(struct listener *listener, int64_t age_ns);

#endif
