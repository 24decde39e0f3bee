/* Ranks that have stopped working, and agents that have stopped reporting. Both speak of now, not of a stretch. */
#include "aggregator/findings/analysis.h"
#include "base/clock.h"

#define STALLED_AFTER_NS (10 * SECOND_NS)

/* A rank or, in a job without ranks, a node. */
struct party {
    const struct node *node; /* NULL unless one of its workers is still there, and it may have stalled */
    int64_t worked_until_ns, ran_until_ns;
};

static void add_worker(struct party *party, const struct node *node, const struct thread_entry *thread)
{
    if (!party->node) /* work on a GPU counts for all of its node */
        *party = (struct party){node, node->dispatched_until_ns, NEVER_NS};
    party->worked_until_ns = MAX(party->worked_until_ns, thread->worked_until_ns);
    party->ran_until_ns = MAX(party->ran_until_ns, thread->ran_until_ns);
}

/* One for each member of the level, for the caller to free. */
static struct party *gather_parties(const struct rollup *rollup, enum level level)
{
    struct party *parties = budget_alloc(rollup->budget, level_size(rollup, level) * sizeof *parties);
    array_each (node, &rollup->nodes) {
        if (node->node->covered_until_ns == NEVER_NS ||
            node->all_worked_until_ns > node->node->covered_until_ns - STALLED_AFTER_NS)
            continue;
        const struct thread_figures *figures = rollup->threads.items + node->first_thread;
        array_each (thread, &node->node->threads) {
            if (figures->worker && thread->ended_ns == FOREVER_NS && (level == LEVEL_NODE || thread->has_rank))
                add_worker(&parties[level == LEVEL_NODE ? figures->node : figures->rank], node->node, thread);
            figures++;
        }
    }
    return parties;
}

/* In a hang, those that poll are waiting for the one that sleeps. */
void find_stalls(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    if (rollup->span.kind == SPAN_STRETCH || !rollup->is_time || rollup->query->has_tid)
        return;
    enum level level = rollup->job->has_ranks ? LEVEL_RANK : LEVEL_NODE;
    struct party *parties = gather_parties(rollup, level);
    struct peers sleeping = {0}, polling = {0};
    for (size_t member = 0; member < level_size(rollup, level); member++) {
        const struct party *party = &parties[member];
        if (!party->node || party->worked_until_ns == NEVER_NS)
            continue;
        int64_t known_until_ns = party->node->covered_until_ns;
        if (known_until_ns - party->worked_until_ns >= STALLED_AFTER_NS)
            peers_add(party->ran_until_ns <= known_until_ns - STALLED_AFTER_NS / 2 ? &sleeping : &polling,
                      (double)(known_until_ns - party->worked_until_ns), member);
    }
    budget_free(rollup->budget, parties);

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
    analysis_conclude(analysis, "avoiding that", FAMILY_CPU, named->max);
}

void find_silent_agents(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    struct peers silences = {0};
    for (size_t place = 0; rollup->span.kind != SPAN_STRETCH && place < rollup->nodes.count; place++) {
        const struct node *node = rollup->nodes.items[place].node;
        if (node->state == AGENT_LATE || node->state == AGENT_GONE)
            peers_add(&silences, (double)MAX(analysis->now_ns - node->heard_ns, 0), place);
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
