/* Samples one job's processes on this node, with all the threads and children that they have or will have, as an
 * ordinary user.
 *
 *   clocks -> rings -> tasks -> hits (unwinder, modules) -> proc_stats -> batcher
 *                        ^            ^--- sleepers             ^--- reconciler
 *                        '---------------------procfs-----------'
 */
#pragma once

#include "agent/live/supervision.h"
#include "agent/shm/shm_reader.h"

#define DEFAULT_EVENTS "cycles,instructions"
#define DEFAULT_HZ 99

struct sampler_options {
    int64_t hz;
    const char *events;  /* NULL for those of DEFAULT_EVENTS that there are */
    const char *workers; /* a pattern; NULL leaves it to the aggregator */
    bool no_loops, no_stacks, no_gpu;
    bool stacks; /* of other users' processes too */
};

static inline bool sampler_takes_stacks(const struct sampler_options *options)
{
    return HAVE_STACKS && !options->no_stacks;
}

struct sampler;
struct target;

/* `job` and `node` must outlast the sampler. `sibling` is any other sampler of this process, or NULL: siblings close
 * their counters when one of them lacks descriptors for its samples. */
struct sampler *sampler_create(struct budget *budget, struct batcher *batcher, struct flusher flusher, const char *job,
                               const char *node, const struct sampler_options *options, struct sampler *sibling);

/* Ends the targets that remain. Takes NULL. */
void sampler_destroy(struct sampler *sampler);

/* Shortens sampler_destroy's wait for loop analysis. */
void sampler_hurry(struct sampler *sampler);

/* Starts sampling a process and its descendants. NULL if there is no such process, or it is not the user's. If less can
 * be measured than was asked for, `error` says what and why, and is otherwise left empty. A process that is sampled
 * already moves to this target. */
struct target *sampler_attach(struct sampler *sampler, uint32_t pid, struct error *error);

/* Counts what is left, and ends the target of `pid`. A process's last moments can be read only until it has been waited
 * for. */
void sampler_detach(struct sampler *sampler, uint32_t pid, const struct program_end *end);

/* Attaches the target's libperfweir shared memory. Then call sampler_read_segments at once, and again after the delay
 * that it returns. */
void sampler_open_segment(struct sampler *sampler, struct target *target, struct segment_address address,
                          const struct bell *bell);
int64_t sampler_read_segments(struct sampler *sampler);

/* Says that a wrapper started the target, and keeps a copy of the socket over which that lends its processes' memory.
 * Takes -1. */
void sampler_note_wrapper(struct target *target, int lender);

/* Lets the sampler end the target once all its processes have exited. */
void sampler_release(struct target *target);

bool sampler_has_process(const struct sampler *sampler, uint32_t pid);
bool sampler_has_targets(const struct sampler *sampler);

/* Brings the batcher up to date. To be called before each flush, and at least every sampler_interval_ns. */
void sampler_update(struct sampler *sampler);
int64_t sampler_interval_ns(const struct sampler *sampler);

/* Reads the perf rings. Call when sampler_descriptor is readable. While stacks flow, each CPU's ring would wake the
 * agent in turn, so this returns a delay: ignore the descriptor for that long, and then call again. Otherwise it
 * returns 0. */
int64_t sampler_drain(struct sampler *sampler);
int sampler_descriptor(const struct sampler *sampler);

/* Looks at the threads that sleep. Call after each sampler_drain and sampler_update. Unless it returns 0, drain and
 * call again after that delay. */
int64_t sampler_look(struct sampler *sampler);
