#include "agent/sampler/sleepers.h"

#include <errno.h>

#include "base/clock.h"

/* A young job is looked at more often, since few looks must do for it, unless they keep finding the same. */
#define LOOK_INTERVAL_MIN_NS (20 * MILLISECOND_NS)
#define LOOK_INTERVAL_MAX_NS (100 * MILLISECOND_NS)
#define CALM_INTERVAL_MAX_NS (500 * MILLISECOND_NS)
enum { AGE_PER_LOOK_INTERVAL = 250, CALM_PER_LOOK_INTERVAL = 8 };

/* While a job is this young, the timer also watches for busy threads that fall asleep and, if the threads are few, for
 * those that go from one sleep to the next. */
#define WATCHED_AGE_NS (10 * SECOND_NS)
#define NEW_THREAD_NS SECOND_NS
enum { SILENT_PERIODS_MIN = 3, FEW_THREADS = 32 };

enum { LOOKS_MIN = 4, LOOKS_MAX = 32, SLEEPERS_PER_LOOK = 4, UPDATE_LOOKS_MAX = 32 };
#define REFUSED_PAUSE_NS (5 * SECOND_NS)

/* Among more threads than this, one that has hardly worked and has long been idle gets no states. */
enum { FOLLOWED_COUNT_MAX = 512 };
#define WORKED_MIN_NS SECOND_NS
#define IDLE_MAX_NS (60 * SECOND_NS)

void sleepers_close(struct sleepers *sleepers)
{
    budget_free(sleepers->stats->tasks->budget, sleepers->stack);
    array_free(sleepers->stats->tasks->budget, &sleepers->chosen);
}

static bool is_followed(const struct tasks *tasks, const struct task *task, int64_t now_ns)
{
    if (task->process->target->is_at_gate)
        return false;
    return tasks->all.count <= FOLLOWED_COUNT_MAX || task->tid == task->process->target->pid ||
           task->totals.run_ns >= WORKED_MIN_NS || (task->active_ns && now_ns - task->active_ns < IDLE_MAX_NS);
}

static bool can_look_at(const struct tasks *tasks, const struct task *task, int64_t now_ns)
{
    return HAVE_STACKS && task->clock && !task->has_ended && !task_is_service(task) &&
           task->process->target->takes_stacks && now_ns >= task->process->unreadable_until_ns &&
           is_followed(tasks, task, now_ns);
}

/* True if it was found asleep. */
static bool look_at(struct sleepers *sleepers, struct task *task, int64_t now_ns)
{
    const struct tasks *tasks = sleepers->stats->tasks;
    struct process *process = task->process;
    struct off_cpu *off = &task->off_cpu;
    struct task_schedule schedule;
    if (!HAVE_STACKS || !procfs_read_schedule(process->pid, task->tid, &schedule))
        return false;
    off->seen_runqueue_ns = schedule.runqueue_ns;
    if (off->seen_ns && schedule.run_ns == off->seen_run_ns && schedule.turns == off->seen_turns) {
        hits_repeat_sleep(sleepers->hits, task);
        return true;
    }
    off->changed_ns = off->seen_ns || !off->changed_ns ? now_ns : off->changed_ns;
    off->seen_ns = 0;
    if (!tasks_may_read(tasks, process, now_ns))
        return false;
    if (!sleepers->stack)
        sleepers->stack = budget_resize(tasks->budget, NULL, sizeof *sleepers->stack);
    int status = sleeping_stack_read((struct sleeper){process->pid, task->tid, process->target->lender, schedule.run_ns,
                                                      schedule.turns, &off->stack},
                                     sleepers->stack);
    if (status == -EPERM || status == -EACCES || status == -ETIMEDOUT)
        process->unreadable_until_ns = now_ns + REFUSED_PAUSE_NS;
    if (status < 0)
        return false;
    off->changed_ns = now_ns;
    off->seen_ns = hits_note_sleep(sleepers->hits, task, sleepers->stack) ? now_ns : 0;
    sleeping_stack_erase(sleepers->stack);
    off->seen_run_ns = schedule.run_ns;
    off->seen_turns = schedule.turns;
    off->was_seen_asleep = true;
    return off->seen_ns != 0;
}

