/* Which dispatches of one GPU are counted, with which group of counters, and how the values become channels.
 *
 * One dispatch in each `period` is counted, and each group gets one turn per round. A hash picks both, so that a
 * regular program cannot bias the sample. */
#pragma once

#include <stdatomic.h>

#include "emit/gpu/groups.h"
#include "emit/perfweir.h"

/* A counter has a value for each instance of its block on each die. Its channel is die * instances + instance. */
struct hardware_counter {
    uint64_t id;
    uint32_t dies, instances;                   /* at least 1 */
    uint64_t die_dimension, instance_dimension; /* the vendor's dimension ids */
};

/* Calls into the vendor's library. Each returns false if the GPU lacks support. */
struct hardware {
    bool (*find)(void *gpu, const char *name, struct hardware_counter *counter);
    bool (*configure)(void *gpu, const struct hardware_counter *counters, size_t count, uint64_t *configuration);
    void *gpu;
};

struct group {
    uint64_t configuration;
    perfweir_id set;
    size_t count;
    struct hardware_counter counters[GROUP_SIZE_MAX];
    uint32_t channels[GROUP_SIZE_MAX]; /* 0 for a counter outside the L2 cache, whose values are summed */
};

struct rotation {
    uint64_t period;
    _Atomic uint64_t dispatches;
    size_t count;
    struct group groups[GROUP_COUNT_MAX];
};

bool rotation_is_wanted(void);

/* Reads the groups from the environment. One that the GPU cannot count is skipped, and reported unless optional. */
void rotation_start(struct rotation *rotation, const struct hardware *hardware);

/* The group for the GPU's next dispatch, or NULL if that is not counted. Any thread may call it. */
const struct group *rotation_next(struct rotation *rotation);

/* One dispatch's values. Initialise as `{group}`. */
struct measurement {
    const struct group *group;
    uint64_t values[GROUP_SIZE_MAX * PERFWEIR_CHANNELS_MAX];
    bool is_spoilt, has_values;
};

/* The group's counter with this id, or NULL. */
const struct hardware_counter *group_counter(const struct group *group, uint64_t id);

/* Adds `value` to its channel. `counter` comes from group_counter. */
void measurement_add(struct measurement *measurement, const struct hardware_counter *counter, size_t die,
                     size_t instance, double value);

/* Reports the measurement, or counts it as lost if it is empty or spoilt. */
void measurement_send(const struct measurement *measurement, perfweir_id device, perfweir_id kernel);
