/* Answers viewers. Queries wait in a list, so that snapshots take at most half of the time, or a 25th while agents have
 * a backlog. Viewers with the same query share a snapshot. Unread replies cannot pile up: a viewer has at most one on
 * its way, and their total size is limited. */
#pragma once

#include "aggregator/server/peers.h"

struct queries *queries_create(struct server_context *context);
void queries_destroy(struct queries *queries);

/* Fails if the message is malformed. */
int queries_handle(struct queries *queries, struct peer *peer, const msgpack_object *message, struct error *error);
void queries_drop_peer(struct queries *queries, struct peer *peer);
