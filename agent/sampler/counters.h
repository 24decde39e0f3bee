/* The processor's and the kernel's event counters that the user asked for, and the groups that they are opened in.
 *
 * The first group is a clock, with cycles and instructions if both are wanted and neither has a period of its own. They
 * are read together with each of its samples, so their ratio is exact. Every other counter is a group by itself, which
 * lets more of them take turns than the processor has room for, and is sampled after a fixed number of its events. */
#pragma once

#include "agent/delivery/batcher.h"
#include "agent/sampler/event_list.h"
#include "agent/sampler/rings.h"

enum { CLOCK_GROUP = 0, COUNTER_GROUPS_MAX = 1 + SAMPLED_COUNTERS_MAX };

/* A hybrid processor has one PMU for each kind of core. */
enum core_kind { CORE_ANY, CORE_PERFORMANCE, CORE_EFFICIENCY, CORE_KIND_COUNT };

struct counter_group {
    struct sampled_counter members[GROUP_SIZE_MAX]; /* the first leads */
    size_t count;
};

struct counters {
    size_t count; /* without the clock */
    struct counter_group groups[COUNTER_GROUPS_MAX];
    size_t group_count;                   /* 0 if there is nothing to count */
    uint32_t unit_types[CORE_KIND_COUNT]; /* 0 where there is no such unit */
    struct counter_set *clock_sets[CORE_KIND_COUNT], *other_sets[CORE_KIND_COUNT];
};

/* How far the members of one group have advanced. */
struct counter_sample {
    uint8_t group;
    enum core_kind core_kind;
    uint64_t amounts[GROUP_SIZE_MAX];
};

/* Keeps the events of a valid list that this machine lets the user count, and names the others in `missing`. */
void counters_open(struct counters *counters, struct budget *budget, const char *list, unsigned hz,
                   struct buffer *missing);
void counters_close(struct counters *counters);

/* Fills in one attribute for each member. False if the group is not opened for this kind of core. */
bool counters_describe_group(const struct counters *counters, size_t group, enum core_kind core_kind,
                             struct perf_event_attr attributes[GROUP_SIZE_MAX]);

/* Scales a multiplexed counter's `amount` up to the thread's whole running time. */
uint64_t counters_scale(uint64_t amount, uint64_t counting_ns, uint64_t running_ns);

/* Adds `sample` to the batcher, under the thread and site of `record`. */
void counters_record(const struct counters *counters, const struct counter_sample *sample, struct thread_record record,
                     struct batcher *batcher);
