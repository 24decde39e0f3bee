/* Routes each message to the module that handles it. */
#pragma once

#include "aggregator/server/queries.h"
#include "aggregator/server/saver.h"

struct handlers {
    struct server_context *context;
    struct peer_table *peers;
    struct streams *streams;
    struct queries *queries;
    struct saver *saver;
};

struct handlers handlers_create(struct server_context *context, struct checkpoint *checkpoint, struct lock *lock);

/* Does not hang up on the peers, whose last acknowledgements have yet to go out. */
void handlers_destroy(struct handlers *handlers);

/* Hangs up, and removes the peer from every module. */
void handlers_drop_peer(struct handlers *handlers, struct peer *peer);

/* The listener's callback; takes a `struct handlers`. */
message_handler requests_handle;
