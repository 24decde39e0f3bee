#include "agent/sampler/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/gpus/gpu_watch.h"
#include "agent/host/topology.h"
#include "agent/sampler/counting.h"
#include "agent/sampler/process_watch.h"
#include "agent/sampler/ring_sizes.h"
#include "agent/sampler/sleepers.h"
#include "base/clock.h"
#include "base/lending.h"
#include "base/subprocess.h"

#define RECONCILE_INTERVAL_NS (5 * SECOND_NS)

/* At the end, for the loops of functions that have only just turned hot. */
#define LOOPS_TIMEOUT_NS (2 * SECOND_NS)
#define HURRIED_LOOPS_TIMEOUT_NS (50 * MILLISECOND_NS)

struct sampler {
    struct budget *budget;
    struct tasks tasks;
    struct proc_stats stats;
    struct shm_reader *shm;
    bool is_hurried;
    struct hits *hits;
    struct reconciler reconciler;
    struct sleepers sleepers;
    struct process_watch watch;
    struct gpu_watch *gpus; /* NULL with --no-gpu */
    bool has_new_stacks;    /* since the last sampler_drain */
    bool has_news;          /* of anything but samples, since the last full drain */
    int64_t reconciled_ns;
    struct buffer missing_events;
    bool has_topology;
    bool is_cpu_time_only; /* a target has had no samples, or none for most of its time */
};

static void describe_cpu(void *batcher, const struct cpu_place *cpu)
{
    batcher_describe_cpu(batcher, cpu);
}

/* A thread that is not among the tasks has come and gone between two drains. */
static uint32_t announce_writer(void *context, struct thread *thread)
{
    struct sampler *sampler = context;
    struct task *task = tasks_find(&sampler->tasks, thread->tid);
    uint32_t id = task ? proc_stats_announce(&sampler->stats, task) : MAP_ABSENT;
    const struct process *process = tasks_find_process(&sampler->tasks, thread->pid);
    if (process) {
        thread->has_rank = process->has_rank;
        thread->rank = process->rank;
    }
    thread->ended = true;
    return task ? id : batcher_thread(sampler->stats.batcher, thread);
}

static bool add_kernel_time(void *context, struct task *task, enum stack_use use, uint64_t weight)
{
    const struct sampler *sampler = context;
    return hits_add_kernel_time(sampler->hits, task, use, weight);
}

/* Under Yama only an ancestor may open a process's memory. */
static int open_memory(void *tasks, uint32_t pid)
{
    const struct process *process = tasks_find_process(tasks, pid);
    int descriptor = procfs_open_memory(pid);
    bool may_borrow = (descriptor == -EACCES || descriptor == -EPERM) && process && process->target->lender >= 0;
    return may_borrow ? lending_borrow(process->target->lender, pid) : descriptor;
}

struct sampler *sampler_create(struct budget *budget, struct batcher *batcher, struct flusher flusher, const char *job,
                               const char *node, const struct sampler_options *options, struct sampler *sibling)
{
    struct sampler *sampler = budget_alloc(budget, sizeof *sampler);
    sampler->budget = sampler->missing_events.budget = budget;
    tasks_open(&sampler->tasks, budget, (uint64_t)(SECOND_NS / options->hz), sibling ? &sibling->tasks : NULL);
    sampler->tasks.reads_own_stacks = sampler_takes_stacks(options);
    sampler->tasks.reads_others = options->stacks;
    modules_set_opener(sampler->tasks.modules, open_memory, &sampler->tasks);
    if (options->stacks)
        modules_read_others(sampler->tasks.modules);
    counters_open(&sampler->tasks.counters, budget, options->events ? options->events : DEFAULT_EVENTS,
                  (unsigned)options->hz, &sampler->missing_events);
    counting_prepare(&sampler->tasks);
    if (!options->events)
        buffer_free(&sampler->missing_events);
    sampler->stats = (struct proc_stats){.tasks = &sampler->tasks,
                                         .batcher = batcher,
                                         .job = job,
                                         .node = node,
                                         .workers = options->workers,
                                         .add_kernel_time = add_kernel_time,
                                         .context = sampler};
    proc_stats_open(&sampler->stats);
    sampler->shm = shm_reader_create(budget, &(struct shm_host){batcher, announce_writer, sampler, flusher});
    sampler->hits = hits_create(&sampler->stats, !options->no_loops);
    sampler->reconciler.stats = &sampler->stats;
    sampler->sleepers = (struct sleepers){&sampler->stats, sampler->hits, &sampler->reconciler};
    process_watch_open(&sampler->watch, &sampler->stats);
    sampler->gpus = options->no_gpu ? NULL : gpu_watch_create(&sampler->tasks, batcher);
    proc_stats_select_job(&sampler->stats);
    sampler->reconciled_ns = clock_monotonic_ns();
    return sampler;
}

