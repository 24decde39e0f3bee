#include <errno.h>

#include "agent/inspect/hot_loops.h"
#include "agent/sampler/positions.h"
#include "agent/shm/shm_reader.h"
#include "agent/stacks/stack_pages.h"
#include "base/clock.h"

enum { QUEUED_FRAMES_MAX = 8192 };

/* Where a thread is not seen again, its stacks of sleep and of I/O stand for so many more updates. */
enum { STALE_USE_COUNT = 4 };

static void record_loop(void *context, uint32_t loop, struct loop_sample sample)
{
    const struct proc_stats *stats = context;
    struct counter_sample counter = {sample.group, sample.core_kind, {sample.amount}};
    if (sample.group == CLOCK_GROUP)
        batcher_add_thread(stats->batcher, &(struct thread_record){sample.thread, loop, .weight = sample.amount});
    else
        counters_record(&stats->tasks->counters, &counter, (struct thread_record){sample.thread, loop}, stats->batcher);
}

struct hits *hits_create(struct proc_stats *stats, bool finds_loops)
{
    struct hits *hits = budget_alloc(stats->tasks->budget, sizeof *hits);
    struct map empty = {stats->tasks->budget};
    *hits = (struct hits){stats->tasks->budget, stats, .recent.choices.indices = empty, .traffic = {empty, empty}};
    hits->traffic_read_ns = clock_monotonic_ns();
    if (HAVE_LOOPS && finds_loops)
        hits->loops = hot_loops_create(hits->budget, stats->batcher, record_loop, stats,
                                       rings_descriptor(stats->tasks->plan.rings));
    return hits;
}

void hits_destroy(struct hits *hits, int64_t timeout_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    call_sites_destroy(hits->calls, timeout_ns);
    hot_loops_destroy(hits->loops, MAX(deadline_ns - clock_monotonic_ns(), 0));
    if (HAVE_STACKS) {
        unwinder_destroy(hits->unwinder);
        python_destroy(hits->python);
    }
    stack_rule_destroy(hits->rule);
    recent_stacks_free(&hits->recent);
    tcp_traffic_forget(&hits->traffic);
    array_free(hits->budget, &hits->queue);
    array_free(hits->budget, &hits->frames);
    budget_free(hits->budget, hits);
}

static void add_frame(struct hits *hits, struct hit *hit, struct code_location location)
{
    *array_push(hits->budget, &hits->frames) = location;
    hit->depth++;
    if (location.module)
        module_hold(location.module);
}

void hits_add_frames(struct hits *hits, struct hit *hit, const struct recent_stack *stack)
{
    for (size_t at = 0; at < stack->depth; at++)
        add_frame(hits, hit, stack->frames[at]);
}

void hits_prepare_for_stacks(struct hits *hits)
{
    const struct tasks *tasks = hits->stats->tasks;
    if (!HAVE_STACKS || hits->unwinder)
        return;
    hits->unwinder = unwinder_create(hits->budget, tasks->modules, machine_native());
    hits->rule = stack_rule_create(hits->budget, hits->stats->batcher);
    hits->calls = call_sites_create(hits->budget, hits->stats->batcher, rings_descriptor(tasks->plan.rings));
    hits->python = python_create(hits->stats->tasks, hits->stats->batcher);
}

static void add_callers(struct hits *hits, struct hit *hit, const struct event *event)
{
    struct process *process = hit->task->process;
    hits_prepare_for_stacks(hits);
    struct unwound_stack stack;
    unwinder_run(hits->unwinder, process->pid, &process->space, &event->stack, &stack);
    hit->python_sample = python_capture(hits->python, hit->task, event, hits->unwinder, &stack);
    for (size_t i = 1; i < stack.depth; i++)
        add_frame(hits, hit, stack.frames[i]);
    if (!stack.is_complete && stack.missed.to && !process->is_memory_refused)
        process->is_memory_refused = stack_pages_map(hit->task->tid, stack.missed) == -EPERM;
    hit->has_stack = true;
    hit->is_complete = stack.is_complete;
}

