/* Makes the sampler's records, and adds from procfs the time that samples cannot see. Private to the sampler.
 *
 *   (kernel)     a thread's system time
 *   sched_yield  and other calls that only poll: their samples and their part of the system time, as waiting
 *   (unsampled)  the time of a thread that has no probe or ran outside it; and, on one stand-in thread for each
 *                watch, what threads spent between their last sample or poll and their end
 *
 * Every weight is a whole number of periods. */
#ifndef AGENT_SAMPLER_ACCOUNTS_H
#define AGENT_SAMPLER_ACCOUNTS_H

#include "agent/sampler/tasks.h"

/* The ledger's cause for each process that is refused, and for each period of CPU time that this leaves unsampled. */
#define REFUSAL_LOSS                                                                                            \
    "samples of a setuid or unreadable program, which the kernel forbids, and of the first moments of what it " \
    "starts; that time counts as (unsampled)"

struct accounts {
    struct tasks *tasks;
    struct batcher *batcher;
    const char *job, *node;
    const char *workers; /* a pattern, or NULL */

    struct counter_set *counters;
    size_t next_turn; /* the place of the next quiet task to poll */
    int64_t polled_ns;
};

/* After the caller has set the first group of fields. */
void accounts_open(struct accounts *accounts);
void accounts_close(struct accounts *accounts);

/* Leaves out what a new watch's tasks have done so far. */
void accounts_begin_watch(struct accounts *accounts, struct watch *watch);

void accounts_select_job(const struct accounts *accounts);

/* Selects the job, and returns the task's id in the batcher. */
uint32_t accounts_announce(struct accounts *accounts, struct task *task);

/* For each sample. True, with the site that it counts for, if it is in a call that only polls. */
bool accounts_take_polling(struct accounts *accounts, struct task *task, struct code_kind kind, uint64_t weight,
                           uint32_t *site);

/* Polls the busy tasks, and as many others as their CPU time pays for. */
void accounts_poll(struct accounts *accounts);

/* Polls the tasks that are refused, and those just found behind them. Returns whether any refused task is busy. */
bool accounts_poll_refused(struct accounts *accounts);

/* The last word on a task that has ended. */
void accounts_retire(struct accounts *accounts, struct task *task);

/* Compares what has been counted with what the watch's processes have spent. The last time, every task is polled. */
void accounts_settle(struct accounts *accounts, struct watch *watch, bool is_last_time);

#endif
