/* What hits.c and hits_asleep.c share. */
#pragma once

#include "agent/host/tcp_traffic.h"
#include "agent/inspect/call_sites.h"
#include "agent/python/python.h"
#include "agent/sampler/hits.h"

struct hit {
    struct task *task;
    uint32_t first_frame, depth; /* in `frames`; without a stack there is the leaf alone */
    int64_t time_ns;
    uint32_t cpu, python_sample;
    uint64_t shared_ns; /* not 0 if this is no sample, but time in the kernel or asleep that goes with a recent stack */
    bool has_stack, is_complete, is_counter, is_asleep;
    bool is_position; /* it has no time, and only says where a sleeping thread is */
    enum sleep_cause cause;
    enum category region;
    enum sample_span span;
    struct counter_sample counter;
};

struct hits {
    struct budget *budget;
    struct proc_stats *stats;
    struct hot_loops *loops; /* NULL if they are not wanted */

    /* NULL until there is a stack. */
    struct unwinder *unwinder;
    struct stack_rule *rule;
    struct call_sites *calls;
    struct python *python;

    struct recent_stacks recent;

    /* See progress.c. */
    int64_t updated_ns, progressed_ns, stirred_ns;
    size_t ended_count; /* of short-lived tasks, since that update */
    struct tcp_traffic traffic;
    int64_t traffic_read_ns; /* or when watching began */

    ARRAY(struct hit) queue;
    ARRAY(struct code_location) frames; /* each holds its module */
};

void hits_prepare_for_stacks(struct hits *hits);
void hits_add_frames(struct hits *hits, struct hit *hit, const struct recent_stack *stack);

/* Queues whole periods under the stacks that were seen for that use. False if there are none, or they are stale. */
bool hits_share_out(struct hits *hits, struct task *task, enum stack_use use, uint64_t weight);

void hits_judge(const struct hits *hits, const struct hit *hit, struct judged_stack *judged);

/* Returns the call site, or SITE_NONE. */
uint32_t hits_record_call(struct hits *hits, const struct hit *hit, const struct judged_stack *judged,
                          const struct thread_record *record);
void hits_record_sleep(struct hits *hits, const struct hit *hit);
