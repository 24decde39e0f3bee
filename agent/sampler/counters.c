#include "agent/sampler/counters.h"

#include <ctype.h>
#include <stdio.h>

#include "agent/procfs.h"
#include "base/clock.h"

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

struct counter_list {
    struct sampled_counter items[SAMPLED_COUNTERS_MAX];
    size_t count;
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
    counter->has_own_period = *end == '/' && isdigit((unsigned char)end[1]);
    if (counter->has_own_period)
        counter->period = strtoull(end + 1, &end, 10);
    *list = end + (*end == ',');
    return event.usual_rate && counter->period > 0 && counter->period <= UINT32_MAX && (*end == ',' || !*end);
}

static bool parse_list(const char *list, unsigned hz, struct counter_list *counters)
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
    return parse_list(list, 1, &(struct counter_list){0})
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

bool counters_describe_group(const struct counters *counters, size_t group, enum core_kind core_kind,
                             struct perf_event_attr attributes[GROUP_SIZE_MAX])
{
    enum { UNIT_TYPE_SHIFT = 32 };
    uint32_t unit = counters->unit_types[core_kind];
    bool uses_processor = false;
    for (size_t i = 0; i < counters->groups[group].count; i++) {
        attributes[i] = attributes_of(&counters->groups[group].members[i]);
        if (attributes[i].type == PERF_TYPE_SOFTWARE)
            continue;
        uses_processor = true;
        if (unit && attributes[i].type == PERF_TYPE_RAW)
            attributes[i].type = unit;
        else
            attributes[i].config |= (uint64_t)unit << UNIT_TYPE_SHIFT;
    }
    bool is_hybrid = counters->unit_types[CORE_PERFORMANCE] || counters->unit_types[CORE_EFFICIENCY];
    return is_hybrid && uses_processor ? unit != 0 : core_kind == CORE_ANY;
}

/* Of the groups from `first` up to `end`: each member, and for one kind of core each again under that kind's name. */
static struct counter_set *create_set(const struct counter_group *first, const struct counter_group *end,
                                      struct budget *budget, const char *suffix)
{
    struct counter listed[2 * SAMPLED_COUNTERS_MAX];
    char suffixed[SAMPLED_COUNTERS_MAX][2 * COUNTER_NAME_SIZE];
    size_t count = 0;
    for (const struct counter_group *group = first; group < end; group++)
        for (size_t i = 0; i < group->count; i++)
            listed[count++] = (struct counter){.name = text_of(group->members[i].name)};
    for (size_t i = 0; suffix && i < count; i++) {
        snprintf(suffixed[i], sizeof suffixed[i], "%.*s%s", TEXT_ARGS(listed[i].name), suffix);
        listed[count + i] = (struct counter){.name = text_of(suffixed[i])};
    }
    return count ? counter_set_create(budget, listed, suffix ? 2 * count : count) : NULL;
}

static bool may_join_clock(const struct sampled_counter *counter)
{
    return counter->type == PERF_TYPE_HARDWARE && !counter->has_own_period &&
           (counter->config == PERF_COUNT_HW_CPU_CYCLES || counter->config == PERF_COUNT_HW_INSTRUCTIONS);
}

static void form_groups(struct counters *counters, const struct counter_list *list, unsigned hz)
{
    size_t joining_count = 0;
    for (size_t i = 0; i < list->count; i++)
        joining_count += may_join_clock(&list->items[i]);
    bool has_ratio = joining_count == 2;

    /* By itself the clock only measures what the other groups cover, for which few samples are enough. */
    enum { LONE_CLOCK_HZ = 10 };
    struct counter_group *clock = &counters->groups[counters->group_count++];
    clock->members[clock->count++] =
        (struct sampled_counter){COUNTED_COUNTER, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK,
                                 .period = (uint64_t)SECOND_NS / (has_ratio ? hz : LONE_CLOCK_HZ)};
    for (const struct sampled_counter *counter = list->items; counter < list->items + list->count; counter++) {
        struct counter_group *group =
            has_ratio && may_join_clock(counter) ? clock : &counters->groups[counters->group_count++];
        group->members[group->count++] = *counter;
    }
}

void counters_open(struct counters *counters, struct budget *budget, const char *list, unsigned hz,
                   struct buffer *missing)
{
    struct counter_list wanted = {0}, available = {0};
    parse_list(list, hz, &wanted);
    for (const struct sampled_counter *counter = wanted.items; counter < wanted.items + wanted.count; counter++)
        if (rings_try_event(attributes_of(counter)) == 0)
            available.items[available.count++] = *counter;
        else
            buffer_printf(missing, "%s%s", missing->length ? ", " : "", counter->name);
    *counters = (struct counters){.count = available.count};
    if (!available.count)
        return;
    form_groups(counters, &available, hz);
    const struct counter_group *clock = &counters->groups[CLOCK_GROUP], *end = clock + counters->group_count;
    for (size_t kind = 0; kind < CORE_KIND_COUNT; kind++) {
        counters->unit_types[kind] =
            kind == CORE_ANY ? 0 : (uint32_t)procfs_read_setting(core_kinds[kind].type_path, 0);
        counters->clock_sets[kind] = create_set(clock, clock + 1, budget, core_kinds[kind].suffix);
        counters->other_sets[kind] = create_set(clock + 1, end, budget, core_kinds[kind].suffix);
    }
}

void counters_close(struct counters *counters)
{
    for (size_t kind = 0; kind < CORE_KIND_COUNT; kind++) {
        counter_set_destroy(counters->clock_sets[kind]);
        counter_set_destroy(counters->other_sets[kind]);
    }
}

uint64_t counters_scale(uint64_t amount, uint64_t counting_ns, uint64_t running_ns)
{
    /* The kinds of core are read one after the other, so the two times need not quite agree. */
    bool took_turns = counting_ns > 0 && running_ns > counting_ns + counting_ns / 50;
    return took_turns ? (uint64_t)((double)amount * (double)running_ns / (double)counting_ns) : amount;
}

void counters_record(const struct counters *counters, const struct counter_sample *sample, struct thread_record record,
                     struct batcher *batcher)
{
    bool is_clock = sample->group == CLOCK_GROUP;
    size_t member_count = counters->groups[sample->group].count;
    size_t first = is_clock ? 0 : sample->group - 1U, set_size = is_clock ? member_count : counters->group_count - 1;
    uint64_t values[2 * SAMPLED_COUNTERS_MAX][2] = {0}; /* whole parts and fractions */
    for (size_t i = 0; i < member_count; i++)
        values[first + i][0] = values[set_size + first + i][0] = sample->amounts[i];
    record.readings = (struct readings){
        .set = (is_clock ? counters->clock_sets : counters->other_sets)[sample->core_kind], .values = values[0]};
    batcher_add_thread(batcher, &record);
}
