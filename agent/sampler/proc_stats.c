#include "agent/sampler/proc_stats.h"

#include <fnmatch.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"

#define KERNEL_SITE ((struct site){.name = TEXT(KERNEL_SITE_NAME), .category = CATEGORY_SYSTEM})
#define KERNEL_IO_SITE ((struct site){.name = TEXT(KERNEL_IO_SITE_NAME), .category = CATEGORY_IO})
#define UNSAMPLED_SITE ((struct site){.name = TEXT(UNSAMPLED_SITE_NAME), .category = CATEGORY_OTHER})

/* The ledger's cause for each process that is refused, and for each period of CPU time that this leaves unsampled. */
#define REFUSAL_LOSS                                                                                            \
    "samples of a setuid or unreadable program, which the kernel forbids, and of the first moments of what it " \
    "starts; that time counts as (unsampled)"

/* The timer's interval is the time since the last change, divided by this. */
enum { DELAY_DIVISOR = 8 };
#define INTERVAL_MIN_NS (20 * MILLISECOND_NS)

/* A procfs poll costs tens of microseconds. Allow one per this much of the job's CPU time, plus a few per second for
 * idle jobs. */
#define POLL_PRICE_NS (250 * MILLISECOND_NS)
enum { FREE_POLLS_PER_SECOND = 4, THOROUGH_POLLS_PER_SECOND = 128, STIRRING_POLLS_MAX = 16 };

/* Samples see only the user-mode part of a system call. Each sample in a polling call claims up to this many periods
 * of the thread's system time for that call. */
enum { KERNEL_PERIODS_PER_POLLING_SAMPLE = 20 };

/* The most system time that a byte to or from storage explains. No pipe moves more than PIPE_SIZE without a sleep, so
 * larger transfers are a file's too, even if the cache has it. */
enum { KERNEL_NS_PER_STORED_BYTE = 16, KERNEL_NS_PER_CACHED_BYTE = 2 };
#define PIPE_SIZE (64 * KIB)

/* A thread that runs and sleeps for these shares of its time is sleepy. It stays so for a multiple of the time for
 * which it was not, since a program that sleeps seldom is likely to do so as seldom again. */
enum { SLEEPY_RUN_DIVISOR = 200, SLEEPY_SLEEP_DIVISOR = 20, SLEEPY_GAP_FACTOR = 3 };
#define SLEEPY_MIN_NS (3 * SECOND_NS / 2)

static const char *const counter_names[TASK_COUNTER_COUNT] = {
    [TASK_USER_NS] = "user_ns",
    [TASK_SYSTEM_NS] = "system_ns",
    [TASK_RUNQUEUE_NS] = "runqueue_ns",
    [TASK_CONTEXT_SWITCHES] = "context_switches",
    [TASK_MIGRATIONS] = "migrations",
    [TASK_PAGE_FAULTS] = "page_faults",
    [TASK_READ_BYTES] = READ_BYTES_COUNTER,
    [TASK_WRITTEN_BYTES] = WRITTEN_BYTES_COUNTER,
    [TASK_RESIDENT_BYTES] = "resident_growth_bytes",
};

void proc_stats_open(struct proc_stats *stats)
{
    struct counter counters[TASK_COUNTER_COUNT];
    for (size_t i = 0; i < TASK_COUNTER_COUNT; i++)
        counters[i] = (struct counter){.name = text_of(counter_names[i])};
    stats->counters = counter_set_create(stats->tasks->budget, counters, TASK_COUNTER_COUNT);
    stats->polled_ns = clock_monotonic_ns();
    stats->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    epoll_ctl(rings_descriptor(stats->tasks->plan.rings), EPOLL_CTL_ADD, stats->timer,
              &(struct epoll_event){.events = EPOLLIN});
}

void proc_stats_close(struct proc_stats *stats)
{
    counter_set_destroy(stats->counters);
    close(stats->timer);
}

void proc_stats_select_job(const struct proc_stats *stats)
{
    batcher_select(stats->batcher, text_of(stats->job), text_of(stats->node));
}

static enum thread_role role_of(const struct proc_stats *stats, const struct task *task)
{
    if (stats->workers)
        return fnmatch(stats->workers, task->name, FNM_EXTMATCH) == 0 ? ROLE_WORKER : ROLE_HELPER;
    return task_is_service(task) ? ROLE_HELPER : task->is_thread_rank ? ROLE_WORKER : ROLE_UNKNOWN;
}

