#include "aggregator/server/batch_interval.h"

#include "proto/control.h"

#define REVIEW_NS (8 * SECOND_NS) /* long enough for every agent to follow a change */
#define BUSY_ABOVE 0.55           /* of one core */
#define CALM_BELOW 0.45

enum { AGENTS_MIN = 256 }; /* with fewer, a high load comes from files, which longer batches do not help */

void batch_interval_review(struct batch_interval *interval, size_t agent_count, int64_t cpu_ns, int64_t now_ns)
{
    if (now_ns - interval->reviewed_ns < REVIEW_NS)
        return;
    double load = (double)(cpu_ns - interval->cpu_ns) / (double)(now_ns - interval->reviewed_ns);
    int64_t interval_ns = SECOND_NS + interval->extra_ns;
    if (agent_count < AGENTS_MIN)
        interval->extra_ns = 0;
    else if (load > BUSY_ABOVE && interval_ns < BATCH_INTERVAL_MAX_NS)
        interval->extra_ns += SECOND_NS;
    else if (interval->extra_ns && load * (double)interval_ns < CALM_BELOW * (double)interval->extra_ns)
        interval->extra_ns -= SECOND_NS;
    interval->reviewed_ns = now_ns;
    interval->cpu_ns = cpu_ns;
}
