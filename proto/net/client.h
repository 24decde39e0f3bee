/* Asks an aggregator for snapshots, and blocks until it answers. */
#pragma once

#include "proto/query.h"

struct client;

/* Does no I/O. The connection is made by the first query and kept; when it breaks, the endpoint file is read again, so
 * one client outlasts any number of aggregators. It belongs to one thread at a time. */
struct client *client_create(const char *endpoint_path);
void client_destroy(struct client *client);

/* Appends the snapshot, one msgpack map, to `snapshot`. Failures:
 *   -ENOTCONN   no aggregator runs: there is no endpoint file, or nothing of ours listens where it says. Takes no time.
 *   -ETIMEDOUT  one may run, but could not be reached in a few seconds, or did not answer in thirty
 *   -EINVAL     the aggregator refused the query, as for an unknown window
 *   others      a damaged endpoint file, a refused key, a full aggregator */
int client_query(struct client *client, const struct query *query, struct buffer *snapshot, struct error *error);
