/* There are two kinds of sign. Work, data and growth show progress in any thread. A thread that only wakes, or naps,
 * may be a program that paces itself, or else a heartbeat beside a deadlock, so it counts only if it leads the job. */
#include "agent/sampler/progress.h"

#include "agent/sampler/positions.h"

/* In one update. Less is a heartbeat or a log. */
#define TRANSFER_MIN (32 * KIB)
#define GROWTH_MIN MIB
enum { ENDED_TASKS_MIN = 10 };

#define TRAFFIC_INTERVAL_NS (5 * SECOND_NS / 2)

/* An agent that has been suspended for longer was so with its job. */
#define SUSPENDED_FROM_NS (5 * SECOND_NS)

/* Positions are up to an update old, so one that is younger than this may be that of a thread on the move. */
#define STANDING_FROM_NS (5 * SECOND_NS / 4)

/* A thread that wakes more seldom, and moves no data, only tries again after a timeout. A rank that wakes more often
 * polls for its peers. */
#define WAKE_INTERVAL_MAX_NS (5 * SECOND_NS / 2)
#define RANK_WAKE_INTERVAL_MIN_NS (20 * MILLISECOND_NS)

void progress_note(struct hits *hits, int64_t time_ns)
{
    hits->progressed_ns = MAX(hits->progressed_ns, time_ns);
    batcher_note_progress(hits->stats->batcher, time_ns);
}

/* Ranks that repeat one call with large messages are never seen to leave it, but they are seen to copy and reduce. */
static bool moves_message(const struct hits *hits, const struct hit *hit)
{
    const struct code_location *leaf = &hits->frames.items[hit->first_frame];
    if (HAVE_STACKS && hits->python && python_owns(hits->python, *leaf))
        return false;
    struct stack_frame frame = module_frame(leaf->module, leaf->offset);
    return text_contains(frame.symbol, TEXT("memcpy")) || text_contains(frame.symbol, TEXT("memmove")) ||
           text_starts_with(frame.symbol, "ompi_op_") || text_starts_with(frame.module, "mca_op_");
}

/* Polling copies too: Open MPI over TCP in 1% of its samples. The credit grows only where over 4% move data, and it
 * takes so much that chance does not get there, even on a million ranks. */
bool progress_weigh_sample(struct thread_progress *own, bool moves_data)
{
    enum { CREDIT_FOR_MOVING = 24, CREDIT_ENOUGH = 12 * CREDIT_FOR_MOVING };
    own->message_credit = moves_data ? MIN(own->message_credit + CREDIT_FOR_MOVING, CREDIT_ENOUGH)
                                     : own->message_credit - (own->message_credit > 0);
    return own->message_credit == CREDIT_ENOUGH;
}

void progress_note_sample(struct hits *hits, const struct hit *hit, enum category category)
{
    struct thread_progress *own = &hit->task->position->progress;
    if (progress_weigh_sample(own, category == CATEGORY_MPI && moves_message(hits, hit)))
        progress_note(hits, hit->time_ns);
    if (category_is_waiting(category)) {
        own->wait_ns += hits->stats->tasks->plan.period_ns;
    } else if (category != CATEGORY_SYSTEM) {
        own->work_ns += hits->stats->tasks->plan.period_ns;
        own->worked_ns = hit->time_ns;
    }
}

static uint64_t added_to(const struct task *task, enum task_counter counter)
{
    return excess(task->totals.counters[counter], task->position->progress.counters[counter]);
}

static uint64_t bytes_moved_by(const struct task *task)
{
    return added_to(task, TASK_READ_BYTES) + added_to(task, TASK_WRITTEN_BYTES);
}

static bool has_worked(const struct task *task, int64_t elapsed_ns)
{
    const struct thread_progress *own = &task->position->progress;
    return work_is_progress(own->work_ns, own->wait_ns, elapsed_ns, task->tid == task->process->pid);
}

