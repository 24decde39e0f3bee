#include "aggregator/query/workers.h"

#define WORKER_SHARE 0.05
#define POLLER_USEFUL_SHARE 0.25

struct process {
    const struct thread_entry *sample; /* any of its threads */
    double time, busiest_useful;
    bool in_span;
};

struct census {
    struct budget *budget;
    ARRAY(struct process) processes;
    uint32_t *process_of; /* by thread */
};

static double lifetime_useful(const struct thread_entry *thread)
{
    const double *time = thread->lifetime;
    return time[CLASS_WORK] + time[CLASS_SYSTEM] * useful_share_of_system(time[CLASS_WORK], time[CLASS_WAIT]);
}

static struct census take_census(const struct node *node, int64_t from_ns, int64_t to_ns)
{
    struct census census = {node->budget,
                            .process_of = budget_alloc(node->budget, node->threads.count * sizeof(uint32_t))};
    struct map numbers = {.budget = node->budget};
    const struct thread_entry *thread = node->threads.items, *end = thread ? thread + node->threads.count : NULL;
    while (thread != end) {
        if (!thread->name) {
            thread++;
            continue;
        }
        uint64_t key = thread_process_key(thread);
        uint32_t number = map_get(&numbers, key);
        if (number == MAP_ABSENT) {
            number = (uint32_t)census.processes.count;
            map_put(&numbers, key, number);
            *array_push(node->budget, &census.processes) = (struct process){.sample = thread};
        }
        struct process process = census.processes.items[number];
        for (; thread != end && thread->name && thread_process_key(thread) == key; thread++) {
            census.process_of[thread - node->threads.items] = number;
            if (thread->role == ROLE_HELPER)
                continue;
            process.time += thread_lifetime(thread);
            process.busiest_useful = MAX(process.busiest_useful, lifetime_useful(thread));
            process.in_span |= thread_lives_in(thread, from_ns, to_ns);
        }
        census.processes.items[number] = process;
    }
    map_free(&numbers);
    return census;
}

static void census_free(struct census *census)
{
    array_free(census->budget, &census->processes);
    budget_free(census->budget, census->process_of);
}

static const struct process *process_of(const struct census *census, const struct node *node,
                                        const struct thread_entry *thread)
{
    return &census->processes.items[census->process_of[thread - node->threads.items]];
}

/* A progress thread that the program itself wrote spends a tenth of its spinning in its own loop. */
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
    struct census census = {node->budget, .process_of = NULL};
    array_each (thread, &node->threads) {
        if (!may_be_promoted(thread, sample_weight))
            continue;
        if (!census.process_of)
            census = take_census(node, NEVER_NS, FOREVER_NS);
        thread->promoted = does_its_share(thread, process_of(&census, node, thread));
    }
    census_free(&census);
}

void workers_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, bool *is_worker)
{
    struct census census = take_census(node, from_ns, to_ns);
    struct map busiest_of_rank = {.budget = node->budget};
    double busiest_time = 0;
    array_each (process, &census.processes) {
        if (!process->in_span)
            continue;
        busiest_time = MAX(busiest_time, process->time);
        uint32_t rival = map_get(&busiest_of_rank, process->sample->rank);
        if (process->sample->has_rank && (rival == MAP_ABSENT || process->time > census.processes.items[rival].time))
            map_put(&busiest_of_rank, process->sample->rank, (uint32_t)(process - census.processes.items));
    }

    for (size_t number = 0; number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        is_worker[number] = thread->name && thread->role != ROLE_HELPER && thread_lives_in(thread, from_ns, to_ns);
        if (!is_worker[number] || thread->role == ROLE_WORKER)
            continue;
        const struct process *process = process_of(&census, node, thread);
        bool process_works = thread->has_rank ? map_get(&busiest_of_rank, thread->rank) == census.process_of[number]
                                              : !job_has_ranks && process->time >= WORKER_SHARE * busiest_time;
        bool leads_rank = thread->has_rank && thread->tid == thread->pid;
        is_worker[number] = process_works && (thread->promoted || leads_rank || does_its_share(thread, process));
    }
    map_free(&busiest_of_rank);
    census_free(&census);
}
