#include "agent/sampler/thread_counters.h"

#include "base/array.h"
#include "base/clock.h"

/* A group, as opened for one kind of core. */
struct open_group {
    uint8_t group;
    enum core_kind core_kind;
    uint64_t period;
    struct event_group events;
    uint64_t sampled;                /* the leader's total at its last sample */
    struct group_counts counts;      /* from the latest read */
    uint64_t scaled[GROUP_SIZE_MAX]; /* `counts`, corrected for multiplexing */
    uint64_t handed[GROUP_SIZE_MAX]; /* the part of `scaled` already reported */
};

/* Between a group's last two reads: the thread's CPU time, and how much of it was counted on any kind of core. */
struct turns {
    uint64_t running_ns, counting_ns;
};

struct thread_counters {
    struct budget *budget;
    struct rings *rings;
    bool is_stopped;
    int64_t read_ns;
    ARRAY(struct open_group) groups;
    struct turns turns[COUNTER_GROUPS_MAX];
};

static int open_group(struct thread_counters *thread, const struct counters *counters, uint32_t tid, size_t group,
                      enum core_kind core_kind)
{
    struct perf_event_attr attributes[GROUP_SIZE_MAX];
    if (!counters_describe_group(counters, group, core_kind, attributes))
        return 0;
    struct open_group opened = {.group = (uint8_t)group, .core_kind = core_kind, .period = attributes->sample_period};
    int status = rings_open_group(thread->rings, attributes, counters->groups[group].count, tid, &opened.events);
    if (status == 0)
        *array_push(thread->budget, &thread->groups) = opened;
    return status;
}

int thread_counters_open(struct budget *budget, const struct counters *counters, struct rings *rings, uint32_t tid,
                         struct thread_counters **opened)
{
    struct thread_counters *thread = budget_alloc(budget, sizeof *thread);
    *thread = (struct thread_counters){.budget = budget, .rings = rings};
    int status = 0;
    for (size_t group = 0; group < counters->group_count; group++)
        for (enum core_kind kind = CORE_ANY; kind < CORE_KIND_COUNT && status == 0; kind++)
            status = open_group(thread, counters, tid, group, kind);
    if (status < 0)
        thread_counters_destroy(thread);
    else
        *opened = thread;
    return status;
}

void thread_counters_destroy(struct thread_counters *thread)
{
    if (!thread)
        return;
    thread_counters_stop(thread);
    array_free(thread->budget, &thread->groups);
    budget_free(thread->budget, thread);
}

static void read_groups(struct thread_counters *thread)
{
    struct group_counts latest[COUNTER_GROUPS_MAX * CORE_KIND_COUNT];
    struct turns turns[COUNTER_GROUPS_MAX] = {0};
    thread->read_ns = clock_monotonic_ns();
    for (size_t i = 0; i < thread->groups.count; i++) {
        const struct open_group *group = &thread->groups.items[i];
        struct turns *sum = &turns[group->group];
        latest[i] = group->counts;
        rings_read_group(&group->events, &latest[i]);
        sum->running_ns = MAX(sum->running_ns, latest[i].enabled_ns - group->counts.enabled_ns);
        sum->counting_ns += latest[i].counting_ns - group->counts.counting_ns;
    }
    for (size_t i = 0; i < thread->groups.count; i++) {
        struct open_group *group = &thread->groups.items[i];
        struct turns span = turns[group->group];
        if (!span.counting_ns)
            continue; /* never scheduled on the PMU, so this span joins the next */
        for (size_t member = 0; member < group->events.count; member++)
            group->scaled[member] += counters_scale(latest[i].totals[member] - group->counts.totals[member],
                                                    span.counting_ns, span.running_ns);
        group->counts = latest[i];
        thread->turns[group->group] = span;
    }
}

void thread_counters_stop(struct thread_counters *thread)
{
    if (thread->is_stopped)
        return;
    read_groups(thread);
    array_each (group, &thread->groups)
        rings_close_group(thread->rings, &group->events);
    thread->is_stopped = true;
}

bool thread_counters_are_open(const struct thread_counters *thread)
{
    return thread && !thread->is_stopped;
}

/* Returns the counts not yet handed out, up to `totals`, which lie between the group's last two reads. */
static struct counter_sample hand_out(const struct thread_counters *thread, struct open_group *group,
                                      const uint64_t *totals)
{
    struct counter_sample sample = {.group = group->group, .core_kind = group->core_kind};
    const struct turns *turns = &thread->turns[group->group];
    for (size_t i = 0; i < group->events.count; i++) {
        uint64_t later = group->counts.totals[i] - MIN(totals[i], group->counts.totals[i]);
        uint64_t left = group->scaled[i] - group->handed[i];
        sample.amounts[i] = left - MIN(counters_scale(later, turns->counting_ns, turns->running_ns), left);
        group->handed[i] += sample.amounts[i];
    }
    return sample;
}

enum sample_span thread_counters_weigh(struct thread_counters *thread, const struct event *event,
                                       struct counter_sample *sample)
{
    if (!thread_counters_are_open(thread))
        return SPAN_FOREIGN;
    array_each (group, &thread->groups) {
        if (group->events.descriptors[0] != event->counts.leader)
            continue;
        if (event->time_ns >= thread->read_ns)
            read_groups(thread);
        uint64_t advance = event->counts.totals[0] - group->sampled;
        group->sampled = event->counts.totals[0];
        *sample = hand_out(thread, group, event->counts.totals);
        return advance <= group->period + group->period / 2 ? SPAN_ONE_PERIOD : SPAN_LONGER;
    }
    return SPAN_FOREIGN;
}

bool thread_counters_next_remainder(struct thread_counters *thread, struct counter_sample *sample)
{
    if (!thread->groups.count)
        return false;
    struct open_group *group = &thread->groups.items[--thread->groups.count];
    *sample = hand_out(thread, group, group->counts.totals);
    return true;
}