void sampler_hurry(struct sampler *sampler)
{
    sampler->is_hurried = true;
}

static void on_event(void *context, const struct event *event)
{
    struct sampler *sampler = context;
    if (event->kind == EVENT_PAUSE)
        return;
    sampler->has_new_stacks |= event->kind == EVENT_SAMPLE && event->stack.ring;
    sampler->has_news |= event->kind != EVENT_SAMPLE && event->kind != EVENT_COUNTS;
    if (event->kind == EVENT_LOST) {
        batcher_add_loss(sampler->stats.batcher, LOSS_LOST,
                         "the kernel's ring of samples overflowed; lower --hz, or leave the agent some CPU",
                         event->lost_count);
        return;
    }
    struct task *task = tasks_apply(&sampler->tasks, event);
    if (task && event->kind == EVENT_EXIT)
        task->exited_ns = event->time_ns;
    if (!task || (event->kind != EVENT_SAMPLE && event->kind != EVENT_COUNTS))
        return;
    task->active_ns = event->time_ns;
    hits_add(sampler->hits, task, event);
}

/* Removes ended tasks, and all tasks of `ending` unless it is NULL. */
static void remove_ended_tasks(struct sampler *sampler, const struct target *ending)
{
    for (size_t index = sampler->tasks.all.count; index-- > 0;) {
        struct task *task = sampler->tasks.all.items[index];
        task->has_ended |= ending && task->process->target == ending;
        if (task->has_ended) {
            shm_segment_end_thread(task->process->target->segment, task->tid, task->exited_ns);
            counting_finish(&sampler->stats, task);
            proc_stats_retire(&sampler->stats, task);
            sleepers_retire(&sampler->sleepers, task);
            hits_forget_task(sampler->hits, task);
            if (task->process->task_count == 1)
                process_watch_note_exit(&sampler->watch, task);
            tasks_remove(&sampler->tasks, index);
        }
    }
}

static void finish_drain(struct sampler *sampler)
{
    sampler->has_news = false;
    hits_record(sampler->hits);
    remove_ended_tasks(sampler, NULL);
    counting_update(&sampler->stats);
    proc_stats_note_refusals(&sampler->stats);
    modules_tidy(sampler->tasks.modules, sampler->stats.batcher);
}

/* Rings that are sized for stacks can hold more short-lived processes than the agent's memory. */
static void on_event_or_pause(void *sampler, const struct event *event)
{
    if (event->kind == EVENT_PAUSE)
        finish_drain(sampler);
    else
        on_event(sampler, event);
}

static void drain(struct sampler *sampler)
{
    rings_drain(sampler->tasks.plan.rings, on_event_or_pause, sampler);
    hits_follow(sampler->hits);
    finish_drain(sampler);
}

/* Stacks fill a ring many times a second. If that is all, their names can wait for the next update. */
int64_t sampler_drain(struct sampler *sampler)
{
    bool has_other = rings_drain(sampler->tasks.plan.rings, on_event_or_pause, sampler);
    bool needs_descriptor = hits_follow(sampler->hits);
    bool is_calm = !has_other && !sampler->has_news;
    if (!is_calm)
        finish_drain(sampler);
    if (sampler->stats.due_ns && clock_monotonic_ns() >= sampler->stats.due_ns)
        proc_stats_poll_refused(&sampler->stats);
    const struct clock_plan *plan = &sampler->tasks.plan;
    bool is_steady = sampler->has_new_stacks && !sampler->stats.due_ns && !needs_descriptor;
    sampler->has_new_stacks = false;
    return is_steady ? drain_interval_ns((int64_t)(rings_stack_capacity(plan->rings) * plan->period_ns), is_calm) : 0;
}

int64_t sampler_look(struct sampler *sampler)
{
    return sleepers_look(&sampler->sleepers);
}

