/* Writes checkpoints on a worker thread, one at a time. Each serves all requests that were made before it began. */
#ifndef AGGREGATOR_SERVER_SAVER_H
#define AGGREGATOR_SERVER_SAVER_H

#include "aggregator/disk/checkpoint.h"
#include "aggregator/disk/lock.h"
#include "aggregator/server/streams.h"

struct saver *saver_create(struct server_context *context, struct streams *streams, struct checkpoint *checkpoint,
                           struct lock *lock);
void saver_destroy(struct saver *saver); /* not while it is writing */

/* A checkpoint that begins after this call will follow, sooner if it is more urgent. A routine request is dropped while
 * one is being written, or if the model is unchanged. */
void saver_request(struct saver *saver, enum urgency urgency);

/* Pauses the socket while the copy that is being written keeps too much memory from being freed. */
void saver_apply_backpressure(struct saver *saver);

/* Waits for the worker, and saves what has changed since. No checkpoint follows. */
int saver_finish(struct saver *saver, struct error *error);

#endif
