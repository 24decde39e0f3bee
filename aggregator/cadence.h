/* How often live agents should send. A batch costs nearly the same whatever time it covers, so an aggregator that many
 * agents keep busy asks for longer ones, and has time left for its viewers. Totals stay exact; only news comes later.
 */
#ifndef AGGREGATOR_CADENCE_H
#define AGGREGATOR_CADENCE_H

#include <stddef.h>

#include "base/clock.h"

/* All zeros is a new one. */
struct cadence {
    int64_t extra_ns; /* beyond the usual second */
    int64_t judged_ns, cpu_ns;
};

/* A few times a second, with all the CPU time of the process so far. */
void cadence_review(struct cadence *cadence, size_t agent_count, int64_t cpu_ns, int64_t now_ns);

/* 0 while agents may send as they please. */
static inline int64_t cadence_interval_ns(const struct cadence *cadence)
{
    return cadence->extra_ns ? SECOND_NS + cadence->extra_ns : 0;
}

#endif