void hits_add(struct hits *hits, struct task *task, const struct event *event)
{
    struct tasks *tasks = hits->stats->tasks;
    struct hit hit = {task, (uint32_t)hits->frames.count, .time_ns = event->time_ns, .cpu = event->cpu,
                      .is_counter = event->kind == EVENT_COUNTS};
    if (hit.is_counter && (hit.span = thread_counters_weigh(task->counters, event, &hit.counter)) == SPAN_FOREIGN)
        return;
    const struct mapping *mapping = tasks_find_mapping(tasks, task->process, event);
    add_frame(hits, &hit,
              mapping ? (struct code_location){mapping->module, event->address - mapping->start + mapping->offset}
                      : (struct code_location){0});
    if (HAVE_STACKS && !hit.is_counter && event->stack.ring && tasks_may_read(tasks, task->process, event->time_ns))
        add_callers(hits, &hit, event);
    *array_push(hits->budget, &hits->queue) = hit;
    if (hits->frames.count + STACK_DEPTH_MAX > QUEUED_FRAMES_MAX)
        hits_record(hits);
}

/* Counts that cannot be put down to one site are the thread's alone. `loops` is NULL if no loop is to get them. */
static void record_counts(const struct hits *hits, const struct hit *hit, struct thread_record record,
                          struct hot_loops *loops)
{
    const struct counters *counters = &hits->stats->tasks->counters;
    struct batcher *batcher = hits->stats->batcher;
    struct code_location leaf = hits->frames.items[hit->first_frame];
    bool is_clock = hit->counter.group == CLOCK_GROUP, has_site = hit->span == SPAN_ONE_PERIOD;
    struct counted_location previous = hit->task->counted_at;
    if (is_clock) {
        /* The counts are those since the sample before, so they are one site's only if both samples fell in it. */
        struct counted_location here = {true, hit->counter.core_kind, record.site, batcher_generation(batcher),
                                        leaf.offset};
        hit->task->counted_at = here;
        has_site &= previous.is_known && previous.site == here.site && previous.generation == here.generation &&
                    previous.core_kind == here.core_kind;
        has_site &= counters->groups[CLOCK_GROUP].count > 1;
    }
    record.site = has_site ? record.site : SITE_NONE;
    counters_record(counters, &hit->counter, record, batcher);
    if (!has_site || !loops)
        return;
    if (!is_clock)
        hot_loops_add(loops, leaf.module, leaf.offset,
                      (struct loop_sample){hit->counter.amounts[0], record.thread, hit->counter.group,
                                           (uint8_t)hit->counter.core_kind});
    else if ((record.site = hot_loops_find_common(loops, leaf.module, previous.offset, leaf.offset)) != SITE_NONE)
        counters_record(counters, &hit->counter, record, batcher);
}

void hits_judge(const struct hits *hits, const struct hit *hit, struct judged_stack *judged)
{
    const struct code_location *locations = hits->frames.items + hit->first_frame;
    struct stack_frame frames[STACK_DEPTH_MAX];
    for (size_t i = 0; HAVE_STACKS && i < hit->depth; i++)
        frames[i] = python_stack_frame(hits->python, locations[i]);
    stack_rule_apply(hits->rule, HAVE_STACKS ? frames : NULL, hit->depth, hit->is_complete, judged);
    struct task *task = hit->task;
    bool is_main = task->tid == task->process->pid;
    task->is_service |= judged->is_service || (judged->is_runtimes && !is_main); /* that runs the constructors */
    task->is_thread_rank |= judged->has_call && judged->call.is_named && judged->call.category == CATEGORY_MPI &&
                            !task->process->has_rank && !task->process->is_rank_stale;
    task->process->is_service |= judged->is_service && is_main;
    if (judged->is_spawned) {
        task->process->program = task->process->parent_program;
        task->process->is_forked = true;
    }
}

uint32_t hits_record_call(struct hits *hits, const struct hit *hit, const struct judged_stack *judged,
                          const struct thread_record *record)
{
    const struct code_location *frames = hits->frames.items + hit->first_frame;
    uint32_t site = SITE_NONE;
    if (!HAVE_STACKS || python_record_call(hits->python, frames, hit->depth, judged, record, &site))
        return site;
    size_t index = judged->call.caller_index;
    struct code_location caller = index < hit->depth ? frames[index] : (struct code_location){0};
    return call_sites_add(hits->calls, &judged->call, caller.module, caller.offset, record->thread, record->weight);
}

