#include "aggregator/server/batch_interval.h"

#include "proto/control.h"

#define STRETCH_NS (8 * SECOND_NS) /* in which every agent hears of a change, and then shows its effect */
#define BUSY_ABOVE 0.55            /* of one core */
#define CALM_BELOW 0.45

enum { AGENTS_MIN = 256 }; /* fewer keep it busy only with files or floods, which longer batches do not lighten */

void batch_interval_review(struct batch_interval *batch_interval, size_t agent_count, int64_t cpu_ns, int64_t now_ns)
{
    if (now_ns - batch_interval->judged_ns < STRETCH_NS)
        return;
    double load = (double)(cpu_ns - batch_interval->cpu_ns) / (double)(now_ns - batch_interval->judged_ns);
    int64_t interval_ns = SECOND_NS + batch_interval->extra_ns;
    if (agent_count < AGENTS_MIN)
        batch_interval->extra_ns = 0;
    else if (load > BUSY_ABOVE && interval_ns < BATCH_INTERVAL_MAX_NS)
        batch_interval->extra_ns += SECOND_NS;
    else if (batch_interval->extra_ns && load * (double)interval_ns < CALM_BELOW * (double)batch_interval->extra_ns)
        batch_interval->extra_ns -= SECOND_NS;
    batch_interval->judged_ns = now_ns;
    batch_interval->cpu_ns = cpu_ns;
}