struct thread proc_stats_thread(const struct proc_stats *stats, const struct task *task)
{
    const struct process *process = task->process;
    return (struct thread){.pid = process->pid,
                           .tid = task->tid,
                           .name = text_of(task->name),
                           .has_rank = process->has_rank,
                           .rank = process->rank,
                           .role = role_of(stats, task),
                           .ended = task->has_ended,
                           .lineage = {task->born_ns, task->exited_ns, process->program, process->is_forked}};
}

uint32_t proc_stats_announce(struct proc_stats *stats, struct task *task)
{
    struct process *process = task->process;
    if (process->is_rank_stale)
        process_read_rank(process);
    process->is_rank_stale = false;
    task->is_announced = true;
    proc_stats_select_job(stats);
    struct thread thread = proc_stats_thread(stats, task);
    return batcher_thread(stats->batcher, &thread);
}

static struct site polling_site(const struct task *task)
{
    enum category guess = task->process->has_rank ? CATEGORY_MPI : CATEGORY_PTHREAD;
    return (struct site){.name = text_of(task->polling_call),
                         .category = category_is_waiting(task->waits_in) ? task->waits_in : guess};
}

void proc_stats_note_polling(struct task *task, struct code_kind kind, uint64_t weight)
{
    /* Every runtime takes locks, so those do not tell which one waits. */
    if (category_is_waiting(kind.category) && kind.category != CATEGORY_PTHREAD)
        task->waits_in = kind.category;
    if (!kind.polling_call)
        return;
    task->polling_call = kind.polling_call;
    task->polling_ns += KERNEL_PERIODS_PER_POLLING_SAMPLE * weight;
}

uint32_t proc_stats_polling_site(const struct proc_stats *stats, const struct task *task)
{
    struct site polling = polling_site(task);
    return batcher_site(stats->batcher, &polling);
}

uint32_t proc_stats_io_site(const struct proc_stats *stats)
{
    return batcher_site(stats->batcher, &KERNEL_IO_SITE);
}

/* Records and returns the whole periods of `*time_ns`, and leaves the rest there. */
static uint64_t add_time(struct proc_stats *stats, struct target *target, uint32_t thread, struct site site,
                         uint64_t *time_ns)
{
    uint64_t weight = *time_ns - *time_ns % stats->tasks->plan.period_ns;
    if (weight == 0)
        return 0;
    uint32_t id = batcher_site(stats->batcher, &site);
    batcher_add_thread(stats->batcher, &(struct thread_record){.thread = thread, .site = id, .weight = weight});
    target->counted_ns += weight;
    *time_ns -= weight;
    return weight;
}

uint64_t proc_stats_add_unsampled(struct proc_stats *stats, struct target *target, uint32_t thread, uint64_t *time_ns)
{
    return add_time(stats, target, thread, UNSAMPLED_SITE, time_ns);
}

void proc_stats_add_counters(struct proc_stats *stats, struct target *target, uint32_t thread,
                             const uint64_t amounts[TASK_COUNTER_COUNT])
{
    uint64_t values[TASK_COUNTER_COUNT][2] = {0}; /* whole parts and fractions */
    for (size_t i = 0; i < TASK_COUNTER_COUNT; i++) {
        values[i][0] = amounts[i];
        target->counted[i] += amounts[i];
    }
    batcher_add_thread(
        stats->batcher,
        &(struct thread_record){.thread = thread, .site = SITE_NONE, .counts = {stats->counters, values[0]}});
}

/* Reads a thread's totals from procfs; false if it is gone. `status` is zeros if it has not run since. */
static bool read_totals(struct task *task, struct task_totals *totals, struct task_status *status)
{
    uint32_t pid = task->process->pid;
    uint64_t *counters = totals->counters;
    struct task_schedule schedule = {0};
    *totals = task->totals;
    *status = (struct task_status){0};
    totals->time_ns = task->exited_ns ? MAX(task->exited_ns, totals->time_ns) : clock_monotonic_ns();
    bool has_schedule = procfs_read_schedule(pid, task->tid, &schedule);
    if (has_schedule && schedule.run_ns == totals->run_ns)
        return true;
    if (!(task->is_refused ? procfs_read_status : procfs_poll_status)(pid, task->tid, status))
        return false;
    totals->run_ns = has_schedule ? schedule.run_ns : status->user_ns + status->system_ns;
    counters[TASK_USER_NS] = status->user_ns;
    counters[TASK_SYSTEM_NS] = status->system_ns;
    counters[TASK_RUNQUEUE_NS] = schedule.runqueue_ns;
    counters[TASK_PAGE_FAULTS] = status->page_faults;
    /* A thread that has kept its CPU has neither slept nor moved. */
    if (!has_schedule || status->is_asleep || task->totals.is_asleep ||
        schedule.turns != counters[TASK_CONTEXT_SWITCHES]) {
        struct task_switches switches = {counters[TASK_MIGRATIONS]};
        bool has_switches = procfs_read_switches(pid, task->tid, &switches);
        counters[TASK_MIGRATIONS] = switches.migrations;
        totals->voluntary_switches = has_switches ? switches.voluntary : schedule.turns + totals->run_ns;
    }
    counters[TASK_CONTEXT_SWITCHES] = schedule.turns;
    struct task_transfers transfers;
    if (procfs_read_transfers(pid, task->tid, &transfers)) {
        counters[TASK_READ_BYTES] = transfers.read_bytes;
        counters[TASK_WRITTEN_BYTES] = transfers.written_bytes;
        totals->transfer_calls = transfers.calls;
        totals->storage_bytes = transfers.storage_bytes;
        task->unread_ns = 0;
    }
    return true;
}

