/* The first process of a job to fail. */
#include "aggregator/findings/findings.h"
#include "aggregator/findings/whereabouts.h"

#define FELLOW_END_NS (2 * SECOND_NS)

/* Of the threads that lived to its end, the one that was last seen running, or else its main one. */
static const struct position_entry *last_position(const struct node *node, const struct process_entry *process)
{
    const struct position_entry *last = NULL;
    int64_t best = NEVER_NS;
    array_each (thread, &node->threads) {
        const struct position_entry *position = &node_positions(node, thread)->latest;
        if (!thread->name || thread->pid != process->pid || !position->place || thread->role == ROLE_HELPER ||
            thread->ended_ns < process->end.time_ns - FELLOW_END_NS)
            continue;
        int64_t score = 4 * (position->place->run_state == RUN_RUNNING && position->place->state != STATE_WAIT) +
                        2 * (thread->tid == thread->pid) + thread->promoted;
        last = score > best ? position : last;
        best = MAX(score, best);
    }
    return last;
}

static void say_memory(struct buffer *text, const struct node *node, const struct process_entry *process)
{
    const struct gauge_track *track = gauges_find(&node->gauges, GAUGE_PROCESS_MEMORY, process->pid);
    if (!track)
        return;
    buffer_printf(text, " with %s", number_label(byte_steps, (double)track->peak).text);
    if (track->limit.kind != LIMIT_CGROUP && track->limit.kind != LIMIT_NODE)
        return;
    buffer_printf(text, ", against ");
    say_limit(text, track->limit);
}

void find_failure(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    const struct outcome *outcome = analysis->outcome;
    const struct process_entry *process = outcome->first.process;
    if (!process || process->end.time_ns < rollup->span.from_ns || process->end.time_ns > rollup->span.to_ns)
        return;
    struct buffer *text = analysis_add(analysis, FINDING_FAILED, 0);
    say_process(text, rollup->job, outcome->first.node, process);
    say_end(text, &process->end);
    if (process->end.by == ENDED_BY_OOM)
        say_memory(text, outcome->first.node, process);
    size_t alike_count = process->is_main ? outcome->alike_count : 0;
    const char *noun = process->has_rank ? "rank" : "program";
    if (alike_count)
        buffer_printf(text, ", like %zu more %s%s", alike_count, noun, alike_count > 1 ? "s" : "");

    const struct position_entry *entry = last_position(outcome->first.node, process);
    struct thread_position position = entry ? position_of(entry) : (struct thread_position){.call = NO_CALL};
    say_position(text, "; it was last seen in ", rollup->job, &position);
    size_t later_count = outcome->failure_count - 1 - alike_count;
    if (later_count)
        buffer_printf(text, "; %zu more %s%s failed after it", later_count, noun, later_count > 1 ? "s" : "");
    analysis_last(analysis)->since_ns = analysis_last(analysis)->until_ns = process->end.time_ns;
}
