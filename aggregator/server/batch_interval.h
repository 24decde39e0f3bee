/* How often live agents should send. A batch costs nearly the same whatever time it covers, so an aggregator that many
 * agents keep busy asks for longer ones, and has time left for its viewers. Totals stay exact; they only arrive later.
 */
#ifndef AGGREGATOR_SERVER_BATCH_INTERVAL_H
#define AGGREGATOR_SERVER_BATCH_INTERVAL_H

#include <stddef.h>

#include "base/clock.h"

/* All zeros is a new one. */
struct batch_interval {
    int64_t extra_ns; /* beyond the usual second */
    int64_t reviewed_ns, cpu_ns;
};

/* A few times a second, with all the CPU time of the process so far. */
void batch_interval_review(struct batch_interval *interval, size_t agent_count, int64_t cpu_ns, int64_t now_ns);

/* 0 while agents may send as they please. */
static inline int64_t batch_interval_ns(const struct batch_interval *interval)
{
    return interval->extra_ns ? SECOND_NS + interval->extra_ns : 0;
}

#endif
