/* Ranks that have stopped working, and agents that have stopped reporting. Neither applies to a past stretch. */
#include "aggregator/findings/findings.h"
#include "base/clock.h"

#define STALLED_AFTER_NS (10 * SECOND_NS)

/* When a rank last worked and ran; in a job without ranks, a node. */
struct activity {
    const struct node *node; /* NULL unless it has a living worker and may have stalled */
    int64_t worked_until_ns, ran_until_ns;
};

static void add_worker(struct activity *activity, const struct node *node, const struct thread_entry *thread)
{
    if (!activity->node) /* work on a GPU counts for all of its node */
        *activity = (struct activity){node, node->dispatched_until_ns, NEVER_NS};
    activity->worked_until_ns = MAX(activity->worked_until_ns, thread->worked_until_ns);
    activity->ran_until_ns = MAX(activity->ran_until_ns, thread->ran_until_ns);
}

/* One for each member of the level, for the caller to free. */
static struct activity *gather_activities(const struct rollup *rollup, enum level level)
{
    struct activity *activities = budget_alloc(rollup->budget, level_size(rollup, level) * sizeof *activities);
    array_each (node, &rollup->nodes) {
        if (node->node->covered_until_ns == NEVER_NS ||
            node->all_worked_until_ns > node->node->covered_until_ns - STALLED_AFTER_NS)
            continue;
        const struct thread_figures *figures = rollup->threads.items + node->first_thread;
        array_each (thread, &node->node->threads) {
            if (figures->worker && thread->ended_ns == FOREVER_NS && (level == LEVEL_NODE || thread->has_rank))
                add_worker(&activities[level == LEVEL_NODE ? figures->node : figures->rank], node->node, thread);
            figures++;
        }
    }
    return activities;
}

/* A sleeping rank is named first: in a hang, the polling ranks are usually waiting for it. */
void find_stalls(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    if (rollup->span.kind == SPAN_STRETCH || !rollup->is_time || rollup->query->has_tid)
        return;
    enum level level = rollup->job->has_ranks ? LEVEL_RANK : LEVEL_NODE;
    struct activity *activities = gather_activities(rollup, level);
    struct peers sleeping = {0}, polling = {0};
    for (size_t member = 0; member < level_size(rollup, level); member++) {
        const struct activity *activity = &activities[member];
        if (!activity->node || activity->worked_until_ns == NEVER_NS)
            continue;
        int64_t known_until_ns = activity->node->covered_until_ns;
        if (known_until_ns - activity->worked_until_ns >= STALLED_AFTER_NS)
            peers_add(activity->ran_until_ns <= known_until_ns - STALLED_AFTER_NS / 2 ? &sleeping : &polling,
                      (double)(known_until_ns - activity->worked_until_ns), member);
    }
    budget_free(rollup->budget, activities);

    const struct peers *named = sleeping.count > 0 ? &sleeping : &polling;
    if (named->count == 0)
        return;
    struct buffer *text = analysis_add(analysis, FINDING_STALLED, 0);
    say_member(text, rollup, level, named->heaviest);
    buffer_printf(text, " has stopped making progress: it has %s for %s",
                  named == &sleeping ? "been asleep or blocked" : "only waited or made system calls",
                  duration_label(named->max).text);
    size_t others = (size_t)(sleeping.count + polling.count) - 1;
    if (others)
        buffer_printf(text, ", and %zu more %s%s no work either", others, level_nouns[level],
                      others == 1 ? " does" : "s do");
    analysis_conclude(analysis, "avoiding that", PROCESSOR_CPU, named->max);
}

void find_silent_agents(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    struct peers silences = {0};
    for (size_t index = 0; rollup->span.kind != SPAN_STRETCH && index < rollup->nodes.count; index++) {
        const struct node *node = rollup->nodes.items[index].node;
        if (node->state == AGENT_LATE || node->state == AGENT_GONE)
            peers_add(&silences, (double)MAX(analysis->now_ns - node->heard_ns, 0), index);
    }
    if (silences.count == 0)
        return;
    struct buffer *text = analysis_add(analysis, FINDING_SILENT_AGENT, 0);
    buffer_printf(text, "the agent on ");
    say_member(text, rollup, LEVEL_NODE, silences.heaviest);
    buffer_printf(text, " is silent");
    say_others(text, "are", (size_t)silences.count - 1, "agent");
    buffer_printf(text, ": nothing is known of its last %s", duration_label(silences.max).text);
}