/* The kernel's own split into user and system time is an estimate from clock ticks, whereas what the samples leave of
 * the whole is exact. So the unsampled time counts as kernel time, but only up to twice the estimate, since each CPU
 * also holds back part of a period. */
static uint64_t explain_by_kernel(const struct proc_stats *stats, struct task *task, uint64_t run_ns,
                                  uint64_t system_ns)
{
    int64_t unexplained_ns = task->unexplained_ns + (int64_t)run_ns - (int64_t)task->sampled_ns;
    uint64_t kernel_ns = MIN((uint64_t)MAX(unexplained_ns, 0), 2 * system_ns);
    task->unexplained_ns = MAX(unexplained_ns - (int64_t)kernel_ns, -(int64_t)stats->tasks->plan.period_ns);
    return kernel_ns;
}

/* Takes up to `*claimed_ns` of the task's system time, for its stacks of that use or else for `site`. */
static void record_claimed(struct proc_stats *stats, struct task *task, uint32_t thread, enum stack_use use,
                           struct site site, uint64_t *claimed_ns)
{
    uint64_t time_ns = MIN(*claimed_ns, task->kernel_ns);
    *claimed_ns = (*claimed_ns - time_ns) / 2; /* the next poll may have no such evidence, by chance */
    task->kernel_ns -= time_ns;
    uint64_t weight = time_ns - time_ns % stats->tasks->plan.period_ns;
    if (weight && stats->add_kernel_time(stats->context, task, use, weight))
        time_ns -= weight;
    add_time(stats, task->process->target, thread, site, &time_ns);
    task->kernel_ns += time_ns;
}

static void record_kernel_time(struct proc_stats *stats, struct task *task, uint32_t thread)
{
    record_claimed(stats, task, thread, USE_POLLING, polling_site(task), &task->polling_ns);
    record_claimed(stats, task, thread, USE_IO, KERNEL_IO_SITE, &task->io_ns);
    add_time(stats, task->process->target, thread, KERNEL_SITE, &task->kernel_ns);
}

static uint64_t io_time_of(const struct task_totals *before, const struct task_totals *after, uint64_t bytes)
{
    uint64_t pieces = MAX(excess(after->transfer_calls, before->transfer_calls),
                          excess(after->voluntary_switches, before->voluntary_switches));
    bool are_large = bytes / MAX(pieces, 1) > PIPE_SIZE;
    return MAX(excess(after->storage_bytes, before->storage_bytes) * KERNEL_NS_PER_STORED_BYTE,
               are_large ? bytes * KERNEL_NS_PER_CACHED_BYTE : 0);
}

/* A thread that has not slept has lacked a CPU for the rest of the time, as when a hypervisor takes it. */
static void note_off_cpu(struct task *task, const struct task_totals *totals, const struct task_status *status,
                         uint64_t run_ns, uint64_t runqueue_ns)
{
    struct off_cpu *off = &task->off_cpu;
    int64_t elapsed_ns = totals->time_ns - task->totals.time_ns;
    int64_t rest_ns = elapsed_ns - (int64_t)run_ns - (int64_t)runqueue_ns;
    if (task->was_unseen && !task->is_polled && rest_ns < 0) { /* it was discovered some time after its start */
        task->born_ns += rest_ns;
        rest_ns = 0;
    }
    bool has_slept = !run_ns || totals->voluntary_switches != task->totals.voluntary_switches ||
                     task->totals.is_asleep || status->is_asleep;
    off->runqueue_ns += (int64_t)runqueue_ns + (has_slept ? 0 : rest_ns);
    off->asleep_ns += (has_slept ? rest_ns : 0) - off->assumed_ns;
    off->assumed_ns = 0;
    task->process->target->is_at_gate &= status->is_forked; /* where no record tells of the exec */
    if (has_slept && rest_ns >= elapsed_ns / SLEEPY_SLEEP_DIVISOR &&
        (int64_t)run_ns >= elapsed_ns / SLEEPY_RUN_DIVISOR) {
        int64_t gap_ns = task->totals.time_ns - MAX(off->slept_ns, task->born_ns);
        off->sleepy_until_ns = MAX(off->sleepy_until_ns, totals->time_ns + SLEEPY_MIN_NS + SLEEPY_GAP_FACTOR * gap_ns);
        off->slept_ns = totals->time_ns;
    }
}

