#include "aggregator/cadence.h"

#include "proto/control.h"

#define STRETCH_NS (8 * SECOND_NS) /* in which every agent hears of a change, and then shows its effect */
#define BUSY_ABOVE 0.55            /* of one core */
#define CALM_BELOW 0.45

enum { AGENTS_MIN = 256 }; /* fewer keep it busy only with files or floods, which longer batches do not lighten */

void cadence_review(struct cadence *cadence, size_t agent_count, int64_t cpu_ns, int64_t now_ns)
{
    if (now_ns - cadence->judged_ns < STRETCH_NS)
        return;
    double load = (double)(cpu_ns - cadence->cpu_ns) / (double)(now_ns - cadence->judged_ns);
    int64_t interval_ns = SECOND_NS + cadence->extra_ns;
    if (agent_count < AGENTS_MIN)
        cadence->extra_ns = 0;
    else if (load > BUSY_ABOVE && interval_ns < BATCH_INTERVAL_MAX_NS)
        cadence->extra_ns += SECOND_NS;
    else if (cadence->extra_ns && load * (double)interval_ns < CALM_BELOW * (double)cadence->extra_ns)
        cadence->extra_ns -= SECOND_NS;
    cadence->judged_ns = now_ns;
    cadence->cpu_ns = cpu_ns;
}