static void describe_run(const struct sampler *sampler)
{
    proc_stats_select_job(&sampler->stats);
    batcher_describe_run(
        sampler->stats.batcher,
        &(struct run_facts){.sample_weight = sampler->is_cpu_time_only ? 0 : sampler->tasks.plan.period_ns,
                            .cpu_time_only = sampler->is_cpu_time_only,
                            .has_off_cpu = true});
}

static void end_target(struct sampler *sampler, size_t index, const struct program_end *end)
{
    struct tasks *tasks = &sampler->tasks;
    struct target *target = tasks->targets.items[index];
    for (drain(sampler); process_watch_awaits_children(&sampler->watch, target, end); drain(sampler))
        poll_until(NULL, 0, clock_monotonic_ns() + 10 * MILLISECOND_NS);
    shm_segment_close(sampler->shm, target->segment);
    target->segment = NULL;
    reconciler_run(&sampler->reconciler, target, true);
    process_watch_end_target(&sampler->watch, target, end);
    remove_ended_tasks(sampler, target);
    reconciler_end(&sampler->reconciler, target);
    modules_tidy(tasks->modules, sampler->stats.batcher);
    if (target->refused_ns > target->counted_ns / 2) {
        sampler->is_cpu_time_only = true;
        describe_run(sampler);
    }
    tasks->targets.items[index] = tasks->targets.items[--tasks->targets.count];
    perf_clock_release(target->clock);
    if (target->lender >= 0)
        close(target->lender);
    budget_free(sampler->budget, target);
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    struct tasks *tasks = &sampler->tasks;
    while (tasks->targets.count)
        end_target(sampler, 0, NULL);
    process_watch_close(&sampler->watch);
    gpu_watch_destroy(sampler->gpus);
    shm_reader_destroy(sampler->shm);
    hits_destroy(sampler->hits, sampler->is_hurried ? HURRIED_LOOPS_TIMEOUT_NS : LOOPS_TIMEOUT_NS);
    sleepers_close(&sampler->sleepers);
    reconciler_close(&sampler->reconciler);
    proc_stats_close(&sampler->stats);
    tasks_close(tasks);
    buffer_free(&sampler->missing_events);
    budget_free(sampler->budget, sampler);
}

void sampler_update(struct sampler *sampler)
{
    struct tasks *tasks = &sampler->tasks;
    proc_stats_select_job(&sampler->stats); /* an idle second is covered too */
    int64_t drained_ns = clock_monotonic_ns();
    drain(sampler);
    shm_reader_catch_up(sampler->shm, drained_ns);
    proc_stats_poll(&sampler->stats);
    proc_stats_poll_refused(&sampler->stats);
    sleepers_update(&sampler->sleepers);
    hits_update_positions(sampler->hits);
    process_watch_update(&sampler->watch);
    gpu_watch_update(sampler->gpus);

    int64_t now_ns = clock_monotonic_ns();
    bool is_time_to_reconcile = now_ns - sampler->reconciled_ns >= RECONCILE_INTERVAL_NS;
    if (is_time_to_reconcile)
        sampler->reconciled_ns = now_ns;
    for (size_t index = tasks->targets.count; index-- > 0;) {
        struct target *target = tasks->targets.items[index];
        if (target->is_released && target->task_count == 0)
            end_target(sampler, index, NULL);
        else if ((is_time_to_reconcile && target->has_lost_tasks) || reconciler_has_ended(&sampler->reconciler, target))
            reconciler_run(&sampler->reconciler, target, false);
    }
}

/* Tells the user what cannot be measured. `status` is from tasks_discover. */
static void explain_shortfall(struct sampler *sampler, const struct target *target, int status, struct error *error)
{
    if (status < 0) {
        perf_clock_explain(status, error);
        error_format(error,
                     target->is_sampled ? "cannot sample some threads: %s"
                                        : "cannot sample: %s. Showing thread times only, so that balance rests on CPU "
                                          "time, in which waiting that spins looks like work",
                     error->text);
    } else if (target->takes_stacks && target->clock && rings_stack_capacity(sampler->tasks.plan.rings) == SIZE_MAX) {
        error_format(error, "no call stacks, since too little memory may be locked for this rate; lower --hz, raise "
                            "ulimit -l, or say --no-stacks");
    } else if (sampler->tasks.reads_own_stacks && !target->takes_stacks) {
        error_format(error, "no call stacks of other users' processes; --stacks would take them");
    } else if (sampler->missing_events.length) {
        error_format(error, "this machine cannot count %s; 'perfweir doctor' says more",
                     buffer_string(&sampler->missing_events));
    }
}

