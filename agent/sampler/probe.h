/* The perf events that sample one thread, and every thread and process that it starts from then on.
 *
 * There is a clock for each CPU, and each is copied whenever the program starts a thread, so a probe
 * covers only the CPUs that its thread may use. A thread that later moves elsewhere needs a wider one. */
#ifndef AGENT_SAMPLER_PROBE_H
#define AGENT_SAMPLER_PROBE_H

#include "agent/sampler/rings.h"
#include "base/error.h"

/* What all of a sampler's probes have in common. */
struct probe_plan {
    struct rings *rings;
    uint64_t period_ns;
};

struct probe;

/* Covers the CPUs of `narrower` as well, unless that is NULL. Returns 0 or a negative errno. */
int probe_open(struct budget *budget, struct probe_plan *plan, uint32_t tid, const struct probe *narrower,
               struct probe **probe);

/* Says why probe_open failed with `status`, and what to do about it. */
void probe_explain(int status, struct error *error);

/* The last release ends all its sampling. Both take NULL. */
struct probe *probe_hold(struct probe *probe);
void probe_release(struct probe *probe);

/* Whether it is the source of an event. */
bool probe_wrote(const struct probe *probe, const struct event *event);

/* Whether it covers every CPU that a thread may now use. */
bool probe_covers(const struct probe *probe, uint32_t tid);

#endif
