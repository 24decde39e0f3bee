/* For the files that look for findings. A new one is a function here and a row in findings.c. */
#ifndef AGGREGATOR_MODEL_FINDINGS_INQUIRY_H
#define AGGREGATOR_MODEL_FINDINGS_INQUIRY_H

#include "aggregator/model/findings/findings.h"
#include "aggregator/model/findings/phrases.h"

#define SAVING_SHARE_MIN 0.02 /* of the wall time; less is not worth a reader's attention */
#define UNEVEN_FROM 1.1       /* maximum over mean */

void find_uneven_functions(struct inquiry *inquiry);
void find_stragglers(struct inquiry *inquiry);
void find_moving_imbalance(struct inquiry *inquiry);
void find_waiting(struct inquiry *inquiry);
void find_scalar_loops(struct inquiry *inquiry);
void find_shared_cores(struct inquiry *inquiry);
void find_idle_cores(struct inquiry *inquiry);
void find_idle_gpus(struct inquiry *inquiry);
void find_cache_trouble(struct inquiry *inquiry);
void find_stalls(struct inquiry *inquiry);
void find_silent_agents(struct inquiry *inquiry);
void find_slowdown(struct inquiry *inquiry);

/* Starts a finding, whose sentence the caller writes. The buffer is good until the next one. */
struct buffer *inquiry_add(struct inquiry *inquiry, enum finding_kind kind, uint64_t subject);

/* Gives the last finding its saving, and ends its sentence: "; evening it out saves up to 3.10 s (5%)". */
void inquiry_conclude(struct inquiry *inquiry, const char *remedy, enum family family, double saving);

/* False for NAN. */
bool inquiry_is_worth(const struct inquiry *inquiry, enum family family, double saving);

/* Whether the query leaves out some of a node's threads or devices. */
static inline bool inquiry_is_narrowed(const struct inquiry *inquiry)
{
    return survey_is_by_thread(inquiry->survey) || inquiry->survey->query->device.length;
}

#endif
