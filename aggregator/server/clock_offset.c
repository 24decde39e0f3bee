#include "aggregator/server/clock_offset.h"

#include "base/array.h"

#define STEP_NS SECOND_NS
#define AGREEMENT_NS (100 * MILLISECOND_NS)
#define CONFIRMATION_GAP_NS (500 * MILLISECOND_NS) /* timestamps that arrive together had the same delay */

enum { DRIFT_DIVISOR = 2000 }; /* 500 ppm, the most that NTP slews */

void clock_offset_update(struct clock_offset *offset, int64_t agent_ns, int64_t now_ns)
{
    int64_t difference_ns = now_ns - agent_ns;
    int64_t highest_ns = offset->read_ns ? offset->value_ns + (now_ns - offset->read_ns) / DRIFT_DIVISOR : INT64_MAX;
    offset->read_ns = now_ns;
    offset->value_ns = MIN(difference_ns, highest_ns);
    if (difference_ns - offset->value_ns < STEP_NS) {
        offset->has_candidate = false;
    } else if (!offset->has_candidate || llabs(difference_ns - offset->candidate_ns) > AGREEMENT_NS) {
        offset->has_candidate = true;
        offset->candidate_ns = difference_ns;
        offset->candidate_seen_ns = now_ns;
    } else if (now_ns - offset->candidate_seen_ns >= CONFIRMATION_GAP_NS) {
        offset->has_candidate = false;
        offset->value_ns = MIN(difference_ns, offset->candidate_ns);
    }
}
