/* Drives the parts of the AMD adapter that need no SDK, as the SDK would: made-up-gpu DIES INSTANCES PREFIX DISPATCHES.
 * PREFIX is how this GPU spells TCC_EA_. Its two kernels take turns, and the second does ten times as much. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "emit/gpu/kernel_names.h"
#include "emit/gpu/rotation.h"

/* What each channel counts in the first kernel. */
static const struct {
    const char *name;
    bool is_of_fabric;
    double value;
} counters[] = {
    {"TCC_HIT", false, 30},
    {"TCC_MISS", false, 10},
    {"TCC_READ", false, 25},
    {"TCC_WRITE", false, 15},
    {"TCC_ATOMIC", false, 0},
    {"TCC_REQ", false, 40},
    {"TCC_BUBBLE", false, 1},
    {"TCC_BUSY", false, 50},
    {"ATOMIC", true, 2},
    {"ATOMIC_LEVEL", true, 1400},
    {"RDREQ", true, 8},
    {"RDREQ_LEVEL", true, 2400},
    {"RDREQ_32B", true, 2},
    {"WRREQ", true, 4},
    {"WRREQ_64B", true, 3},
    {"WRREQ_LEVEL", true, 2000},
    {"SQ_WAVES", false, 1},
    {"TCC_BROKEN", false, -1},
    {"TCC_TOO_MANY_EA_WRREQS_STALL", false, 5},
};

struct gpu {
    uint32_t dies, instances;
    const char *prefix;
};

static bool find(void *context, const char *name, struct hardware_counter *counter)
{
    const struct gpu *gpu = context;
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
        char spelling[64];
        snprintf(spelling, sizeof spelling, "%s%s", counters[i].is_of_fabric ? gpu->prefix : "", counters[i].name);
        *counter = (struct hardware_counter){i, gpu->dies, gpu->instances};
        if (strcmp(spelling, name) == 0)
            return true;
    }
    return false;
}

static bool configure(void *context, const struct hardware_counter *chosen, size_t count, uint64_t *configuration)
{
    (void)context;
    *configuration = 0;
    for (size_t i = 0; i < count; i++)
        *configuration |= UINT64_C(1) << chosen[i].id;
    return true;
}

/* In another order than the channels'. All atomics go to instance 5 of the last die. */
static void measure(const struct gpu *gpu, struct measurement *measurement, double factor)
{
    for (uint64_t id = sizeof counters / sizeof *counters; id-- > 0;)
        for (size_t instance = 0; measurement->group->configuration >> id & 1 && instance < gpu->instances; instance++)
            for (size_t die = 0; die < gpu->dies; die++) {
                bool is_hot = strcmp(counters[id].name, "TCC_ATOMIC") == 0 && die == gpu->dies - 1 && instance == 5;
                measurement_add(measurement, group_counter(measurement->group, id), die, instance,
                                factor * (is_hot ? 100 : counters[id].value));
            }
}

int main(int argc, char **argv)
{
    static struct rotation rotation;
    assert(argc == 5);
    struct gpu gpu = {(uint32_t)strtoul(argv[1], NULL, 10), (uint32_t)strtoul(argv[2], NULL, 10), argv[3]};
    perfweir_id device = perfweir_device("0000:c1:00.0");
    kernel_names_add(1, "_Z5lightv.kd");
    for (uint64_t number = 2; number < 50000; number++) {
        char name[32];
        snprintf(name, sizeof name, "never_run_%u.kd", (unsigned)number);
        kernel_names_add(number, name);
    }
    kernel_names_add(50000, "heavy.kd");
    if (rotation_is_wanted())
        rotation_start(&rotation, &(struct hardware){find, configure, &gpu});

    for (unsigned long dispatch = strtoul(argv[4], NULL, 10); dispatch-- > 0;) {
        bool is_heavy = dispatch % 2;
        perfweir_id kernel = kernel_names_id(is_heavy ? 50000 : 1);
        perfweir_dispatch(device, kernel, is_heavy ? 10000 : 1000, 0, NULL);
        struct measurement measurement = {rotation_next(&rotation)};
        if (measurement.group) {
            measure(&gpu, &measurement, is_heavy ? 10 : 1);
            measurement_send(&measurement, device, kernel);
            nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
        }
    }
    perfweir_dispatch(device, kernel_names_id(UINT64_MAX), 1, 0, NULL);
    return 0;
}
