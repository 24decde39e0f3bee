/* Records each thread's time off the CPU, so that its states add up to its life.
 *
 * How long a thread slept is measured, by procfs. Where it slept is sampled: a timer looks at the threads that both run
 * and sleep, and each update at those that only sleep. A job whose threads are all busy or all idle needs no timer. */
#pragma once

#include "agent/sampler/hits.h"
#include "agent/sampler/reconcile.h"

struct sleepers {
    struct proc_stats *stats;
    struct hits *hits;
    struct reconciler *reconciler;

    int64_t began_ns;             /* of the latest target */
    int64_t due_ns;               /* of the next looks */
    int64_t skipped_count;        /* of looks at the usual interval, for which those stand too */
    size_t next_turn;             /* the index of the task that an update has last looked at */
    size_t next_chosen;           /* likewise, among those that are looked at in between */
    ARRAY(struct task *) chosen;  /* those; they hold during one call of sleepers_look */
    struct sleeping_stack *stack; /* NULL until it is needed */
};

void sleepers_close(struct sleepers *sleepers);

/* Call after a drain. Looks at some threads if that is due, and returns the delay until the next call; 0 if that can
 * wait for the next drain. */
int64_t sleepers_look(struct sleepers *sleepers);

/* Records the time up to now. Call after the tasks have been polled. */
void sleepers_update(struct sleepers *sleepers);

/* Records what is known of an ended task's last time, and leaves the rest to the reconciler. */
void sleepers_retire(struct sleepers *sleepers, struct task *task);
