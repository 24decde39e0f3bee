#include "aggregator/query/workers.h"

#include "aggregator/query/relays.h"
#include "base/keyed.h"

#define WORKER_SHARE 0.05
#define KERNEL_WORKER_SHARE 0.5
#define POLLER_USEFUL_SHARE 0.25
#define IDLE_PROCESS_SHARE 0.1 /* of the busiest one's use of a CPU while it lives */
#define MONITOR_SHARE_MAX 0.25 /* of the busiest thread's work, and of its own time */

struct process {
    const struct thread_entry *sample; /* any of its threads */
    double time, busiest_useful;
    double life; /* 0 if unknown */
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
    map_expect(&processes.all.indices, node->processes.count);
    array_reserve(node->budget, &processes.all, node->processes.count);
    const struct thread_entry *thread = node->threads.items, *end = thread ? thread + node->threads.count : NULL;
    while (thread != end) {
        if (!thread->name) {
            thread++;
            continue;
        }
        uint64_t key = thread_process_key(thread);
        uint32_t number = keyed_index(&processes.all, key);
        if (number == MAP_ABSENT) {
            number = (uint32_t)processes.all.count;
            *keyed_add(&processes.all, key) = (struct process){.sample = thread};
        }
        struct process process = processes.all.items[number];
        for (; thread != end && thread->name && thread_process_key(thread) == key; thread++) {
            processes.index_of[thread - node->threads.items] = number;
            if (thread->role == ROLE_HELPER)
                continue;
            process.time += thread_lifetime(thread);
            process.busiest_useful = MAX(process.busiest_useful, lifetime_useful(thread));
            process.life = MAX(process.life, thread->lineage.born_ns ? thread_life_ns(thread) : 0);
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
    /* A thread that only yields in a loop may show little but the kernel's time. */
    double useful = lifetime_useful(thread);
    double share = thread->lifetime[CLASS_WORK] < useful / 4 ? KERNEL_WORKER_SHARE : WORKER_SHARE;
    return useful > 0 && useful >= share * process->busiest_useful;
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

/* A process such as `make` may add up much time while it mostly waits for others. */
static bool has_workers(const struct process *process, const struct process *busiest)
{
    return process->time >= WORKER_SHARE * busiest->time &&
           (!(process->life > 0) ||
            process->time * busiest->life >= IDLE_PROCESS_SHARE * busiest->time * process->life);
}

/* A thread that does a little between long sleeps on a timer or a socket shares nobody's work. */
static bool only_monitors(const struct thread_entry *thread, const struct process *process)
{
    return thread->tid != thread->pid && !thread->runs_openmp &&
           thread_lifetime(thread) < MONITOR_SHARE_MAX * process->busiest_useful &&
           thread_lifetime(thread) < MONITOR_SHARE_MAX * (thread_lifetime(thread) + thread->lifetime_blocked);
}

/* Ranks that ascend have one process each. */
static bool keeps_rank_order(const struct thread_entry *thread, const struct thread_entry *previous)
{
    return thread->has_rank && (!previous || previous->rank < thread->rank ||
                                (previous->rank == thread->rank && previous->pid == thread->pid));
}

static enum thread_part stated_part(const struct thread_entry *thread, int64_t from_ns, int64_t to_ns)
{
    return thread->name && thread->role != ROLE_HELPER && thread_lives_in(thread, from_ns, to_ns) ? PART_WORKER
                                                                                                  : PART_HELPER;
}

static void weigh_threads(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns,
                          enum thread_part *parts)
{
    struct processes processes = list_processes(node, from_ns, to_ns);
    struct map busiest_of_rank = {.budget = node->budget};
    struct process busiest = {0};
    map_expect(&busiest_of_rank, job_has_ranks ? processes.all.count : 0);
    array_each (process, &processes.all) {
        if (!process->in_span)
            continue;
        busiest = process->time > busiest.time ? *process : busiest;
        uint32_t rival = map_get(&busiest_of_rank, process->sample->rank);
        if (process->sample->has_rank && (rival == MAP_ABSENT || process->time > processes.all.items[rival].time))
            map_put(&busiest_of_rank, process->sample->rank, (uint32_t)(process - processes.all.items));
    }

    for (size_t number = 0; number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        parts[number] = stated_part(thread, from_ns, to_ns);
        if (!parts[number] || thread->role == ROLE_WORKER)
            continue;
        const struct process *process = process_of(&processes, node, thread);
        bool process_works = thread->has_rank ? map_get(&busiest_of_rank, thread->rank) == processes.index_of[number]
                                              : !job_has_ranks && has_workers(process, &busiest);
        /* Where no process has used a CPU, the main threads say what the job is waiting for. */
        bool leads = thread->tid == thread->pid && (thread->has_rank || (busiest.time == 0 && thread->lineage.born_ns));
        if (!process_works || only_monitors(thread, process) ||
            !(thread->promoted || leads || does_its_share(thread, process)))
            parts[number] = PART_HELPER;
    }
    map_free(&busiest_of_rank);
    processes_free(&processes);
}

/* Sets the parts in one pass, if each thread's follows from itself and those before it. */
static bool find_plain_parts(const struct node *node, int64_t from_ns, int64_t to_ns, enum thread_part *parts)
{
    const struct thread_entry *previous = NULL;
    double busiest_useful = 0; /* of the process, so far */
    array_each (thread, &node->threads) {
        if (!keeps_rank_order(thread, previous))
            return false;
        if (previous && previous->rank != thread->rank)
            busiest_useful = 0;
        previous = thread;
        enum thread_part *part = &parts[thread - node->threads.items];
        if (thread->role != ROLE_UNKNOWN || (thread->promoted && thread->lifetime_blocked <= thread_lifetime(thread)))
            *part = stated_part(thread, from_ns, to_ns);
        else if (!thread->promoted && thread->tid != thread->pid &&
                 lifetime_useful(thread) < WORKER_SHARE * busiest_useful)
            *part = PART_HELPER;
        else
            return false;
        if (thread->role != ROLE_HELPER)
            busiest_useful = MAX(busiest_useful, thread->lifetime[CLASS_WORK]);
    }
    return true;
}

void workers_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, enum thread_part *parts)
{
    if (!find_plain_parts(node, from_ns, to_ns, parts))
        weigh_threads(node, job_has_ranks, from_ns, to_ns, parts);
    if (node->has_lineages)
        relays_find(node, job_has_ranks, from_ns, to_ns, parts);
}