static bool enters_file_system(struct text symbol)
{
    return text_ends_with(symbol, "read") || text_ends_with(symbol, "write") || text_ends_with(symbol, "read64") ||
           text_ends_with(symbol, "write64") || text_ends_with(symbol, "sync");
}

/* Sets `judged->sites[0]` also for a hit without a stack. Returns whether the leaf's own code has got the time. */
static bool find_sites(struct hits *hits, const struct hit *hit, uint64_t weight, struct judged_stack *judged)
{
    struct batcher *batcher = hits->stats->batcher;
    struct code_location *frames = hits->frames.items + hit->first_frame;
    struct code_kind kind = module_kind(frames->module, frames->offset);
    judged->has_call = false;
    if (HAVE_STACKS && hit->has_stack)
        hits_judge(hits, hit, judged);
    if (hit->shared_ns && !kind.polling_call && !judged->has_call) { /* I/O that no library of ours knows */
        judged->sites[0] = proc_stats_io_site(hits->stats);
        return false;
    }
    if (judged->has_call)
        kind.category = judged->call.category;
    proc_stats_note_polling(hit->task, kind, hit->shared_ns ? 0 : weight);
    if (kind.polling_call && hit->has_stack && !hit->shared_ns)
        recent_stacks_offer(&hits->recent, hit->task->tid, USE_POLLING,
                            (struct recent_stack){frames, hit->depth, hit->is_complete});
    if (judged->has_call && kind.category == CATEGORY_IO && !hit->shared_ns &&
        enters_file_system(module_frame(frames->module, frames->offset).symbol))
        recent_stacks_offer(&hits->recent, hit->task->tid, USE_IO,
                            (struct recent_stack){frames, hit->depth, hit->is_complete});
    if (kind.polling_call && !judged->has_call)
        judged->sites[0] = proc_stats_polling_site(hits->stats, hit->task);
    else if (!hit->has_stack)
        judged->sites[0] = module_site(frames->module, frames->offset, batcher);
    if (kind.polling_call && hit->has_stack && !judged->has_call) { /* the program itself polls */
        judged->call.name = text_of(kind.polling_call);
        judged->call.category = batcher_site_category(batcher, judged->sites[0]);
        judged->has_call = category_is_waiting(judged->call.category);
    }
    if (hit->shared_ns)
        return false;

    uint32_t waiting_site;
    bool is_moved =
        shm_segment_waiting_site(hit->task->process->target->segment, hit->task->tid, hit->time_ns, &waiting_site) &&
        !category_is_waiting(batcher_site_category(batcher, judged->sites[0]));
    if (is_moved) {
        judged->sites[0] = waiting_site;
        judged->has_call = false;
    }
    return !is_moved && !judged->has_call;
}

static void record_hit(struct hits *hits, const struct hit *hit)
{
    const struct code_location *frames = hits->frames.items + hit->first_frame;
    struct thread_record record = {.has_cpu = !hit->is_counter && !hit->shared_ns, .cpu = hit->cpu};
    record.weight = record.has_cpu ? hits->stats->tasks->plan.period_ns : hit->shared_ns;
    record.thread = proc_stats_announce(hits->stats, hit->task);
    struct judged_stack judged;
    struct hot_loops *loops = find_sites(hits, hit, record.weight, &judged) ? hits->loops : NULL;
    record.site = judged.sites[0];
    bool is_python = HAVE_STACKS && hits->python && python_owns(hits->python, *frames);
    if (hit->is_counter) {
        record.site = is_python ? SITE_NONE : record.site; /* without a stack, the Python function is not known */
        record_counts(hits, hit, record, is_python ? NULL : loops);
        return;
    }
    record.stack = hit->has_stack ? &judged.stack : NULL;
    batcher_add_thread(hits->stats->batcher, &record);
    hit->task->sampled_ns += record.weight - hit->shared_ns;
    hit->task->unread_ns += record.weight - hit->shared_ns;
    hit->task->process->target->counted_ns += record.weight;
    uint32_t call = judged.has_call ? hits_record_call(hits, hit, &judged, &record) : SITE_NONE;
    if (!hit->shared_ns)
        position_note_sample(hits, hit, &judged, call);
    if (HAVE_STACKS && loops && is_python)
        python_record_line(hits->python, *frames, &record);
    else if (loops)
        hot_loops_add(loops, frames->module, frames->offset,
                      (struct loop_sample){record.weight, record.thread, CLOCK_GROUP});
}

