#include "aggregator/model/thread_eviction.h"

#include "aggregator/model/status_records.h"
#include "aggregator/query/ranking.h"
#include "aggregator/store/frame_rows.h"

/* Marks the threads that there is no room for as POOLED, and returns how many. The heaviest stay. */
static size_t choose_threads(struct job *job, const struct node *node, struct thread_limits limits, uint32_t *numbers)
{
    struct ranking threads = {node->budget, .limit = SIZE_MAX};
    array_each (thread, &node->threads)
        if (thread->name && !thread_is_other(thread))
            ranking_offer(&threads, thread_lifetime(thread), (uint64_t)(thread - node->threads.items));
    ranking_sort(&threads);
    size_t ended = 0, kept = 0;
    array_each (ranked, &threads.best) {
        const struct thread_entry *thread = &node->threads.items[ranked->number];
        /* When a node has ended, so have all its threads; they are kept like running ones. */
        bool has_ended = node->stream_count && thread->ended_ns != FOREVER_NS;
        bool is_worker = thread->promoted || thread->role == ROLE_WORKER;
        bool stays = !(limits.pools_helpers && thread->role == ROLE_HELPER) &&
                     !(limits.pools_idle && !is_worker && thread->tid != thread->pid) &&
                     !(has_ended && ended++ >= limits.ended);
        job->facts.partial |= stays && kept >= limits.all && is_worker;
        if (stays && kept < limits.all)
            kept++;
        else
            numbers[ranked->number] = POOLED;
    }
    ranking_free(&threads);
    return threads.offered - kept;
}

/* Returns whether any id now stands for (other threads). */
static bool renumber_ids(struct id_map *ids, const struct renumbering *renumbering)
{
    bool has_other = false;
    array_each (number, &ids->numbers[NAME_THREAD]) {
        *number = renumbered(renumbering, *number);
        has_other |= *number == renumbering->other;
    }
    return has_other;
}

static void pool_threads(struct node_streams streams, struct renumbering *renumbering, bool asks_for_renewal)
{
    struct node *node = streams.node;
    node_pool_threads(node, renumbering);
    each_sorted_run (sorted_run, &node->rows)
        renumber_threads(node->budget, sorted_run, renumbering);
    frame_rows_renumber_threads(node->budget, &node->stacks, renumbering);
    if (streams.only) {
        renumber_ids(streams.only, renumbering);
    } else if (node->stream_count) {
        array_each (stream, &streams.job->streams) {
            struct id_map *ids = job_stream_ids(stream);
            stream->entry->stream.wants_renewal |=
                ids->node == node && renumber_ids(ids, renumbering) && asks_for_renewal;
        }
    }
}

void evict_threads(struct ledger *ledger, struct node_streams streams, struct thread_limits limits, int64_t now_ns)
{
    struct job *job = streams.job;
    struct node *node = streams.node;
    struct timeline timeline = job_timeline(job, now_ns);
    struct step_rule rule = job_step_rule(job, &timeline);
    note_dropped_processes(ledger, job,
                           processes_trim(&node->processes, node->pool, &node->gauges,
                                          node->stream_count ? limits.ended : SIZE_MAX, limits.all));
    gauges_merge_steps(&node->gauges, &rule);

    struct renumbering renumbering = {0};
    array_extend(node->budget, &renumbering.numbers, node->threads.count);
    size_t count = choose_threads(job, node, limits, renumbering.numbers.items);
    if (count)
        pool_threads(streams, &renumbering, limits.asks_for_renewal);
    array_free(node->budget, &renumbering.numbers);
    ledger_add(ledger, (struct loss){LOSS_FOLDED, UNIT_THREAD, TEXT("threads were pooled to stay within --memory"),
                                     count, text_of(job->name)});
}
