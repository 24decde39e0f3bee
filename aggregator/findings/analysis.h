/* For the files that look for findings. A new one is a function here and a row in findings.c. */
#ifndef AGGREGATOR_FINDINGS_ANALYSIS_H
#define AGGREGATOR_FINDINGS_ANALYSIS_H

#include "aggregator/findings/findings.h"
#include "aggregator/findings/phrases.h"

#define SAVING_SHARE_MIN 0.02 /* of the wall time; less is not worth a reader's attention */
#define UNEVEN_FROM 1.1       /* maximum over mean */

void find_uneven_functions(struct analysis *analysis);
void find_stragglers(struct analysis *analysis);
void find_moving_imbalance(struct analysis *analysis);
void find_waiting(struct analysis *analysis);
void find_scalar_loops(struct analysis *analysis);
void find_shared_cores(struct analysis *analysis);
void find_idle_cores(struct analysis *analysis);
void find_idle_gpus(struct analysis *analysis);
void find_cache_trouble(struct analysis *analysis);
void find_stalls(struct analysis *analysis);
void find_silent_agents(struct analysis *analysis);
void find_slowdown(struct analysis *analysis);

/* Starts a finding, whose sentence the caller writes. The buffer is good until the next one. */
struct buffer *analysis_add(struct analysis *analysis, enum finding_kind kind, uint64_t subject);

/* Gives the last finding its saving, and ends its sentence: "; evening it out saves up to 3.10 s (5%)". */
void analysis_conclude(struct analysis *analysis, const char *remedy, enum family family, double saving);

/* False for NAN. */
bool analysis_is_worth(const struct analysis *analysis, enum family family, double saving);

/* Whether the query leaves out some of a node's threads or devices. */
static inline bool analysis_is_narrowed(const struct analysis *analysis)
{
    return rollup_is_by_thread(analysis->rollup) || analysis->rollup->query->device.length;
}

#endif
