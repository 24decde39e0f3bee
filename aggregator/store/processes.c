#include "aggregator/store/processes.h"

static void remove_gauges(gauge_table *gauges, uint32_t pid)
{
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        if (gauge_subjects[gauge] == OF_A_PROCESS)
            gauges_remove(gauges, gauge, pid);
}

static bool decides_outcome(const struct process_entry *process)
{
    return process->is_main && end_is_failure(&process->end);
}

void processes_put(process_table *processes, struct intern_pool *pool, gauge_table *gauges,
                   const struct process_facts *facts, int64_t began_ns)
{
    struct process_entry *process = keyed_find(processes, facts->pid);
    if (process && process->end.kind > END_UNKNOWN && !facts->end.kind) {
        remove_gauges(gauges, facts->pid);
        if (decides_outcome(process))
            process = NULL; /* it stays, but its pid finds the newer one */
        else
            process->began_ns = began_ns;
    }
    if (!process)
        *(process = keyed_add(processes, facts->pid)) = (struct process_entry){.began_ns = began_ns};
    intern_release(pool, process->name);
    *process = (struct process_entry){intern_label(pool, facts->name),
                                      facts->pid,
                                      facts->rank,
                                      facts->has_rank,
                                      facts->is_main,
                                      process->began_ns,
                                      facts->end};
}

static int most_needed_first(const void *left, const void *right, void *gauges)
{
    const struct process_entry *a = left, *b = right;
    if (decides_outcome(a) || decides_outcome(b))
        return decides_outcome(a) && decides_outcome(b) ? ORDER(a->end.time_ns, b->end.time_ns)
                                                        : ORDER(decides_outcome(b), decides_outcome(a));
    const struct gauge_track *of_a = gauges_find(gauges, GAUGE_PROCESS_MEMORY, a->pid);
    const struct gauge_track *of_b = gauges_find(gauges, GAUGE_PROCESS_MEMORY, b->pid);
    return a->is_main != b->is_main ? ORDER(b->is_main, a->is_main)
                                    : ORDER(of_b ? of_b->peak : 0, of_a ? of_a->peak : 0);
}

size_t processes_trim(process_table *processes, struct intern_pool *pool, gauge_table *gauges, size_t ended_max,
                      size_t count_max)
{
    size_t count = processes->count, ended_count = 0;
    array_each (process, processes)
        ended_count += process->end.kind != END_NOT_YET;
    if (ended_count <= ended_max && count <= count_max)
        return 0;
    qsort_r(processes->items, count, sizeof *processes->items, most_needed_first, gauges);
    process_table kept = {.indices.budget = processes->indices.budget};
    ended_count = 0;
    array_each (process, processes) {
        if (kept.count && (kept.count >= count_max || (process->end.kind && ended_count++ >= ended_max))) {
            remove_gauges(gauges, process->pid);
            continue;
        }
        *keyed_add(&kept, process->pid) = *process;
        process->name = NULL;
    }
    process_table_free(processes, pool);
    *processes = kept;
    return count - kept.count;
}

struct process_facts process_facts_of(const struct process_entry *process)
{
    return (struct process_facts){process->pid,  text_of(process->name), process->has_rank,
                                  process->rank, process->is_main,       process->end};
}

void process_table_free(process_table *processes, struct intern_pool *pool)
{
    array_each (process, processes)
        intern_release(pool, process->name);
    keyed_free(processes);
}

size_t processes_size(const process_table *processes)
{
    return processes->capacity * sizeof *processes->items + processes->indices.capacity * sizeof(struct map_slot);
}
