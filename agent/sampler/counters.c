#include "agent/sampler/counters.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/procfs.h"

static const struct {
    const char *suffix, *type_path;
} core_kinds[CORE_KIND_COUNT] = {
    [CORE_PERFORMANCE] = {"_p_core", "/sys/bus/event_source/devices/cpu_core/type"},
    [CORE_EFFICIENCY] = {"_e_core", "/sys/bus/event_source/devices/cpu_atom/type"},
};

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

/* A counter set of the groups from `first` up to `end`. With `suffix`, each name gets a suffixed copy. */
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

static void form_groups(struct counters *counters, const struct event_list *list, unsigned hz)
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
    struct event_list wanted = {0}, available = {0};
    event_list_parse(list, hz, &wanted);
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
    record.counts = (struct counter_values){
        .set = (is_clock ? counters->clock_sets : counters->other_sets)[sample->core_kind], .values = values[0]};
    batcher_add_thread(batcher, &record);
}
