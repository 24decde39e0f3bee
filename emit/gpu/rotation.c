#include "emit/gpu/rotation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool rotation_is_wanted(void)
{
    return getenv(GROUPS_VARIABLE) != NULL;
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* From MI300 on, and for some counters on MI100, TCC_EA_x is called TCC_EA0_x. */
static bool find_counter(const struct hardware *hardware, const char *name, struct hardware_counter *counter)
{
    static const char prefix[] = "TCC_EA_";
    if (hardware->find(hardware->gpu, name, counter))
        return true;
    if (!starts_with(name, prefix))
        return false;
    char newer[COUNTER_NAME_SIZE + 1];
    snprintf(newer, sizeof newer, "TCC_EA0_%s", name + strlen(prefix));
    return hardware->find(hardware->gpu, newer, counter);
}

static uint32_t channels_of(const char *name, const struct hardware_counter *counter)
{
    uint32_t count = counter->dies * counter->instances;
    return count > 1 && (starts_with(name, "TCC_") || starts_with(name, "GL2C_")) ? count : 0;
}

/* Fills `group`. Returns NULL, or the name of the counter that failed. */
static const char *make_group(struct group *group, const struct group_names *names, const struct hardware *hardware)
{
    struct perfweir_gpu_counter members[GROUP_SIZE_MAX];
    group->count = names->count;
    for (size_t i = 0; i < names->count; i++) {
        if (!find_counter(hardware, names->names[i], &group->counters[i]))
            return names->names[i];
        group->channels[i] = channels_of(names->names[i], &group->counters[i]);
        members[i] = (struct perfweir_gpu_counter){names->names[i], group->channels[i]};
    }
    group->set = perfweir_counter_set(members, group->count);
    bool works = group->set && hardware->configure(hardware->gpu, group->counters, group->count, &group->configuration);
    return works ? NULL : names->names[0];
}

void rotation_start(struct rotation *rotation, const struct hardware *hardware)
{
    const char *line = getenv(GROUPS_VARIABLE), *period = getenv(PERIOD_VARIABLE), *end;
    rotation->period = period ? strtoull(period, NULL, 10) : 0;
    rotation->period += rotation->period == 0;
    for (; line && (end = strchr(line, ';')) && rotation->count < GROUP_COUNT_MAX; line = end + 1) {
        struct group_names names;
        if (group_parse(line, &names) || names.count == 0)
            continue;
        const char *failed = make_group(&rotation->groups[rotation->count], &names, hardware);
        rotation->count += !failed;
        if (failed && !names.is_optional) {
            char cause[128 + COUNTER_NAME_SIZE];
            snprintf(cause, sizeof cause, "a GPU cannot count the line of --gpu-counters that has %s", failed);
            perfweir_lost(cause, 1);
        }
    }
}

static uint64_t scatter(uint64_t number)
{
    for (int round = 0; round < 3; round++)
        number = (number ^ number >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return number >> 32;
}

const struct group *rotation_next(struct rotation *rotation)
{
    if (rotation->count == 0)
        return NULL;
    uint64_t dispatch = atomic_fetch_add_explicit(&rotation->dispatches, 1, memory_order_relaxed);
    uint64_t turn = dispatch / rotation->period, round = turn / rotation->count;
    if (dispatch % rotation->period != scatter(2 * turn) % rotation->period)
        return NULL;
    return &rotation->groups[(turn + scatter(2 * round + 1)) % rotation->count];
}

const struct hardware_counter *group_counter(const struct group *group, uint64_t id)
{
    for (size_t i = 0; i < group->count; i++)
        if (group->counters[i].id == id)
            return &group->counters[i];
    return NULL;
}

void measurement_add(struct measurement *measurement, const struct hardware_counter *counter, size_t die,
                     size_t instance, double value)
{
    if (!counter || die >= counter->dies || instance >= counter->instances || !(value >= 0 && value < 0x1p64)) {
        measurement->is_spoilt = true;
        return;
    }
    const struct group *group = measurement->group;
    size_t index = (size_t)(counter - group->counters), at = 0;
    for (size_t i = 0; i < index; i++)
        at += group->channels[i] ? group->channels[i] : 1;
    if (group->channels[index])
        at += die * counter->instances + instance;
    measurement->values[at] += (uint64_t)value;
    measurement->has_values = true;
}

void measurement_send(const struct measurement *measurement, perfweir_id device, perfweir_id kernel)
{
    if (measurement->is_spoilt)
        perfweir_lost("a GPU gave counter values that fit no channel", 1);
    else if (!measurement->has_values)
        perfweir_lost("a GPU gave no values for a dispatch that it was to count", 1);
    else
        perfweir_dispatch_counters(device, kernel, measurement->group->set, measurement->values);
}
