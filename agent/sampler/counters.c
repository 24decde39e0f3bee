#include "agent/sampler/counters.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/procfs.h"

#define LOAD_MISSES(cache) ((cache) | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

/* `usual_rate`, in events a second, sets the period so that a busy thread is sampled about as often as by the clock. */
static const struct known_event {
    const char *name;
    uint32_t type;
    uint64_t config, usual_rate;
} known_events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 3000000000},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 4000000000},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, 3000000000},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, 1000000000},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, 1000000000},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 500000000},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 10000000},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 50000000},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 10000000},
    {"L1-dcache-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_L1D), 50000000},
    {"LLC-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_LL), 10000000},
    {"dTLB-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_DTLB), 10000000},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 50000},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 100},
};
#define RAW_EVENT_USUAL_RATE 1000000000

static const struct {
    const char *suffix, *type_path;
} core_kinds[CORE_KIND_COUNT] = {
    [CORE_PERFORMANCE] = {"_p_core", "/sys/bus/event_source/devices/cpu_core/type"},
    [CORE_EFFICIENCY] = {"_e_core", "/sys/bus/event_source/devices/cpu_atom/type"},
};

/* Takes NAME or NAME/PERIOD from the start of `*list`. */
static bool take_event(const char **list, unsigned hz, struct sampled_counter *counter)
{
    struct text name = {*list, strcspn(*list, "/,")};
    struct known_event event = {.type = PERF_TYPE_RAW};
    if (name.length > 1 && name.length <= 17 && **list == 'r' &&
        strspn(*list + 1, "0123456789abcdefABCDEF") == name.length - 1) {
        event.config = strtoull(*list + 1, NULL, 16);
        event.usual_rate = RAW_EVENT_USUAL_RATE;
    }
    for (size_t i = 0; i < COUNT_OF(known_events); i++)
        if (text_is(name, known_events[i].name))
            event = known_events[i];

    /* An odd period is less likely to keep step with a loop. */
    *counter =
        (struct sampled_counter){.type = event.type, .config = event.config, .period = event.usual_rate / hz | 1};
    snprintf(counter->name, sizeof counter->name, "%.*s", TEXT_ARGS(name));
    char *end = (char *)*list + name.length;
    if (*end == '/' && isdigit((unsigned char)end[1]))
        counter->period = strtoull(end + 1, &end, 10);
    *list = end + (*end == ',');
    return event.usual_rate && counter->period > 0 && counter->period <= UINT32_MAX && (*end == ',' || !*end);
}

static bool parse_list(const char *list, unsigned hz, struct counters *counters)
{
    while (*list && strcmp(list, "none") != 0) {
        struct sampled_counter counter;
        if (counters->count == SAMPLED_COUNTERS_MAX || !take_event(&list, hz, &counter))
            return false;
        for (size_t i = 0; i < counters->count; i++)
            if (strcmp(counters->items[i].name, counter.name) == 0)
                return false;
        counters->items[counters->count++] = counter;
    }
    return true;
}

const char *counters_check_list(const char *list)
{
    return parse_list(list, 1, &(struct counters){0})
               ? NULL
               : "none, or up to 8 different NAME or NAME/PERIOD with commas between. A NAME is cycles, instructions, "
                 "ref-cycles, stalled-cycles-frontend, stalled-cycles-backend, branches, branch-misses, "
                 "cache-references, cache-misses, L1-dcache-load-misses, LLC-load-misses, dTLB-load-misses, "
                 "minor-faults, major-faults, or a raw code such as r01c2";
}

static struct perf_event_attr attributes_of(const struct sampled_counter *counter)
{
    return (struct perf_event_attr){.type = counter->type, .config = counter->config, .sample_period = counter->period};
}

int counters_open_event(const struct counters *counters, size_t place, struct rings *rings, uint32_t tid, uint32_t cpu,
                        enum core_kind *core_kind)
{
    enum { UNIT_TYPE_SHIFT = 32 };
    const struct sampled_counter *counter = &counters->items[place];
    /* A unit refuses the CPUs that are not its own. */
    for (*core_kind = CORE_PERFORMANCE; *core_kind < CORE_KIND_COUNT; ++*core_kind) {
        uint32_t unit = counters->unit_types[*core_kind];
        if (!unit || counter->type == PERF_TYPE_SOFTWARE)
            continue;
        struct perf_event_attr attributes = attributes_of(counter);
        if (counter->type == PERF_TYPE_RAW)
            attributes.type = unit;
        else
            attributes.config |= (uint64_t)unit << UNIT_TYPE_SHIFT;
        int descriptor = rings_open_event(rings, attributes, tid, cpu);
        if (descriptor != -ENOENT)
            return descriptor;
    }
    *core_kind = CORE_ANY;
    return rings_open_event(rings, attributes_of(counter), tid, cpu);
}

/* Each counter, and then for one kind of core each again under that kind's name. */
static struct counter_set *create_set(const struct counters *counters, struct budget *budget, const char *suffix)
{
    struct counter listed[2 * SAMPLED_COUNTERS_MAX];
    char suffixed[SAMPLED_COUNTERS_MAX][2 * COUNTER_NAME_SIZE];
    for (size_t i = 0; i < counters->count; i++) {
        snprintf(suffixed[i], sizeof suffixed[i], "%s%s", counters->items[i].name, suffix ? suffix : "");
        listed[i] = (struct counter){.name = text_of(counters->items[i].name)};
        listed[counters->count + i] = (struct counter){.name = text_of(suffixed[i])};
    }
    return counter_set_create(budget, listed, counters->count * (suffix ? 2 : 1));
}

void counters_open(struct counters *counters, struct budget *budget, const char *list, unsigned hz,
                   struct buffer *missing)
{
    struct counters wanted = {0};
    parse_list(list, hz, &wanted);
    *counters = (struct counters){0};
    for (const struct sampled_counter *counter = wanted.items; counter < wanted.items + wanted.count; counter++)
        if (rings_try_event(attributes_of(counter)) == 0)
            counters->items[counters->count++] = *counter;
        else
            buffer_printf(missing, "%s%s", missing->length ? ", " : "", counter->name);
    for (size_t kind = 0; kind < CORE_KIND_COUNT && counters->count; kind++) {
        counters->unit_types[kind] =
            kind == CORE_ANY ? 0 : (uint32_t)procfs_read_setting(core_kinds[kind].type_path, 0);
        counters->sets[kind] = create_set(counters, budget, core_kinds[kind].suffix);
    }
}

void counters_close(struct counters *counters)
{
    for (size_t kind = 0; kind < CORE_KIND_COUNT; kind++)
        counter_set_destroy(counters->sets[kind]);
}

uint64_t counters_scale(uint64_t period, uint64_t counting_ns, uint64_t running_ns)
{
    /* The two times are read one after the other, so they never quite agree. */
    bool took_turns = counting_ns > 0 && running_ns > counting_ns + counting_ns / 50;
    return took_turns ? (uint64_t)((double)period * (double)running_ns / (double)counting_ns) : period;
}

void counters_record(const struct counters *counters, struct counter_sample sample, struct thread_record record,
                     struct batcher *batcher)
{
    uint64_t values[2 * SAMPLED_COUNTERS_MAX][2] = {0}; /* whole parts and fractions */
    values[sample.place][0] = values[counters->count + sample.place][0] = sample.amount;
    record.readings = (struct readings){.set = counters->sets[sample.core_kind], .values = values[0]};
    batcher_add_thread(batcher, &record);
}
