/* What is wrong with a job, in sentences. docs/findings.md says when each is made. */
#ifndef AGGREGATOR_FINDINGS_FINDINGS_H
#define AGGREGATOR_FINDINGS_FINDINGS_H

#include "aggregator/findings/finding_kinds.h"
#include "aggregator/query/core_use.h"
#include "aggregator/query/history.h"

struct finding {
    enum finding_kind kind;
    uint64_t subject; /* tells it from others of its kind, for as long as it lasts */
    struct buffer text;
    double saving; /* wall time in the job's unit or, for a GPU, in nanoseconds; NAN if unknown */
    bool is_time;
};

/* The caller gives the first four. */
struct analysis {
    const struct rollup *rollup; /* not yet focused */
    const struct history *history;
    const struct core_use *cores;
    int64_t now_ns; /* on the model's clock */

    double cpu_wall, gpu_wall_ns; /* what a saving is a part of; NAN if unknown */
    ARRAY(struct finding) findings;
};

/* Leaves them ranked. */
void findings_make(struct analysis *analysis);
void findings_free(struct analysis *analysis);

#endif
