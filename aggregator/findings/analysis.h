/* What a finder calls to add a finding. */
#ifndef AGGREGATOR_FINDINGS_ANALYSIS_H
#define AGGREGATOR_FINDINGS_ANALYSIS_H

#include "aggregator/findings/findings.h"
#include "aggregator/findings/phrases.h"

#define SAVING_SHARE_MIN 0.02 /* of the wall time; less is not worth a reader's attention */
#define UNEVEN_FROM 1.1       /* maximum over mean */

#define DECLARE_FINDER(suffix, name, finder) void finder(struct analysis *analysis);
FINDING_KINDS(DECLARE_FINDER)

/* Adds a finding, whose sentence the caller writes into the buffer. That is valid until the next call. */
struct buffer *analysis_add(struct analysis *analysis, enum finding_kind kind, uint64_t subject);

/* Gives the last finding its saving, and ends its sentence: "; evening it out saves up to 3.10 s (5%)". */
void analysis_conclude(struct analysis *analysis, const char *remedy, enum processor processor, double saving);

/* Whether a saving is large enough to report. False for NAN. */
bool analysis_is_worth(const struct analysis *analysis, enum processor processor, double saving);

/* Whether the query leaves out some of a node's threads or devices. */
static inline bool analysis_is_narrowed(const struct analysis *analysis)
{
    return rollup_is_by_thread(analysis->rollup) || analysis->rollup->query->device.length;
}

#endif
