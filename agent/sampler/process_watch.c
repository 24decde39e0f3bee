#include "agent/sampler/process_watch.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/host/exit_watch.h"

#define KILLS_INTERVAL_NS (5 * SECOND_NS)
#define REAPING_WAIT_NS (3 * SECOND_NS)
#define CHILDREN_WAIT_NS (SECOND_NS / 2)

enum { WATCHED_COUNT_MAX = 2048, EXIT_WATCHES_MAX = 256 };

void process_watch_open(struct process_watch *watch, struct proc_stats *stats)
{
    *watch = (struct process_watch){stats, .all.indices.budget = stats->tasks->budget};
    watch->old_kills = watch->kills = memory_count_kills(NULL);
    watch->kills_read_ns = clock_monotonic_ns();
}

static void describe(const struct process_watch *watch, struct watched_process *process)
{
    struct batcher *batcher = watch->stats->batcher;
    struct process_facts facts = process->facts;
    facts.name = text_of(process->name);
    proc_stats_select_job(watch->stats);
    if (batcher_describe_process(batcher, &facts))
        process->generation = batcher_generation(batcher);
}

/* The node's count has risen lately, and so has that of the process's cgroup. Each kill explains one end. */
static bool was_out_of_memory(struct process_watch *watch, const struct watched_process *process)
{
    const struct process_end *end = &process->facts.end;
    if (end->kind != END_KILLED || end->number != SIGKILL || memory_count_kills(NULL) <= watch->old_kills)
        return false;
    int64_t kills = process->cgroup ? memory_count_kills(process->cgroup) : -1;
    if (kills >= 0 && kills <= process->cgroup_kills)
        return false;
    watch->old_kills++;
    return true;
}

/* Says how it ended, as far as that is known, and forgets it. */
static void finish(struct process_watch *watch, struct watched_process *process)
{
    struct process_end *end = &process->facts.end;
    end->kind = end->kind ? end->kind : END_UNKNOWN;
    end->time_ns = end->time_ns ? end->time_ns : clock_monotonic_ns();
    if (was_out_of_memory(watch, process))
        end->by = ENDED_BY_OOM;
    describe(watch, process);
    if (process->exit_watch >= 0)
        close(process->exit_watch);
    budget_free(watch->all.indices.budget, process->cgroup);
    keyed_remove(&watch->all, (size_t)(process - watch->all.items), process->facts.pid,
                 watch->all.items[watch->all.count - 1].facts.pid);
}

void process_watch_close(struct process_watch *watch)
{
    while (watch->all.count) {
        exit_watch_read(watch->all.items->exit_watch, &watch->all.items->facts.end);
        finish(watch, watch->all.items);
    }
    keyed_free(&watch->all);
}

static void learn_identity(const struct process_watch *watch, struct watched_process *watched, struct process *process)
{
    const struct task *leader = tasks_find(watch->stats->tasks, process->pid);
    if (process->is_rank_stale)
        process_read_rank(process);
    if (watched->facts.has_rank != process->has_rank || watched->facts.rank != process->rank ||
        (leader && strcmp(leader->name, watched->name) != 0))
        watched->generation = 0;
    watched->facts.has_rank = process->has_rank;
    watched->facts.rank = process->rank;
    if (leader)
        memcpy(watched->name, leader->name, sizeof watched->name);
}

/* NULL if there is no room. */
static struct watched_process *find_or_add(struct process_watch *watch, const struct process *process)
{
    struct watched_process *watched = keyed_find(&watch->all, process->pid);
    if (watched && (watched->facts.end.kind || watched->target != process->target))
        finish(watch, watched);
    else if (watched)
        return watched;
    bool is_main = process->pid == process->target->pid;
    if (watch->all.count >= WATCHED_COUNT_MAX && !is_main)
        return NULL;
    watched = keyed_add(&watch->all, process->pid);
    *watched = (struct watched_process){.facts = {.pid = process->pid, .is_main = is_main},
                                        .target = process->target,
                                        .exit_watch = -1,
                                        .cgroup = cgroup_of(watch->all.indices.budget, process->pid)};
    watched->cgroup_kills = watched->cgroup ? memory_count_kills(watched->cgroup) : -1;
    return watched;
}

/* A target that is not released has a wrapper, which tells how its process ended. */
static bool has_wrapper(const struct watched_process *process)
{
    return process->facts.is_main && process->target && !process->target->is_released;
}

void process_watch_add_target(struct process_watch *watch, const struct target *target)
{
    struct process *process = tasks_find_process(watch->stats->tasks, target->pid);
    if (process)
        learn_identity(watch, find_or_add(watch, process), process);
}

