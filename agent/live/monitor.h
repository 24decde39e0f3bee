/* An agent that samples: one sampler and one stream for each job, and one uplink for all, on one loop. Its
 * `monitor_ops` choose the processes. */
#pragma once

#include "agent/live/supervision.h"
#include "agent/sampler/sampler.h"

struct monitor_options {
    const char *node; /* NULL for this host */
    struct sampler_options sampling;
    bool is_supervised; /* as supervision.h says */
};

struct monitor;
struct runtime;

/* Each is called with `context`, and none of them once the monitor has been told to finish. */
struct monitor_ops {
    int (*start)(void *context, struct monitor *monitor, struct error *error);
    void (*on_tick)(void *context);   /* at least once a second; may be NULL */
    void (*on_signal)(void *context); /* SIGTERM or SIGINT */
    void (*on_request)(void *context, const struct agent_request *request, struct error *warning); /* may be NULL */
    void *context;
};

/* Returns after monitor_finish, once everything is safe with the aggregator or has been given up. */
void monitor_run(struct runtime *runtime, const struct monitor_options *options, const struct monitor_ops *ops);

/* Gets or creates the named job's sampler. NULL if memory is short. */
struct sampler *monitor_sampler(struct monitor *monitor, const char *name);

/* Keeps reading what the target's processes write through libperfweir. For a monitor that has only one job. */
void monitor_open_segment(struct monitor *monitor, struct target *target, struct segment_address address);

bool monitor_has_process(const struct monitor *monitor, uint32_t pid);

/* Ends the jobs that have no targets, and returns how many others there are. */
size_t monitor_end_idle_jobs(struct monitor *monitor);

/* Schedules an early flush, for when the agent may be killed soon. */
void monitor_flush_soon(struct monitor *monitor);

/* Ends every job. With `is_hurried`, delivery gets 0.4 s. */
void monitor_finish(struct monitor *monitor, bool is_hurried);
