/* An agent's or a viewer's connection to an aggregator. It never reconnects by itself, so that its owner knows which
 * messages went to whom. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "proto/net/loop.h"

/* Each may stop or start the connection, but not destroy it. */
struct connection_handlers {
    void (*on_up)(void *context);
    void (*on_frame)(void *context, struct text frame);

    /* The attempt failed or the connection broke; it is stopped. The status is
     *   -ENOTCONN    no endpoint file, or nothing listens at its addresses
     *   -ETIMEDOUT   no answer from one of them
     *   -ECONNRESET  the other side hung up
     *   -EACCES      it refused the key
     * or that of reading the endpoint file. */
    void (*on_down)(void *context, int status, const struct error *error);
};

struct connection;

struct connection *connection_create(uv_loop_t *loop, const char *endpoint_path,
                                     const struct connection_handlers *handlers, void *context);

/* Lingers briefly for unsent messages. */
void connection_destroy(struct connection *connection);

/* Reads the endpoint file and tries its addresses in order, without waiting for one that is silent. It ends in on_up or
 * in on_down, which may come at once. */
void connection_start(struct connection *connection);
void connection_stop(struct connection *connection);

bool connection_is_up(const struct connection *connection);

/* A frame that cannot be sent is dropped, and on_down follows. */
void connection_send(struct connection *connection, struct text frame);
