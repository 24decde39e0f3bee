/* Which of a node's threads share the work. docs/metrics.md states the rule. */
#pragma once

#include "aggregator/store/node.h"

/* The part of a thread's system time that is useful: a polling runtime spends time there too. */
static inline double useful_share_of_system(double work, double wait)
{
    double none = wait > 0 ? 0 : 1; /* gives 1 without a branch around the division, so that loops vectorize */
    return (work + none) / (work + wait + none);
}

/* Marks qualifying threads as workers permanently, even while they sleep. */
void workers_promote(struct node *node, uint64_t sample_weight);

enum __attribute__((packed)) thread_part {
    PART_HELPER,
    PART_WORKER,
    PART_STARTER /* a worker that sleeps while those that it started work, and leaves them its place meanwhile */
};

/* Sets the part that each thread has at some time in the span. */
void workers_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, enum thread_part *parts);
