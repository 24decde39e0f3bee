/* Writes checkpoints on a worker thread, one at a time. Each serves all requests that were made before it began. */
#pragma once

#include "aggregator/disk/checkpoint.h"
#include "aggregator/disk/lock.h"
#include "aggregator/server/streams.h"

struct saver *saver_create(struct server_context *context, struct streams *streams, struct checkpoint *checkpoint,
                           struct lock *lock);
void saver_destroy(struct saver *saver); /* not while it is writing */

/* Schedules a checkpoint, sooner if more urgent. A routine request is dropped during a write, or if the
 * model is unchanged. */
void saver_request(struct saver *saver, enum urgency urgency);

/* Pauses the socket while the image being written pins too much memory. */
void saver_apply_backpressure(struct saver *saver);

/* Waits for the worker, and saves what has changed since. No checkpoint follows. */
int saver_finish(struct saver *saver, struct error *error);
