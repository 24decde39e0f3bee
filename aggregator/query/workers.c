#include "aggregator/query/workers.h"

#include "base/keyed.h"

#define WORKER_SHARE 0.05
#define POLLER_USEFUL_SHARE 0.25

struct process {
    const struct thread_entry *sample; /* any of its threads */
    double time, busiest_useful;
    bool in_span;
};

struct processes {
    KEYED(struct process) all;
    uint32_t *index_of; /* by thread */
};

static double lifetime_useful(const struct thread_entry *thread)
{
    const double *time = thread->lifetime;
    return time[CLASS_WORK] + time[CLASS_SYSTEM] * useful_share_of_system(time[CLASS_WORK], time[CLASS_WAIT]);
}

static struct processes list_processes(const struct node *node, int64_t from_ns, int64_t to_ns)
{
    struct processes processes = {.all.indices.budget = node->budget,
                                  .index_of = budget_alloc(node->budget, node->threads.count * sizeof(uint32_t))};
    const struct thread_entry *thread = node->threads.items, *end = thread ? thread + node->threads.count : NULL;
    while (thread != end) {
        if (!thread->name) {
            thread++;
            continue;
        }
        uint64_t key = thread_process_key(thread);
        if (keyed_index(&processes.all, key) == MAP_ABSENT)
            *keyed_add(&processes.all, key) = (struct process){.sample = thread};
        uint32_t number = keyed_index(&processes.all, key);
        struct process process = processes.all.items[number];
        for (; thread != end && thread->name && thread_process_key(thread) == key; thread++) {
            processes.index_of[thread - node->threads.items] = number;
            if (thread->role == ROLE_HELPER)
                continue;
            process.time += thread_lifetime(thread);
            process.busiest_useful = MAX(process.busiest_useful, lifetime_useful(thread));
            process.in_span |= thread_lives_in(thread, from_ns, to_ns);
        }
        processes.all.items[number] = process;
    }
    return processes;
}

static void processes_free(struct processes *processes)
{
    budget_free(processes->all.indices.budget, processes->index_of);
    keyed_free(&processes->all);
}

static const struct process *process_of(const struct processes *processes, const struct node *node,
                                        const struct thread_entry *thread)
{
    return &processes->all.items[processes->index_of[thread - node->threads.items]];
}

/* A program's own MPI progress thread spends about a tenth of its time in its polling loop, which looks like work. */
static bool only_polls(const struct thread_entry *thread)
{
    double useful = lifetime_useful(thread);
    return thread->has_rank && useful < POLLER_USEFUL_SHARE * (useful + thread->lifetime[CLASS_WAIT]);
}

static bool does_its_share(const struct thread_entry *thread, const struct process *process)
{
    if (only_polls(thread))
        return false;
    return lifetime_useful(thread) > 0 && lifetime_useful(thread) >= WORKER_SHARE * process->busiest_useful;
}

/* A stray sample or two while a job starts must not make a progress thread a worker for good. */
static bool may_be_promoted(const struct thread_entry *thread, uint64_t sample_weight)
{
    enum { SAMPLES_MIN = 10 };
    return thread->name && !thread->promoted && thread->role == ROLE_UNKNOWN &&
           lifetime_useful(thread) >= MAX(SAMPLES_MIN * (double)sample_weight, 1);
}

void workers_promote(struct node *node, uint64_t sample_weight)
{
    struct processes processes = {.all.indices.budget = node->budget};
    array_each (thread, &node->threads) {
        if (!may_be_promoted(thread, sample_weight))
            continue;
        if (!processes.index_of)
            processes = list_processes(node, NEVER_NS, FOREVER_NS);
        thread->promoted = does_its_share(thread, process_of(&processes, node, thread));
    }
    processes_free(&processes);
}

void workers_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, bool *is_worker)
{
    struct processes processes = list_processes(node, from_ns, to_ns);
    struct map busiest_of_rank = {.budget = node->budget};
    double busiest_time = 0;
    array_each (process, &processes.all) {
        if (!process->in_span)
            continue;
        busiest_time = MAX(busiest_time, process->time);
        uint32_t rival = map_get(&busiest_of_rank, process->sample->rank);
        if (process->sample->has_rank && (rival == MAP_ABSENT || process->time > processes.all.items[rival].time))
            map_put(&busiest_of_rank, process->sample->rank, (uint32_t)(process - processes.all.items));
    }

    for (size_t number = 0; number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        is_worker[number] = thread->name && thread->role != ROLE_HELPER && thread_lives_in(thread, from_ns, to_ns);
        if (!is_worker[number] || thread->role == ROLE_WORKER)
            continue;
        const struct process *process = process_of(&processes, node, thread);
        bool process_works = thread->has_rank ? map_get(&busiest_of_rank, thread->rank) == processes.index_of[number]
                                              : !job_has_ranks && process->time >= WORKER_SHARE * busiest_time;
        bool leads_rank = thread->has_rank && thread->tid == thread->pid;
        is_worker[number] = process_works && (thread->promoted || leads_rank || does_its_share(thread, process));
    }
    map_free(&busiest_of_rank);
    processes_free(&processes);
}