/* Moving data, filling memory, waking from file I/O, and computing with hardly any of a CPU. */
static bool has_got_on(const struct task *task, int64_t elapsed_ns)
{
    enum thread_state state = task->position->position.state;
    return bytes_moved_by(task) >= TRANSFER_MIN || added_to(task, TASK_RESIDENT_BYTES) >= GROWTH_MIN ||
           (state == STATE_IO && added_to(task, TASK_CONTEXT_SWITCHES)) ||
           (state == STATE_COMPUTE && (int64_t)added_to(task, TASK_RUNQUEUE_NS) > elapsed_ns / 2);
}

static bool has_run(const struct task *task)
{
    return added_to(task, TASK_CONTEXT_SWITCHES) || added_to(task, TASK_SYSTEM_NS);
}

static bool stirs(const struct task *task, int64_t now_ns)
{
    const struct last_position *last = task->position;
    if (last->position.state == STATE_WAIT || last->progress.wait_ns || last->position.run_state == RUN_STOPPED)
        return false;
    int64_t interval_ns = (now_ns - last->progress.ran_ns) / (int64_t)MAX(added_to(task, TASK_CONTEXT_SWITCHES), 1);
    if (task->process->has_rank && last->cause == SLEEP_NAP && interval_ns < RANK_WAKE_INTERVAL_MIN_NS)
        return false;
    return (last->cause == SLEEP_NAP && task_sleeps_on(task)) ||
           (has_run(task) && (bytes_moved_by(task) || interval_ns <= WAKE_INTERVAL_MAX_NS));
}

/* What decides who leads the job on this node. */
struct cast {
    bool has_ranks, has_communicators;
    struct map locked; /* the pids of the processes with a thread that stays at a mutex */
};

static struct cast cast_of(const struct tasks *tasks)
{
    struct cast cast = {.locked.budget = tasks->budget};
    array_each (each, &tasks->all) {
        const struct task *task = *each;
        if (!task->position || task->has_ended)
            continue;
        cast.has_ranks |= task->process->has_rank;
        cast.has_communicators |= task->position->has_communicated;
        if (task->position->is_at_mutex && task_sleeps_on(task))
            map_put(&cast.locked, task->process->pid, 0);
    }
    return cast;
}

/* A launcher does not, nor a monitor beside a rank. A main thread that waits for its other threads leaves it to them.
 */
static bool leads(const struct tasks *tasks, const struct cast *cast, const struct task *task)
{
    const struct process *process = task->process;
    if (process->has_rank != cast->has_ranks || map_get(&cast->locked, process->pid) != MAP_ABSENT)
        return false;
    if (cast->has_communicators)
        return task->tid == process->pid && task->position->has_communicated;
    const struct task *first = tasks_find(tasks, process->pid);
    return first == task || !first || !first->position || first->position->cause == SLEEP_FUTEX;
}

static uint64_t return_address_of(const struct task *task)
{
    struct code_location caller = task->position->caller;
    uint64_t call_end = address_space_address_of(&task->process->space, caller.module, caller.offset);
    return call_end ? call_end + 1 : 0;
}

/* Where the kernel or the network moves a message, a thread is always sampled inside MPI. So breakpoints tell whether
 * it returns from a blocking call, or has the kernel copy while it polls. They are set only if nothing else shows
 * progress. */
static void watch_messages(struct hits *hits, const struct task *task, int64_t now_ns)
{
    struct tasks *tasks = hits->stats->tasks;
    struct last_position *last = task->position;
    struct thread_progress *own = &last->progress;
    bool has_returned = breakpoint_take_hit(&own->at_return), has_copied = breakpoint_take_hit(&own->at_copy);
    if (has_returned || has_copied)
        progress_note(hits, now_ns);
    if (now_ns - hits->progressed_ns <= STANDING_FROM_NS || task_is_service(task))
        return;
    bool stands = last->is_in_blocking_call && now_ns - last->position.since_ns > STANDING_FROM_NS &&
                  (own->wait_ns || has_run(task));
    if (stands && !own->at_return.address && rings_has_spare_descriptors(tasks->plan.rings))
        breakpoint_set(&own->at_return, task->tid, return_address_of(task));
    bool may_copy =
        last->has_communicated && (int64_t)added_to(task, TASK_SYSTEM_NS) > (now_ns - last->updated_ns) / 20;
    if (may_copy && !stands && !own->at_copy.address && rings_has_spare_descriptors(tasks->plan.rings))
        breakpoint_set(
            &own->at_copy, task->tid,
            address_space_find_in_libc(&task->process->space, tasks->modules, task->process->pid, "process_vm_readv"));
}