/* Gives the hit new frames, among which are Python's. */
static void mix_in_python(struct hits *hits, struct hit *hit)
{
    struct unwound_stack stack;
    stack.depth = hit->depth;
    stack.is_complete = hit->is_complete;
    memcpy(stack.frames, hits->frames.items + hit->first_frame, hit->depth * sizeof *stack.frames);
    python_mix(hits->python, hit->python_sample, &stack);
    hit->first_frame = (uint32_t)hits->frames.count;
    hit->depth = (uint32_t)stack.depth;
    hit->is_complete = stack.is_complete;
    for (size_t i = 0; i < stack.depth; i++)
        *array_push(hits->budget, &hits->frames) = stack.frames[i];
}

bool hits_follow(struct hits *hits)
{
    return HAVE_STACKS && hits->python && python_follow(hits->python);
}

static void resolve_frames(const struct hits *hits)
{
    struct modules *modules = hits->stats->tasks->modules;
    array_each (hit, &hits->queue) {
        const struct code_location *frames = hits->frames.items + hit->first_frame;
        for (const struct code_location *frame = frames; frame < frames + hit->depth; frame++)
            if (frame->module && !python_is_frame(*frame))
                module_want(modules, frame->module, hit->task->process->pid, frame->offset);
    }
    modules_resolve(modules);
}

void hits_record(struct hits *hits)
{
    resolve_frames(hits);
    size_t held_count = hits->frames.count;
    array_each (hit, &hits->queue) {
        if (HAVE_STACKS && hit->python_sample)
            mix_in_python(hits, hit);
        if (hit->is_asleep)
            hits_record_sleep(hits, hit);
        else
            record_hit(hits, hit);
        hits->frames.count = held_count;
    }
    if (HAVE_STACKS && hits->python)
        python_forget_samples(hits->python);
    array_each (frame, &hits->frames)
        if (frame->module)
            module_release(frame->module);
    hits->queue.count = hits->frames.count = 0;
    if (hits->loops)
        hot_loops_advance(hits->loops);
    if (hits->calls)
        call_sites_advance(hits->calls);
}

bool hits_share_out(struct hits *hits, struct task *task, enum stack_use use, uint64_t weight)
{
    struct stack_choice *choice = recent_stacks_find(&hits->recent, task->tid, use);
    if (!choice || (choice->use_count++ > STALE_USE_COUNT && use != USE_POLLING))
        return false;
    uint64_t period_ns = hits->stats->tasks->plan.period_ns, periods = weight / period_ns;
    for (size_t i = 0; i < choice->count; i++) {
        const struct recent_stack *stack = &choice->stacks[i];
        uint64_t share = periods * (i + 1) / choice->count - periods * i / choice->count;
        if (share == 0)
            continue;
        struct hit hit = {task,
                          (uint32_t)hits->frames.count,
                          .shared_ns = share * period_ns,
                          .has_stack = true,
                          .is_complete = stack->is_complete,
                          .is_asleep = use == USE_ASLEEP,
                          .cause = stack->cause,
                          .region = stack->region};
        hits_add_frames(hits, &hit, stack);
        *array_push(hits->budget, &hits->queue) = hit;
    }
    if (hits->frames.count + STACK_DEPTH_MAX > QUEUED_FRAMES_MAX)
        hits_record(hits);
    return true;
}

bool hits_add_kernel_time(struct hits *hits, struct task *task, enum stack_use use, uint64_t weight)
{
    bool has_stacks = hits_share_out(hits, task, use, weight);
    if (has_stacks)
        hits_record(hits);
    return has_stacks;
}

void hits_forget_task(struct hits *hits, struct task *task)
{
    position_retire(hits, task);
    recent_stacks_forget(&hits->recent, task->tid);
}
