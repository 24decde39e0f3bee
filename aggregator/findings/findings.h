/* What is wrong with a job, in sentences. docs/findings.md says when each is made. */
#ifndef AGGREGATOR_FINDINGS_FINDINGS_H
#define AGGREGATOR_FINDINGS_FINDINGS_H

#include "aggregator/findings/finding_kinds.h"
#include "aggregator/query/history.h"
#include "aggregator/query/placement.h"

struct finding {
    enum finding_kind kind;
    uint64_t subject; /* identifies it among those of its kind, from one snapshot to the next */
    struct buffer text;
    double saving; /* wall time in the job's unit or, for a GPU, in nanoseconds; NAN if unknown */
    bool is_time;
};

/* The caller sets the first four fields. */
struct analysis {
    const struct rollup *rollup; /* before rollup_focus */
    const struct history *history;
    const struct core_use *cores;
    int64_t now_ns; /* on the model's clock */

    double walls[PROCESSOR_COUNT]; /* the wall times that savings are compared with; NAN if unknown */
    ARRAY(struct finding) findings;
};

/* Runs every finder, and sorts the findings by saving. */
void findings_make(struct analysis *analysis);
void findings_free(struct analysis *analysis);

#endif
