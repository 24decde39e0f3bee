/* The counter groups of one thread. They follow it to every CPU, and the threads that it starts do not inherit them.
 *
 * Each sample carries its group's totals. What the samples have not handed out when the counters stop is their
 * remainder, so that samples and remainder add up to exactly what the kernel counted. */
#pragma once

#include "agent/sampler/counters.h"

struct thread_counters;

/* Opens all of the groups or none. Returns 0 or a negative errno. */
int thread_counters_open(struct budget *budget, const struct counters *counters, struct rings *rings, uint32_t tid,
                         struct thread_counters **opened);

/* Takes NULL. Not to be called during rings_drain, and neither is thread_counters_stop. */
void thread_counters_destroy(struct thread_counters *thread);

/* Reads the counters for the last time, which works after the thread has ended too, and frees the descriptors and
 * rings. */
void thread_counters_stop(struct thread_counters *thread);

/* False if NULL or stopped. */
bool thread_counters_are_open(const struct thread_counters *thread);

/* For an EVENT_COUNTS: what its group has counted since its previous sample. */
enum sample_span {
    SPAN_FOREIGN,    /* the event is from other counters, and `sample` is not set */
    SPAN_ONE_PERIOD, /* the previous sample was a period ago */
    SPAN_LONGER      /* samples are missing, because they fell in the kernel or the ring was full */
};
enum sample_span thread_counters_weigh(struct thread_counters *thread, const struct event *event,
                                       struct counter_sample *sample);

/* After thread_counters_stop, yields one group's remainder per call. False at the end. */
bool thread_counters_next_remainder(struct thread_counters *thread, struct counter_sample *sample);
