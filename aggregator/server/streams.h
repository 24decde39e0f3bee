/* Applies each batch exactly once. A stream has at most one lease, and a lease takes only the batch after the last that
 * was applied. The sequence number is part of the model, so a checkpoint holds it and the totals of one instant. */
#pragma once

#include "aggregator/server/peers.h"

/* Why a checkpoint is wanted, least pressing first. */
enum urgency { URGENCY_NONE, URGENCY_ROUTINE, URGENCY_SPOOL, URGENCY_END };

struct request {
    struct peer *peer;
    enum message_type type;
    const msgpack_object *message;
    size_t size;
    enum urgency urgency; /* set by a handler that needs a checkpoint */
};

struct stream_activity {
    size_t lease_count, agents_seen;
    int64_t joined_ns, interrupted_ns; /* when an agent last came, and when one last vanished in mid-stream */
};

struct streams *streams_create(struct server_context *context);
void streams_destroy(struct streams *streams); /* once it has no lease */
const struct stream_activity *streams_activity(const struct streams *streams);

/* For `open`, `batch`, `save`, `end`, `leave` and `find`. Fails if the message is malformed. */
int streams_handle(struct streams *streams, struct request *request, struct error *error);

/* Any message from a peer shows that all its streams are alive. */
void streams_note_heard(struct streams *streams, struct peer *peer);
void streams_drop_peer(struct streams *streams, struct peer *peer);

/* Call when a checkpoint's image is taken, and when its write has succeeded or failed. */
void streams_begin_checkpoint(struct streams *streams);
void streams_end_checkpoint(struct streams *streams, bool is_saved);
