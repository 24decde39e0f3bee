/* Whether a job gets on. The aggregator calls it hung once none of its nodes has for a while. */
#pragma once

#include "agent/sampler/breakpoint.h"
#include "agent/sampler/hits_state.h"

struct thread_progress {
    uint64_t counters[TASK_COUNTER_COUNT]; /* as of the last update */
    int64_t ran_ns;                        /* the last update by which they had changed */

    unsigned message_credit;     /* from its recent samples that moved a message's data */
    struct breakpoint at_return; /* of the blocking call in which it stands */
    struct breakpoint at_copy;   /* from another process */

    /* Of its samples since the last update. */
    uint64_t work_ns, wait_ns;
    int64_t worked_ns; /* the time of the last that was work */
};

/* Takes a thread's next sample. True if so many lately have moved a message's data that it must be getting on. */
bool progress_weigh_sample(struct thread_progress *own, bool moves_data);

/* For each sample, once it has a position. `category` is that of its call, or else of its function. */
void progress_note_sample(struct hits *hits, const struct hit *hit, enum category category);

/* Call once the positions are current, and before they are marked as updated. */
void progress_update(struct hits *hits, int64_t now_ns);

/* For a task that has ended. */
void progress_retire(struct hits *hits, const struct task *task);

void progress_note(struct hits *hits, int64_t time_ns);
