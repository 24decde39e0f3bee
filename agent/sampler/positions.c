#include "agent/sampler/positions.h"

#define WHOLE_STACK_LASTS_NS SECOND_NS

static struct last_position *position_of_task(const struct hits *hits, struct task *task)
{
    if (!task->position) {
        task->position = budget_alloc(hits->budget, sizeof *task->position);
        task->position->position = (struct thread_position){STATE_BLOCKED, RUN_ASLEEP, task->born_ns, NO_CALL};
        task->position->updated_ns = task->born_ns;
    }
    return task->position;
}

/* These return whether or not the peers have answered. */
static bool call_polls(const struct call *call)
{
    static const char *const prefixes[] = {
        "MPI_Test",     "MPI_I",        "MPI_Wtime",      "MPI_Request_get_status", "MPI_Parrived",
        "MPI_Win_test", "MPI_Win_lock", "MPI_Win_unlock", "MPI_Win_flush",          "MPI_Win_sync",
        "omp_test_",    "omp_get_",     "GOMP_taskyield", "__kmpc_omp_taskyield"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(call->name, prefixes[i]))
            return true;
    return false;
}

/* A thread that comes out of such a call has been answered by its peers. A stripped OpenMP runtime's barrier has no
 * name on the stack. */
static bool call_blocks(const struct call *call)
{
    return (call->category == CATEGORY_OPENMP || (call->category == CATEGORY_MPI && call->is_named)) &&
           !call_polls(call);
}

/* A cut stack that agrees with the last whole one, as far as it goes, does not show that the thread has moved. */
static bool is_part_of_last(const struct last_position *last, const struct hit *hit, uint32_t call,
                            const uint32_t *sites, size_t count)
{
    return !hit->is_complete && hit->time_ns - last->whole_ns < WHOLE_STACK_LASTS_NS && call == last->position.call &&
           count <= last->frames.count && memcmp(sites, last->frames.items, count * sizeof *sites) == 0;
}

/* As is a signal's handler. An OpenMP call is left out, since what it calls is the program's work. */
static bool is_above_mpi_call(const struct hits *hits, const struct last_position *last, const struct hit *hit)
{
    const struct code_location *frames = hits->frames.items + hit->first_frame;
    for (size_t i = 1; last->is_in_mpi && i < hit->depth; i++)
        if (frames[i].module == last->caller.module && frames[i].offset == last->caller.offset)
            return true;
    return false;
}

static void note(struct hits *hits, const struct hit *hit, const struct judged_stack *judged, uint32_t call,
                 enum thread_state state)
{
    struct batcher *batcher = hits->stats->batcher;
    struct last_position *last = position_of_task(hits, hit->task);
    const struct code_location *locations = hits->frames.items + hit->first_frame;
    size_t depth = hit->has_stack ? MIN(judged->stack.depth, hit->depth) : 1;
    size_t first = call == SITE_NONE ? 0 : MIN(judged->call.caller_index, depth);

    /* Outside a call the place is the running function and the calls that led there. */
    uint64_t key = call == SITE_NONE ? judged->sites[0] : text_hash(judged->call.name, 1);
    for (size_t i = MAX(first, 1); i < depth; i++)
        key = (key ^ ((uintptr_t)locations[i].module + locations[i].offset)) * 0x9e3779b97f4a7c15U;
    bool has_moved = key != last->key, has_current_ids = last->generation == batcher_generation(batcher);
    if (has_current_ids && last->key && is_part_of_last(last, hit, call, judged->sites + first, depth - first))
        return;
    last->whole_ns = hit->is_complete ? hit->time_ns : 0;
    if (has_moved && last->is_in_blocking_call && hit->is_complete && !task_is_service(hit->task) &&
        (call != SITE_NONE || !is_above_mpi_call(hits, last, hit)))
        progress_note(hits, hit->time_ns);
    if (!has_moved && has_current_ids)
        return;
    if (has_moved && call != SITE_NONE && !hit->is_complete && first == depth && last->is_in_blocking_call)
        return; /* a stack that is cut within the runtime does not show that it has left */