/* Attaching to many running threads takes longer than their stacks take to fill a ring. This removes no task. */
static void read_rings(void *context)
{
    struct sampler *sampler = context;
    rings_drain(sampler->tasks.plan.rings, on_event, sampler);
}

struct target *sampler_attach(struct sampler *sampler, uint32_t pid, struct error *error)
{
    *error->text = '\0';
    if (procfs_check_process(pid, error) < 0)
        return NULL;
    struct tasks *tasks = &sampler->tasks;
    drain(sampler);
    tasks_end_process(tasks, pid);
    proc_stats_select_job(&sampler->stats);
    if (!sampler->has_topology)
        topology_walk(pid, describe_cpu, sampler->stats.batcher);
    sampler->has_topology = true;

    struct target *target = budget_alloc(sampler->budget, sizeof *target);
    *target = (struct target){.pid = pid, .is_sampled = true, .lender = -1};
    target->takes_stacks = tasks->reads_own_stacks && (tasks->reads_others || !procfs_is_foreign(pid, true));
    *array_push(sampler->budget, &tasks->targets) = target;
    tasks->after_discovery = (struct discovery_hook){read_rings, sampler};
    int status = tasks_discover(tasks, target, pid);
    tasks->after_discovery = (struct discovery_hook){0};
    target->is_sampled = status == 0 || target->clock;
    explain_shortfall(sampler, target, status, error);

    /* Threads that started meanwhile have a record of that, unless their parent had no clock yet. */
    drain(sampler);
    tasks_discover(tasks, target, pid);
    reconciler_begin(&sampler->reconciler, target);
    proc_stats_begin(&sampler->stats, target);
    process_watch_add_target(&sampler->watch, target);
    sampler->sleepers.began_ns = clock_monotonic_ns();
    struct task *first = tasks_find(tasks, pid);
    if (first)
        counting_start(&sampler->stats, first);

    sampler->is_cpu_time_only |= !target->is_sampled;
    describe_run(sampler);
    return target;
}

void sampler_detach(struct sampler *sampler, uint32_t pid, const struct program_end *end)
{
    for (size_t index = 0; index < sampler->tasks.targets.count; index++)
        if (sampler->tasks.targets.items[index]->pid == pid) {
            end_target(sampler, index, end);
            return;
        }
}

void sampler_open_segment(struct sampler *sampler, struct target *target, struct segment_address address,
                          const struct bell *bell)
{
    target->segment = shm_segment_open(sampler->shm, address, bell);
    if (!target->segment)
        batcher_add_loss_of(sampler->stats.batcher, LOSS_LOST, UNIT_PROCESS,
                            "a rank's libperfweir and GPU records, because it does not share memory with its agent", 1);
}

int64_t sampler_read_segments(struct sampler *sampler)
{
    int64_t now_ns = clock_monotonic_ns(), interval_ns;
    if (shm_reader_poll(sampler->shm, &interval_ns)) {
        drain(sampler);
        shm_reader_read(sampler->shm, now_ns);
    }
    return interval_ns;
}

void sampler_note_wrapper(struct target *target, int lender)
{
    struct task_status status;
    target->is_at_gate = procfs_read_status(target->pid, 0, &status) && status.is_forked;
    target->lender = fcntl(lender, F_DUPFD_CLOEXEC, 0);
}

void sampler_release(struct target *target)
{
    target->is_released = true;
}

bool sampler_has_process(const struct sampler *sampler, uint32_t pid)
{
    return tasks_find_process(&sampler->tasks, pid) != NULL;
}

bool sampler_has_targets(const struct sampler *sampler)
{
    return sampler->tasks.targets.count > 0;
}

int64_t sampler_interval_ns(const struct sampler *sampler)
{
    return sampler->is_cpu_time_only ? UNSAMPLED_INTERVAL_NS : SECOND_NS;
}

int sampler_descriptor(const struct sampler *sampler)
{
    return rings_descriptor(sampler->tasks.plan.rings);
}