/* Records the difference from the task's last read, and returns the CPU time in it. */
static uint64_t record_totals(struct proc_stats *stats, struct task *task, struct task_totals *totals,
                              const struct task_status *status)
{
    uint64_t amounts[TASK_COUNTER_COUNT];
    for (size_t i = 0; i < TASK_COUNTER_COUNT; i++)
        amounts[i] = excess(totals->counters[i], task->totals.counters[i]);
    uint64_t run_ns = excess(totals->run_ns, task->totals.run_ns);
    uint64_t elapsed_ns = (uint64_t)(totals->time_ns - task->totals.time_ns);
    totals->is_asleep = !run_ns || status->is_asleep;
    note_off_cpu(task, totals, status, run_ns, amounts[TASK_RUNQUEUE_NS]);
    task->io_ns += io_time_of(&task->totals, totals, amounts[TASK_READ_BYTES] + amounts[TASK_WRITTEN_BYTES]);

    if (task->clock && !task->was_unseen) {
        task->kernel_ns += explain_by_kernel(stats, task, run_ns, amounts[TASK_SYSTEM_NS]);
    } else {
        task->kernel_ns += amounts[TASK_SYSTEM_NS];
        task->unsampled_ns += excess(amounts[TASK_USER_NS], task->sampled_ns);
    }
    if (elapsed_ns >= stats->tasks->plan.period_ns)
        task->is_busy = run_ns >= elapsed_ns / (SECOND_NS / POLL_PRICE_NS);
    task->is_polled = true;
    task->was_unseen = false;
    task->sampled_ns = 0;
    task->totals = *totals;

    struct target *target = task->process->target;
    uint32_t thread = proc_stats_announce(stats, task);
    record_kernel_time(stats, task, thread);
    uint64_t unsampled_ns = add_time(stats, target, thread, UNSAMPLED_SITE, &task->unsampled_ns);
    if (unsampled_ns && task->process->was_refused) {
        target->refused_ns += unsampled_ns;
        batcher_add_loss(stats->batcher, LOSS_LOST, REFUSAL_LOSS, unsampled_ns / stats->tasks->plan.period_ns);
    }
    proc_stats_add_counters(stats, target, thread, amounts);
    return run_ns;
}

uint64_t proc_stats_poll_task(struct proc_stats *stats, struct task *task)
{
    struct task_totals totals;
    struct task_status status;
    if (!read_totals(task, &totals, &status)) {
        task->is_hidden = task->is_refused && procfs_thread_exists(task->process->pid, task->tid);
        task->has_ended |= !task->is_hidden;
        return POLL_PRICE_NS; /* free of charge, since a ring overflow can leave many ended tasks */
    }
    task->is_hidden = false;
    task->has_ended |= status.has_ended;
    if (*status.name)
        task_set_name(task, status.name);
    if (status.thread_count && !task->has_ended) {
        if (task->is_refused)
            tasks_retry_refused(stats->tasks, task);
        if (task->clock)
            tasks_follow_affinity(stats->tasks, task);
        else if (status.thread_count != task->process->task_count)
            tasks_discover(stats->tasks, task->process->target, task->process->pid);
        else
            tasks_discover_children(stats->tasks, task);
    }

    /* Counters are summed, so a size travels as the growth of its peak, on the thread that was seen to be running. */
    totals.counters[TASK_RESIDENT_BYTES] += excess(status.resident_bytes, task->process->resident_bytes);
    task->process->resident_bytes = MAX(task->process->resident_bytes, status.resident_bytes);
    return record_totals(stats, task, &totals, &status);
}

