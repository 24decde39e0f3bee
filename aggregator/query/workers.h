/* Which of a node's threads share the work. docs/metrics.md states the rule. */
#pragma once

#include "aggregator/store/node.h"

/* The part of a thread's system time that is useful: a polling runtime spends time there too. */
static inline double useful_share_of_system(double work, double wait)
{
    return wait > 0 ? work / (work + wait) : 1;
}

/* Marks qualifying threads as workers permanently, even while they sleep. */
void workers_promote(struct node *node, uint64_t sample_weight);

/* Sets a flag for each thread that is a worker at some time in the span. */
void workers_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, bool *is_worker);