void process_watch_note_exit(struct process_watch *watch, const struct task *task)
{
    struct watched_process *watched = keyed_find(&watch->all, task->process->pid);
    if (!watched || watched->facts.end.kind || watched->target != task->process->target)
        return;
    learn_identity(watch, watched, task->process);
    watched->facts.end = (struct process_end){END_UNKNOWN, .time_ns = task->exited_ns};
}

void process_watch_update(struct process_watch *watch)
{
    const struct tasks *tasks = watch->stats->tasks;
    int64_t now_ns = clock_monotonic_ns();
    for (size_t index = watch->all.count; index-- > 0;) {
        struct watched_process *watched = &watch->all.items[index];
        struct process_end *end = &watched->facts.end;
        if (end->kind && !has_wrapper(watched) &&
            (watched->exit_watch < 0 || exit_watch_read(watched->exit_watch, end) ||
             now_ns - end->time_ns > REAPING_WAIT_NS))
            finish(watch, watched);
    }
    array_each (process, &tasks->processes) {
        struct watched_process *watched =
            tasks_find_process(tasks, (*process)->pid) == *process ? find_or_add(watch, *process) : NULL;
        if (!watched)
            continue;
        if (!watched->sent.time_ns && watched->exit_watch < 0 && !has_wrapper(watched) &&
            watch->all.count <= EXIT_WATCHES_MAX && rings_has_spare_descriptors(tasks->plan.rings))
            watched->exit_watch = exit_watch_open((*process)->pid);
        learn_identity(watch, watched, *process);
        if (watched->generation != batcher_generation(watch->stats->batcher))
            describe(watch, watched);
    }
    process_memory_update(watch, now_ns);
    if (now_ns - watch->kills_read_ns >= KILLS_INTERVAL_NS) {
        watch->old_kills = MAX(watch->old_kills, watch->kills);
        watch->kills = memory_count_kills(NULL);
        watch->kills_read_ns = now_ns;
    }
}

/* Only of a program that ended of its own accord. */
static uint32_t count_left_running(const struct tasks *tasks, const struct target *target,
                                   const struct program_end *end)
{
    if (!end || end->kind != END_EXITED || end->told_ns)
        return 0;
    uint32_t count = 0;
    array_each (process, &tasks->processes)
        count += (*process)->target == target && (*process)->pid != target->pid && procfs_is_running((*process)->pid);
    return count;
}

bool process_watch_awaits_children(struct process_watch *watch, const struct target *target,
                                   const struct program_end *end)
{
    struct watched_process *watched = keyed_find(&watch->all, target->pid);
    if (!watched || !count_left_running(watch->stats->tasks, target, end))
        return false;
    int64_t now_ns = clock_monotonic_ns(), *ended_ns = &watched->facts.end.time_ns;
    *ended_ns = *ended_ns ? *ended_ns : now_ns;
    return now_ns - *ended_ns < CHILDREN_WAIT_NS;
}

static void take_wrappers_word(struct process_watch *watch, struct watched_process *watched,
                               const struct program_end *said)
{
    struct process_end *end = &watched->facts.end;
    *end = (struct process_end){said->kind, said->number, said->told_ns ? sender_of_signal(said->sender) : 0,
                                .time_ns = end->time_ns, .told_ns = said->told_ns};
    end->left_running = count_left_running(watch->stats->tasks, watched->target, said);

    /* The kernel's peak is the largest of the process and of those that it has waited for. */
    struct task_status status;
    if (!procfs_read_status(watched->facts.pid, 0, &status) || status.children_page_faults ||
        said->peak_bytes <= watched->peak)
        return;
    describe(watch, watched);
    batcher_add_reading(watch->stats->batcher,
                        &(struct reading){GAUGE_PROCESS_MEMORY, watched->facts.pid,
                                          watched->use.resident ? watched->use.resident : said->peak_bytes,
                                          said->peak_bytes, watched->limit});
}

void process_watch_end_target(struct process_watch *watch, const struct target *target, const struct program_end *end)
{
    for (size_t index = watch->all.count; index-- > 0;) {
        struct watched_process *watched = &watch->all.items[index];
        if (watched->target != target)
            continue;
        bool is_known = watched->facts.is_main && end;
        if (is_known)
            take_wrappers_word(watch, watched, end);
        watched->target = NULL;
        if (is_known || !watched->facts.end.kind || watched->exit_watch < 0 ||
            exit_watch_read(watched->exit_watch, &watched->facts.end))
            finish(watch, watched);
    }
}
