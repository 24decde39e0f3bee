/* Which dispatches of one GPU are counted, with which group of counters, and how the values become channels.
 *
 * Of each `period` dispatches one is counted, and of each round of those every group gets one. Both are chosen by a
 * hash, so that every dispatch has the same chance of every group however regular the program is. */
#ifndef EMIT_GPU_ROTATION_H
#define EMIT_GPU_ROTATION_H

#include <stdatomic.h>

#include "emit/gpu/groups.h"
#include "emit/perfweir.h"

/* A counter has a value for each instance of its block on each die. Its channel is die * instances + instance. */
struct hardware_counter {
    uint64_t id;
    uint32_t dies, instances;                   /* at least 1 */
    uint64_t die_dimension, instance_dimension; /* what the vendor calls them */
};

/* What the vendor's library is asked about a GPU. Each is false if the GPU cannot. */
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

/* Whether the environment asks for counters. */
bool rotation_is_wanted(void);

/* From the environment. A group that the GPU cannot count is left out, and unless it is optional the ledger says so. */
void rotation_start(struct rotation *rotation, const struct hardware *hardware);

/* The group for the GPU's next dispatch, or NULL if that is not counted. Any thread may call it. */
const struct group *rotation_next(struct rotation *rotation);

/* The values of one dispatch. `{group}` is an empty one. */
struct measurement {
    const struct group *group;
    uint64_t values[GROUP_SIZE_MAX * PERFWEIR_CHANNELS_MAX];
    bool is_spoilt, has_values;
};

/* NULL if the group has none with this id. */
const struct hardware_counter *group_counter(const struct group *group, uint64_t id);

/* `counter` is what group_counter gave. Values of one channel add up. */
void measurement_add(struct measurement *measurement, const struct hardware_counter *counter, size_t die,
                     size_t instance, double value);

/* Reports all of it, or counts it as lost if there was no value or one made no sense. */
void measurement_send(const struct measurement *measurement, perfweir_id device, perfweir_id kernel);

#endif