    last->position = (struct thread_position){state, hit->is_asleep ? RUN_ASLEEP : RUN_RUNNING,
                                              has_moved ? hit->time_ns : last->position.since_ns, call};
    last->frames.count = depth - first;
    array_reserve(hits->budget, &last->frames, depth - first);
    memcpy(last->frames.items, judged->sites + first, (depth - first) * sizeof *judged->sites);
    last->key = key;
    last->generation = batcher_generation(batcher);
    last->is_sent = last->has_read_status = false;
    last->is_in_blocking_call = call != SITE_NONE && hit->is_complete && call_blocks(&judged->call);
    last->is_in_mpi = call != SITE_NONE && judged->call.category == CATEGORY_MPI;
    last->caller = first < depth ? locations[first] : (struct code_location){0};
    if (has_moved)
        breakpoint_clear(&last->progress.at_return);
    last->is_at_mutex = call != SITE_NONE && call_takes_lock(judged->call.category, judged->call.name);
    last->has_communicated |= call != SITE_NONE && hit->task->process->has_rank &&
                              (judged->call.category == CATEGORY_MPI || judged->call.category == CATEGORY_GPU);
}

void position_note_sample(struct hits *hits, const struct hit *hit, const struct judged_stack *judged, uint32_t call)
{
    enum category category =
        call == SITE_NONE ? batcher_site_category(hits->stats->batcher, judged->sites[0]) : judged->call.category;
    enum thread_state state = state_asleep_in(category);
    note(hits, hit, judged, call, state == STATE_BLOCKED ? STATE_COMPUTE : state);
    progress_note_sample(hits, hit, category);
}

static void set_run_state(struct last_position *last, enum run_state run_state)
{
    if (last->position.run_state == RUN_STOPPED && run_state != RUN_STOPPED)
        last->position.since_ns = last->updated_ns;
    last->is_sent &= last->position.run_state == run_state;
    last->position.run_state = run_state;
}

/* It fell asleep after its last sample, and after the update before. */
static int64_t asleep_since_ns(const struct task *task)
{
    return MAX(task->active_ns, task->position->updated_ns);
}

static void note_sleep(struct hits *hits, struct task *task, const struct recent_stack *stack)
{
    struct hit hit = {task,
                      (uint32_t)hits->frames.count,
                      .time_ns = asleep_since_ns(task),
                      .has_stack = true,
                      .is_complete = stack->is_complete,
                      .is_asleep = true,
                      .cause = stack->cause,
                      .region = stack->region};
    hits_add_frames(hits, &hit, stack);
    hit.is_position = true;
    *array_push(hits->budget, &hits->queue) = hit;
}

void position_note_sleep(struct hits *hits, const struct hit *hit, const struct judged_stack *judged, uint32_t call)
{
    note(hits, hit, judged, call, call == SITE_NONE ? STATE_COMPUTE : state_asleep_in(judged->call.category));
    hit->task->position->cause = hit->cause;
    if (hit->task->position->position.run_state == RUN_RUNNING)
        set_run_state(hit->task->position, RUN_ASLEEP);
}

static void read_status(const struct hits *hits, const struct task *task, struct last_position *last)
{
    struct task_status status;
    if (!procfs_read_status(task->process->pid, task->tid, &status) || !status.is_asleep || status.has_ended)
        return;
    last->has_read_status = true;
    set_run_state(last, status.is_stopped ? RUN_STOPPED : status.is_uninterruptible ? RUN_UNINTERRUPTIBLE : RUN_ASLEEP);
    struct buffer channel = {.budget = hits->budget};
    bool has_channel = status.is_uninterruptible && procfs_read(task->process->pid, task->tid, "wchan", &channel) &&
                       !text_is(buffer_text(&channel), "0");
    text_write_valid(last->wait_channel, text_head(buffer_text(&channel), has_channel ? WAIT_CHANNEL_SIZE - 1 : 0));
    buffer_free(&channel);
}