static void update_task(struct hits *hits, const struct cast *cast, const struct task *task, int64_t now_ns)
{
    struct thread_progress *own = &task->position->progress;
    int64_t elapsed_ns = now_ns - task->position->updated_ns;

    /* The first counters that are read of a thread may be from before it was watched. */
    bool is_telling = own->counters[TASK_CONTEXT_SWITCHES] && !task_is_service(task);
    if (is_telling && has_got_on(task, elapsed_ns))
        progress_note(hits, now_ns);
    else if (has_worked(task, elapsed_ns))
        progress_note(hits, own->worked_ns);
    else if (is_telling && stirs(task, now_ns) && leads(hits->stats->tasks, cast, task))
        hits->stirred_ns = now_ns;
    watch_messages(hits, task, now_ns);
    if (has_run(task))
        own->ran_ns = now_ns;
    memcpy(own->counters, task->totals.counters, sizeof own->counters);
    own->work_ns = own->wait_ns = 0;
}

/* One message can take longer than a hang does, on a slow network. A reading takes the kernel a millisecond, so there
 * are few. One that spans other progress may show only what led up to that. */
static void watch_traffic(struct hits *hits, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - hits->traffic_read_ns, quiet_ns = now_ns - hits->progressed_ns;
    if (MIN(elapsed_ns, quiet_ns) < TRAFFIC_INTERVAL_NS)
        return;
    tcp_traffic_read(&hits->traffic, TRANSFER_MIN * (uint64_t)(elapsed_ns / SECOND_NS));
    hits->traffic_read_ns = now_ns;
    array_each (process, &hits->stats->tasks->processes) {
        int64_t age_ns = quiet_ns >= elapsed_ns ? tcp_traffic_age_ns(&hits->traffic, (*process)->pid) : -1;
        if (age_ns >= 0)
            progress_note(hits, now_ns - age_ns);
        if (age_ns >= 0 && age_ns < SECOND_NS)
            return;
    }
}

void progress_update(struct hits *hits, int64_t now_ns)
{
    const struct tasks *tasks = hits->stats->tasks;
    if ((hits->updated_ns && now_ns - hits->updated_ns > SUSPENDED_FROM_NS) || hits->ended_count >= ENDED_TASKS_MIN)
        progress_note(hits, now_ns);
    hits->updated_ns = now_ns;
    hits->ended_count = 0;

    struct cast cast = cast_of(tasks);
    bool any_has_run = false;
    array_each (task, &tasks->all)
        if ((*task)->position && !(*task)->has_ended) {
            any_has_run |= has_run(*task);
            update_task(hits, &cast, *task, now_ns);
        }

    /* A program that has only ever stirred is idle when it stops, unless a peer or a lock holds it up. */
    if (hits->stirred_ns && (hits->progressed_ns || cast.has_communicators || cast.locked.count)) {
        progress_note(hits, hits->stirred_ns);
        hits->stirred_ns = 0;
    }
    map_free(&cast.locked);

    if (any_has_run || now_ns - hits->progressed_ns < HUNG_AFTER_NS) /* a sender may sleep for long */
        watch_traffic(hits, now_ns);

    /* One thread that stirs among many idle ones must be found before the job counts as hung. */
    int64_t quiet_ns = now_ns - hits->progressed_ns;
    hits->stats->is_thorough = hits->progressed_ns && quiet_ns > SECOND_NS / 2 && quiet_ns < HUNG_AFTER_NS;
}

void progress_retire(struct hits *hits, const struct task *task)
{
    hits->ended_count += task->born_ns > hits->updated_ns - SECOND_NS;
    if (task->position && has_worked(task, MAX(task->exited_ns - task->position->updated_ns, SECOND_NS)))
        progress_note(hits, task->position->progress.worked_ns);
}