void proc_stats_poll(struct proc_stats *stats)
{
    const struct tasks *tasks = stats->tasks;
    int64_t start_ns = clock_monotonic_ns();
    int64_t credit_ns = (start_ns - stats->polled_ns) / (SECOND_NS / POLL_PRICE_NS) *
                        (stats->is_thorough ? THOROUGH_POLLS_PER_SECOND : FREE_POLLS_PER_SECOND);
    stats->polled_ns = start_ns;

    for (size_t i = 0, stirring_count = 0; i < tasks->all.count; i++) {
        struct task *task = tasks->all.items[i];
        bool stirs = task->sampled_ns || start_ns < task->off_cpu.sleepy_until_ns || task->tid == task->process->pid;
        if (task->is_busy || task->sampled_ns >= POLL_PRICE_NS || (stirs && stirring_count++ < STIRRING_POLLS_MAX))
            proc_stats_poll_task(stats, task);
    }
    for (size_t turns = 0; turns < tasks->all.count && credit_ns > 0; turns++) {
        stats->next_turn = (stats->next_turn + 1) % tasks->all.count;
        struct task *task = tasks->all.items[stats->next_turn];
        if (task->totals.time_ns < start_ns)
            credit_ns += (int64_t)proc_stats_poll_task(stats, task) - POLL_PRICE_NS;
    }
}

/* Setting a timer also clears its expiry, so it is never read. */
static void set_timer(struct proc_stats *stats, int64_t due_ns)
{
    struct itimerspec setting = {.it_value = {(time_t)(due_ns / SECOND_NS), (long)(due_ns % SECOND_NS)}};
    timerfd_settime(stats->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    stats->due_ns = due_ns;
}

static void note_change(struct proc_stats *stats)
{
    stats->changed_ns = clock_monotonic_ns();
    if (!stats->due_ns || stats->due_ns > stats->changed_ns + INTERVAL_MIN_NS)
        set_timer(stats, stats->changed_ns + INTERVAL_MIN_NS);
}

void proc_stats_note_refusals(struct proc_stats *stats)
{
    if (!stats->tasks->new_refusals)
        return;
    batcher_add_loss_of(stats->batcher, LOSS_LOST, UNIT_PROCESS, REFUSAL_LOSS, stats->tasks->new_refusals);
    stats->tasks->new_refusals = 0;
    note_change(stats);
}

void proc_stats_poll_refused(struct proc_stats *stats)
{
    struct tasks *tasks = stats->tasks;
    bool has_busy = false, has_hidden = false;
    for (size_t i = 0; i < tasks->all.count; i++) {
        struct task *task = tasks->all.items[i];
        if (task->has_ended || !(task->is_refused || (task->was_unseen && task->process->was_refused)))
            continue;
        proc_stats_poll_task(stats, task);
        has_busy |= task->is_refused && task->is_busy;
        has_hidden |= task->is_hidden;
    }
    if (has_hidden)
        tasks_discover_behind_hidden(tasks);
    proc_stats_note_refusals(stats);

    /* The regular updates serve intervals of a second or more. */
    int64_t now_ns = clock_monotonic_ns();
    int64_t interval_ns = MAX((now_ns - stats->changed_ns) / DELAY_DIVISOR, INTERVAL_MIN_NS);
    interval_ns = MIN(interval_ns, has_busy ? UNSAMPLED_INTERVAL_NS : SECOND_NS);
    set_timer(stats, interval_ns < SECOND_NS ? now_ns + interval_ns : 0);
}

static bool has_living_threads(const struct tasks *tasks, const struct process *process)
{
    for (size_t i = 0; process->task_count > 1 && i < tasks->all.count; i++)
        if (tasks->all.items[i]->process == process && !tasks->all.items[i]->has_ended)
            return true;
    return false;
}

void proc_stats_retire(struct proc_stats *stats, struct task *task)
{
    /* A main thread can still be read until its parent has waited for it, unless another that lives on has taken its id
     * in an exec. */
    if (!task->exited_ns)
        task->exited_ns = clock_monotonic_ns();
    if (task->is_announced && task->tid == task->process->pid && tasks_find(stats->tasks, task->tid) == task &&
        !has_living_threads(stats->tasks, task->process))
        proc_stats_poll_task(stats, task);
    if (task->is_announced)
        proc_stats_announce(stats, task);
}

void proc_stats_begin(struct proc_stats *stats, struct target *target)
{
    array_each (each, &stats->tasks->all) {
        struct task *task = *each;
        struct task_totals totals;
        struct task_status status;
        if (task->process->target == target && read_totals(task, &totals, &status)) {
            totals.is_asleep = status.is_asleep;
            task->totals = totals;
            task->born_ns = totals.time_ns;
            task->was_unseen = false;
        }
    }
    /* A refusal must be noticed soon. With stacks, the looks at sleeping threads see to that. */
    if (!target->takes_stacks || !target->is_sampled)
        note_change(stats);
}