static void send_position(struct hits *hits, struct task *task)
{
    struct last_position *last = task->position;
    struct batcher *batcher = hits->stats->batcher;
    if (last->is_sent || task_is_service(task) || (last->key && last->generation != batcher_generation(batcher)))
        return;
    struct thread_position position = last->position;
    position.frames = last->frames.items;
    position.depth = last->frames.count;
    position.wait_channel = text_of(position.run_state == RUN_UNINTERRUPTIBLE ? last->wait_channel : NULL);
    last->is_sent = batcher_set_position(batcher, proc_stats_announce(hits->stats, task), &position);
}

static bool is_seen_asleep(const struct task *task)
{
    return task->off_cpu.seen_ns > task->active_ns;
}

/* A thread that has not run for a whole update is asleep, also if its stack cannot be read. */
static void update(struct hits *hits, struct task *task)
{
    struct last_position *last = task->position;
    bool is_quiet = task->active_ns < last->updated_ns && task->totals.is_asleep;
    if (!is_quiet || task->totals.counters[TASK_CONTEXT_SWITCHES] != last->progress.counters[TASK_CONTEXT_SWITCHES])
        last->has_read_status = false;
    if (task->active_ns > MAX(last->updated_ns, task->off_cpu.seen_ns))
        set_run_state(last, RUN_RUNNING);
    if ((is_quiet || is_seen_asleep(task)) && !last->has_read_status)
        read_status(hits, task, last);
    bool is_unseen = is_quiet && !task->off_cpu.was_seen_asleep && last->position.run_state != RUN_STOPPED;
    if (is_unseen && last->key && last->position.state != STATE_WAIT) {
        last->position = (struct thread_position){STATE_BLOCKED, last->position.run_state, task->active_ns, NO_CALL};
        last->key = last->frames.count = 0;
        last->is_sent = false;
    }
    if (last->key || is_quiet)
        send_position(hits, task);
}

void hits_update_positions(struct hits *hits)
{
    const struct tasks *tasks = hits->stats->tasks;
    uint64_t generation = batcher_generation(hits->stats->batcher);
    array_each (each, &tasks->all) {
        struct task *task = *each;
        if (task->has_ended || !task->is_announced || task_is_service(task))
            continue;
        struct last_position *last = position_of_task(hits, task);
        const struct stack_choice *sleep =
            is_seen_asleep(task) ? recent_stacks_find(&hits->recent, task->tid, USE_LAST_SLEEP) : NULL;
        if (sleep && (last->seen_ns != task->off_cpu.seen_ns || last->generation != generation))
            note_sleep(hits, task, &sleep->stacks[0]);
        last->seen_ns = task->off_cpu.seen_ns;
    }
    hits_record(hits);
    array_each (task, &tasks->all)
        if ((*task)->position && !(*task)->has_ended)
            update(hits, *task);
    int64_t now_ns = clock_monotonic_ns();
    progress_update(hits, now_ns);
    array_each (task, &tasks->all)
        if ((*task)->position && !(*task)->has_ended)
            (*task)->position->updated_ns = now_ns;
}

/* The last position of a thread that came and went between two updates is of no interest, unless it is a target's. */
void position_retire(struct hits *hits, struct task *task)
{
    struct last_position *last = task->position;
    progress_retire(hits, task);
    if (!last)
        return;
    if (last->key && (last->updated_ns > task->born_ns || task->process->pid == task->process->target->pid))
        send_position(hits, task);
    breakpoint_clear(&last->progress.at_return);
    breakpoint_clear(&last->progress.at_copy);
    array_free(hits->budget, &last->frames);
    budget_free(hits->budget, last);
    task->position = NULL;
}
