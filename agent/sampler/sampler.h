/* Samples processes, with all the threads and children that they have or will have, as an ordinary user.
 *
 *   probes -> rings -> tasks -> modules -> accounts -> batcher
 *                        ^--------procfs------^
 */
#ifndef AGENT_SAMPLER_SAMPLER_H
#define AGENT_SAMPLER_SAMPLER_H

#include "agent/batcher.h"

struct sampler;
struct watch;

/* `node` must outlast it. */
struct sampler *sampler_create(struct budget *budget, struct batcher *batcher, const char *node, unsigned hz);

/* Ends the watches that remain. Takes NULL. */
void sampler_destroy(struct sampler *sampler);

/* NULL if there is no such process, or it is not the user's. Where it cannot be sampled, its threads' times are still
 * counted, and `error` says why; otherwise that is left empty. A process that is watched already moves to this watch.
 */
struct watch *sampler_watch(struct sampler *sampler, uint32_t pid, const char *job, struct error *error);

/* Counts what is left, and ends the watch. A process's last moments can be read only until it has been waited for. */
void sampler_unwatch(struct sampler *sampler, struct watch *watch);

/* Whether all its processes had ended at the last update. */
bool watch_is_over(const struct watch *watch);

/* Brings the batcher up to date. To be called before each flush, and at least every sampler_interval_ns. */
void sampler_update(struct sampler *sampler);
int64_t sampler_interval_ns(const struct sampler *sampler);

/* To be called as soon as the descriptor is readable. */
void sampler_drain(struct sampler *sampler);
int sampler_descriptor(const struct sampler *sampler);

#endif