/* A thread that is busy, or too new to have been polled, may have fallen asleep if its samples have stopped. */
static bool needs_looks(const struct sleepers *sleepers, const struct task *task, int64_t now_ns)
{
    const struct tasks *tasks = sleepers->stats->tasks;
    bool is_watched = task->is_busy || (!task->is_polled && now_ns - task->born_ns < NEW_THREAD_NS) ||
                      (tasks->all.count <= FEW_THREADS && now_ns - sleepers->began_ns < WATCHED_AGE_NS);
    bool is_silent =
        now_ns - MAX(task->active_ns, task->born_ns) >= SILENT_PERIODS_MIN * (int64_t)tasks->plan.period_ns;
    return (now_ns < task->off_cpu.sleepy_until_ns || (is_silent && is_watched)) && can_look_at(tasks, task, now_ns);
}

static bool has_ranks(const struct tasks *tasks)
{
    array_each (process, &tasks->processes)
        if ((*process)->has_rank)
            return true;
    return false;
}

/* Lists the threads that need looks. Beside ranks, no other process is a worker. */
static void choose(struct sleepers *sleepers, int64_t now_ns)
{
    const struct tasks *tasks = sleepers->stats->tasks;
    bool wants_rank = has_ranks(tasks);
    sleepers->chosen.count = 0;
    array_each (task, &tasks->all)
        if ((*task)->process->has_rank == wants_rank && needs_looks(sleepers, *task, now_ns))
            *array_push(tasks->budget, &sleepers->chosen) = *task;
}

/* For how long each of them has been found in one sleep, or running. */
static int64_t calm_time_ns(const struct sleepers *sleepers, int64_t now_ns)
{
    int64_t changed_ns = sleepers->began_ns;
    array_each (task, &sleepers->chosen)
        changed_ns = MAX(changed_ns, (*task)->off_cpu.changed_ns ? (*task)->off_cpu.changed_ns : now_ns);
    return now_ns - changed_ns;
}

int64_t sleepers_look(struct sleepers *sleepers)
{
    const struct tasks *tasks = sleepers->stats->tasks;
    int64_t now_ns = clock_monotonic_ns(), age_ns = now_ns - sleepers->began_ns;
    if (!tasks->reads_own_stacks)
        return 0;
    if (now_ns < sleepers->due_ns)
        return sleepers->due_ns - now_ns;
    choose(sleepers, now_ns);
    size_t count = sleepers->chosen.count;
    for (size_t left = MIN(count, MIN(MAX(count / SLEEPERS_PER_LOOK, LOOKS_MIN), LOOKS_MAX)); left; left--) {
        struct task *task = sleepers->chosen.items[++sleepers->next_chosen % count];
        bool is_asleep = look_at(sleepers, task, now_ns);
        for (int64_t i = 0; is_asleep && i < sleepers->skipped_count; i++)
            hits_repeat_sleep(sleepers->hits, task);
    }
    if (!count && age_ns >= WATCHED_AGE_NS)
        return 0;

    int64_t usual_ns = MIN(MAX(age_ns / AGE_PER_LOOK_INTERVAL, LOOK_INTERVAL_MIN_NS), LOOK_INTERVAL_MAX_NS);
    int64_t calm_ns = MIN(calm_time_ns(sleepers, now_ns) / CALM_PER_LOOK_INTERVAL, CALM_INTERVAL_MAX_NS);
    int64_t interval_ns = MAX(calm_ns, count ? usual_ns : LOOK_INTERVAL_MAX_NS);
    sleepers->skipped_count = (interval_ns - usual_ns / 2) / usual_ns;

    /* The interval varies, so that it cannot fall into step with the program. */
    interval_ns = interval_ns / 2 + (int64_t)(text_hash(TEXT(""), (uint64_t)now_ns) % (uint64_t)interval_ns);
    sleepers->due_ns = now_ns + interval_ns;
    return interval_ns;
}

/* Takes the whole periods from `*time_ns`. */
static uint64_t take_periods(const struct tasks *tasks, int64_t *time_ns)
{
    int64_t whole_ns = MAX(*time_ns, 0) - MAX(*time_ns, 0) % (int64_t)tasks->plan.period_ns;
    *time_ns -= whole_ns;
    return (uint64_t)whole_ns;
}

