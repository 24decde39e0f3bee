/* The processor's and the kernel's event counters, which are sampled beside the clock: each sample stands for a fixed
 * number of events, and they go to the function that it falls in. */
#ifndef AGENT_SAMPLER_COUNTERS_H
#define AGENT_SAMPLER_COUNTERS_H

#include "agent/batcher.h"
#include "agent/sampler/rings.h"

enum { SAMPLED_COUNTERS_MAX = 8, COUNTER_NAME_SIZE = 32 };

/* A hybrid processor counts with one unit for each kind of core. */
enum core_kind { CORE_ANY, CORE_PERFORMANCE, CORE_EFFICIENCY, CORE_KIND_COUNT };

struct sampled_counter {
    char name[COUNTER_NAME_SIZE];
    uint32_t type;
    uint64_t config, period;
};

struct counters {
    struct sampled_counter items[SAMPLED_COUNTERS_MAX];
    size_t count;
    uint32_t unit_types[CORE_KIND_COUNT]; /* 0 where there is no such unit */
    struct counter_set *sets[CORE_KIND_COUNT];
};

/* What one sample stands for. */
struct counter_sample {
    uint8_t place; /* in `items` */
    enum core_kind core_kind;
    uint64_t amount;
};

/* For --events: NULL for a good list, or else what one looks like. */
const char *counters_check_list(const char *list);

/* Keeps those of a good list that this machine lets the user count, and names the others in `missing`. */
void counters_open(struct counters *counters, struct budget *budget, const char *list, unsigned hz,
                   struct buffer *missing);
void counters_close(struct counters *counters);

/* As rings_open_event, and says which kind of core `cpu` is. */
int counters_open_event(const struct counters *counters, size_t place, struct rings *rings, uint32_t tid, uint32_t cpu,
                        enum core_kind *core_kind);

/* What a sample stands for if its counter, taking turns with others, ran for only a part of the threads' time. */
uint64_t counters_scale(uint64_t period, uint64_t counting_ns, uint64_t running_ns);

/* `record` has its thread and site. */
void counters_record(const struct counters *counters, struct counter_sample sample, struct thread_record record,
                     struct batcher *batcher);

#endif
