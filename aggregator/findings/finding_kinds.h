/* What a finding can be about. Of findings that could save as much, the earlier kind comes first. */
#ifndef AGGREGATOR_FINDINGS_FINDING_KINDS_H
#define AGGREGATOR_FINDINGS_FINDING_KINDS_H

#include <stddef.h>

enum finding_kind {
    FINDING_SILENT_AGENT,
    FINDING_STALLED,
    FINDING_SLOWDOWN,
    FINDING_SHARED_CORE,
    FINDING_SERIAL,
    FINDING_IMBALANCE,
    FINDING_STRAGGLER,
    FINDING_MOVING_IMBALANCE,
    FINDING_WAITING,
    FINDING_SCALAR_LOOP,
    FINDING_HOT_CHANNEL,
    FINDING_LOW_HIT_RATE,
    FINDING_HIGH_LATENCY,
    FINDING_IDLE_GPUS,
    FINDING_IDLE_CORES,
};

extern const char *const finding_kinds[];
extern const size_t finding_kind_count;

#endif