static void record(struct sleepers *sleepers, struct task *task)
{
    struct proc_stats *stats = sleepers->stats;
    uint64_t asleep_ns = take_periods(stats->tasks, &task->off_cpu.asleep_ns);
    uint64_t runqueue_ns = take_periods(stats->tasks, &task->off_cpu.runqueue_ns);
    if (runqueue_ns)
        batcher_add_runqueue(stats->batcher, proc_stats_announce(stats, task), runqueue_ns);
    if (asleep_ns && !hits_add_sleep(sleepers->hits, task, asleep_ns))
        batcher_add_sleep(stats->batcher, proc_stats_announce(stats, task), SITE_NONE, NULL, asleep_ns);
}

/* The time since the task's last poll that is neither sampled nor recorded as asleep. */
static int64_t unexplained_until(const struct task *task, int64_t time_ns)
{
    return MAX(time_ns - task->totals.time_ns, 0) - (int64_t)task->sampled_ns - task->off_cpu.assumed_ns;
}

/* Until the next poll shows otherwise. */
static void assume_asleep(struct task *task, int64_t time_ns)
{
    task->off_cpu.asleep_ns += time_ns;
    task->off_cpu.assumed_ns += time_ns;
}

void sleepers_update(struct sleepers *sleepers)
{
    const struct tasks *tasks = sleepers->stats->tasks;
    int64_t now_ns = clock_monotonic_ns();
    size_t left = UPDATE_LOOKS_MAX;
    for (size_t i = 0, first = sleepers->next_turn + 1; i < tasks->all.count; i++) {
        struct task *task = tasks->all.items[(first + i) % tasks->all.count];
        if (task->has_ended)
            continue;
        if (task->totals.time_ns < sleepers->stats->polled_ns)
            assume_asleep(task, unexplained_until(task, now_ns));
        if (!is_followed(tasks, task, now_ns)) {
            task->off_cpu.asleep_ns = task->off_cpu.runqueue_ns = 0;
            continue;
        }
        if (task->off_cpu.asleep_ns >= (int64_t)tasks->plan.period_ns && can_look_at(tasks, task, now_ns)) {
            if (task_sleeps_on(task)) {
                hits_repeat_sleep(sleepers->hits, task);
            } else if (left) {
                look_at(sleepers, task, now_ns);
                sleepers->next_turn = --left ? sleepers->next_turn : first + i;
            }
        }
        bool awaits_stack = !task->off_cpu.was_seen_asleep && now_ns - task->born_ns < NEW_THREAD_NS &&
                            can_look_at(tasks, task, now_ns);
        if (!awaits_stack)
            record(sleepers, task);
    }
    hits_record(sleepers->hits);
}

/* An ended thread cannot be read, so what is known of its habits decides whether it slept after its last poll. If it
 * did not, that time may have been the kernel's or the run queue's. */
static bool slept_to_its_end(const struct task *task)
{
    bool was_idle = task->is_polled && !task->is_busy && !task->sampled_ns;
    bool slept_often = task->exited_ns < task->off_cpu.sleepy_until_ns || !task->is_polled;
    return was_idle || (task->off_cpu.was_seen_asleep && (task_sleeps_on(task) || slept_often));
}

void sleepers_retire(struct sleepers *sleepers, struct task *task)
{
    if (!task->is_announced && !task->off_cpu.was_seen_asleep)
        return;
    int64_t rest_ns = task->has_execed ? 0 : unexplained_until(task, task->exited_ns);
    int64_t queued_ns = (int64_t)excess(task->off_cpu.seen_runqueue_ns, task->totals.counters[TASK_RUNQUEUE_NS]);
    queued_ns = MIN(queued_ns, MAX(rest_ns, 0));
    task->off_cpu.runqueue_ns += queued_ns;
    rest_ns -= queued_ns;
    if (slept_to_its_end(task)) {
        assume_asleep(task, rest_ns);
        rest_ns = 0;
    }
    bool has_sleep = task->off_cpu.asleep_ns >= (int64_t)sleepers->stats->tasks->plan.period_ns;
    record(sleepers, task);
    if (has_sleep)
        hits_record(sleepers->hits);
    reconciler_add_ended(sleepers->reconciler, task, (uint64_t)MAX(rest_ns + task->off_cpu.asleep_ns, 0));
}
