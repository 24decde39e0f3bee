/* From the evaluation loops in a sample to its Python frames. */
#include "agent/python/native_call.h"
#include "agent/python/state.h"
#include "base/clock.h"

#define PROMPT_NS (MILLISECOND_NS * 3 / 10)
#define WAKE_DELAY_NS (MILLISECOND_NS / 20) /* after a sample is due, until it is in the ring */
#define WAKING_NS SECOND_NS                 /* after the last sample */
#define SEARCH_INTERVAL_NS (SECOND_NS / 20)
/* Waking the agent costs more than a walk. While walks find nothing new, it is woken for one sample in so many. */
enum { SAMPLES_PER_LAZY_WAKE = 8, NEED_PER_NEWS = 8, NEED_MAX = 64 };
/* A further walk on the same wake is cheap, and finds the callers of functions that run rarely. */
enum { WALKS_PER_CUT = 8, OWED_WALKS_MAX = 256, EXTRA_WALKS_MAX = 6 };
enum { WAITING_LOOPS_MAX = 1024, FRUITLESS_SAMPLES_MAX = 500 };

struct python *python_create(struct tasks *tasks, struct batcher *batcher)
{
    struct budget *budget = tasks->budget;
    struct python *python = budget_alloc(budget, sizeof *python);
    *python = (struct python){budget,
                              {.parent = budget},
                              tasks,
                              batcher,
                              .builds.all.indices.budget = budget,
                              .functions.all.indices.budget = &python->budget,
                              .process_indices.budget = budget};
    return python;
}

void python_destroy(struct python *python)
{
    if (!python)
        return;
    python_tidy_processes(python, true);
    builds_free(&python->builds);
    array_free(python->parent, &python->processes);
    array_free(python->parent, &python->samples);
    array_free(python->parent, &python->loops);
    array_free(python->parent, &python->tops);
    array_free(python->parent, &python->frames);
    budget_free(python->parent, python);
}

/* The index of the stack's first evaluation loop, or its depth. */
static size_t find_loop(struct python *python, const struct unwound_stack *stack, struct build **build)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const struct code_location *frame = &stack->frames[i];
        if (i == 0 || frame->module != frame[-1].module)
            *build = builds_find(&python->builds, frame->module);
        if (*build && interpreter_is_in_loop(&(*build)->interpreter, frame->offset))
            return i;
    }
    return stack->depth;
}

static bool inlines_calls(const struct python_sample *sample)
{
    return sample->process->build->interpreter.layout.minor >= PYTHON_INLINES_CALLS;
}

static uint32_t capture(struct python *python, const struct task *task, const struct event *event,
                        const struct unwinder *unwinder, const struct unwound_stack *stack, bool is_asleep)
{
    struct build *build = NULL;
    size_t first = find_loop(python, stack, &build);
    if (first == stack->depth)
        return 0;
    struct code_location loop = stack->frames[first];
    if (build->problem) {
        build_explain(build, loop.module, build->problem);
        return 0;
    }
    uint64_t bias = unwinder_frame_address(unwinder, first) - loop.offset - build->interpreter.code_shift;
    struct python_process *process = python_process_of(python, task->process, build, loop.module, bias, event->time_ns);
    if (!process)
        return 0;
    struct python_thread *thread = python_thread_of(process, task->tid);
    struct python_sample sample = {process,
                                   thread,
                                   task->tid,
                                   thread->sample_count++,
                                   event->time_ns,
                                   stack->is_complete,
                                   (uint32_t)python->loops.count};
    sample.is_asleep = is_asleep;
    if (!is_asleep && inlines_calls(&sample)) /* no other sample takes its callers from later walks */
        native_call_capture(&sample, unwinder, event, stack, first);
    for (size_t i = first; i < stack->depth; i++)
        if (stack->frames[i].module == loop.module &&
            interpreter_is_in_loop(&build->interpreter, stack->frames[i].offset)) {
            unwinder_frame_values(unwinder, &event->stack, stack, i, array_push(python->parent, &python->loops));
            sample.loop_count++;
        }
    *array_push(python->parent, &python->samples) = sample;
    if (!is_asleep)
        python->sampled_ns = event->time_ns;
    return thread->last_sample = (uint32_t)python->samples.count;
}

uint32_t python_capture(struct python *python, const struct task *task, const struct event *event,
                        const struct unwinder *unwinder, const struct unwound_stack *stack)
{
    return capture(python, task, event, unwinder, stack, false);
}

static void read_tops(struct python *python, struct python_sample *sample, int64_t now_ns)
{
    memory_refresh(&sample->process->codes.memory, now_ns);
    sample->first_top = (uint32_t)python->tops.count;
    sample->has_tops = true;
    for (size_t i = 0; i < sample->loop_count; i++) {
        struct python_frame top = places_read(&sample->process->build->places, &sample->process->codes,
                                              &python->loops.items[sample->first_loop + i], i == 0, now_ns);
        *array_push(python->parent, &python->tops) = top;
    }
}

static struct tops tops_of(const struct python *python, const struct python_sample *sample)
{
    const struct python_frame *frames = sample->has_tops ? &python->tops.items[sample->first_top] : NULL;
    return (struct tops){frames && frames->code ? frames : NULL,
                         sample->loop_count,
                         sample->is_native_complete,
                         sample->tid,
                         sample->number_in_thread,
                         sample->native,
                         sample->entry.hash};
}

static bool find_state(struct python_sample *sample, const struct frame_values *loop, int64_t now_ns)
{
    struct python_thread *thread = sample->thread;
    if (walk_is_own_state(loop, thread->state))
        return true;
    if (now_ns < thread->search_due_ns)
        return false;
    uint64_t state = walk_find_state(&sample->process->codes, loop);
    thread->state = state ? state : thread->state;
    thread->search_due_ns = state ? 0 : now_ns + SEARCH_INTERVAL_NS;
    return state != 0;
}

/* Under churn, a sample's frames are believed as far as its walk has seen the same objects. */
static void mark_seen(struct python_frame *frames, size_t count, const struct python_walk *walk)
{
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < walk->depth && !frames[i].was_seen; at++)
            frames[i].was_seen = walk->frames[at].was_seen && walk->frames[at].code == frames[i].code;
}

static void keep_frames(struct python *python, struct python_sample *sample, const struct python_frame *frames)
{
    sample->first_frame = (uint32_t)python->frames.count;
    python->frames.count += sample->depth;
    memcpy(array_reserve(python->parent, &python->frames, python->frames.count) + sample->first_frame, frames,
           sample->depth * sizeof *frames);
}

uint32_t python_capture_asleep(struct python *python, const struct task *task, const struct event *event,
                               const struct unwinder *unwinder, const struct unwound_stack *stack)
{
    uint32_t number = capture(python, task, event, unwinder, stack, true);
    if (!number)
        return 0;
    struct python_sample *sample = &python->samples.items[number - 1];
    struct codes *codes = &sample->process->codes;
    struct python_walk walk;
    memory_refresh(&codes->memory, event->time_ns);
    /* Without its registers, a loop may not have the thread's state at hand. */
    find_state(sample, &python->loops.items[sample->first_loop], event->time_ns);
    if (!sample->thread->state || !walk_thread(codes, sample->thread->state, &walk))
        return 0;
    for (struct python_frame *frame = walk.frames; frame < walk.frames + walk.depth; frame++) {
        codes_confirm(codes, frame->code, event->time_ns);
        if (frame->code->state != CODE_LIVE)
            return 0;
    }
    sample->depth = (uint32_t)walk.depth;
    sample->is_cut = walk.is_cut;
    keep_frames(python, sample, walk.frames);
    return number;
}

static void find_frames(struct python *python, struct python_sample *sample)
{
    struct tops tops = tops_of(python, sample);
    struct python_walk stack;
    const struct python_frame *frames = &python->tops.items[sample->first_top];
    sample->depth = inlines_calls(sample) ? 1 : sample->loop_count;
    sample->is_cut = inlines_calls(sample);
    if (inlines_calls(sample) && tops.frames) {
        struct python_process *process = sample->process;
        if (!callers_find(&process->callers, &tops, sample->own, sample->own_link, &stack) && stack.is_cut)
            sample->thread->lacks_prompt_walk = true;
        else if (stack.is_cut && stack.depth < WALK_DEPTH_MAX)
            process->owed_walks = MIN(process->owed_walks + WALKS_PER_CUT, OWED_WALKS_MAX);
        sample->rivalry = callers_rivalry(&process->callers, &tops);
        frames = stack.frames;
        sample->depth = (uint32_t)stack.depth;
        sample->is_cut = stack.is_cut;
    }
    keep_frames(python, sample, frames);
}

static void make_owed_walks(struct python_process *process, const struct python_thread *thread)
{
    struct python_walk walk;
    for (size_t count = 0; count < EXTRA_WALKS_MAX && process->owed_walks; count++, process->owed_walks--)
        if (walk_thread(&process->codes, thread->state, &walk))
            callers_add_chain(&process->callers, &walk);
}

static void walk_after(struct python *python, struct python_sample *sample)
{
    struct python_process *process = sample->process;
    struct build *build = process->build;
    const struct frame_values *loop = &python->loops.items[sample->first_loop];
    int64_t now_ns = clock_monotonic_ns();
    struct python_walk walk;
    memory_refresh(&process->codes.memory, now_ns);
    bool was_in_call = process->callers.change_count && native_call_is_current(sample);
    if (!find_state(sample, loop, now_ns) || !walk_thread(&process->codes, sample->thread->state, &walk))
        return;
    bool is_prompt = walk.time_ns - sample->time_ns < PROMPT_NS;
    enum walk_timing timing = is_prompt ? WALK_PROMPT : WALK_LATE;
    timing = was_in_call ? native_call_time_walk(sample, &walk, timing) : timing;
    places_vote(&build->places, &process->codes, loop, &sample->thread->previous, &walk, is_prompt);
    if (sample->loop_count > 1)
        places_vote_outer(&build->places, &process->codes, loop + 1, &walk);
    if (places_are_settled(&build->places))
        read_tops(python, sample, walk.time_ns);
    struct tops tops = tops_of(python, sample);
    if (inlines_calls(sample))
        sample->own_link = callers_add_walk(&process->callers, &walk, &tops, timing, &sample->own);
    make_owed_walks(process, sample->thread);
    if (!sample->has_tops)
        return;
    find_frames(python, sample);
    if (codes_have_churn(&process->codes, now_ns))
        mark_seen(&python->frames.items[sample->first_frame], sample->depth, &walk);
}

/* Unless `must`, samples wait while their build's places may yet change. */
static void resolve(struct python *python, bool must)
{
    int64_t now_ns = clock_monotonic_ns();
    for (; python->resolved_count < python->samples.count; python->resolved_count++) {
        struct python_sample *sample = &python->samples.items[python->resolved_count];
        const struct places *places = &sample->process->build->places;
        if (sample->is_asleep)
            continue;
        if (!must && !places_are_settled(places))
            return;
        if (sample->has_tops || !places_are_known(places))
            continue;
        read_tops(python, sample, now_ns);
        find_frames(python, sample);
    }
    python->loops.count = 0;
}

static void follow(struct python *python, bool must_resolve)
{
    for (; python->followed_count < python->samples.count; python->followed_count++) {
        struct python_sample *sample = &python->samples.items[python->followed_count];
        const struct python_process *process = sample->process;
        if (sample->is_asleep)
            continue;
        uint64_t news = process->callers.change_count + process->codes.read_count;
        python->need -= python->need > 0;
        bool is_last = sample->thread->last_sample == python->followed_count + 1;
        if (is_last)
            walk_after(python, sample);
        bool is_lacking = is_last && sample->thread->lacks_prompt_walk;
        if (is_lacking) {
            sample->thread->lacks_prompt_walk = false;
            python->sampled_ns = sample->time_ns;
        }
        if (is_lacking || news != process->callers.change_count + process->codes.read_count ||
            !places_are_settled(&process->build->places))
            python->need = MIN(python->need + NEED_PER_NEWS, NEED_MAX);
    }
    resolve(python, must_resolve || python->loops.count > WAITING_LOOPS_MAX);
}

bool python_follow(struct python *python)
{
    follow(python, false);
    int64_t period_ns = (int64_t)python->tasks->plan.period_ns, since_ns = clock_monotonic_ns() - python->sampled_ns;
    if (!python->sampled_ns || since_ns >= WAKING_NS)
        return false;
    /* Each wake that finds no sample doubles the wait. */
    int64_t periods = 2 * (since_ns / period_ns) + (python->need ? 1 : SAMPLES_PER_LAZY_WAKE);
    rings_wake_at(python->tasks->plan.rings, python->sampled_ns + periods * period_ns + WAKE_DELAY_NS);
    return true;
}

/* A sample whose function is not known stays native for as long as its build has shown nothing. */
static void note_fruitless(struct budget *budget, struct build *build)
{
    if (++build->fruitless_count == FRUITLESS_SAMPLES_MAX && !places_are_known(&build->places))
        build->problem = text_copy(budget, TEXT("its frames are not laid out as those of its version"));
}

static void copy_frames(const struct python *python, const struct python_sample *sample, struct python_walk *stack)
{
    stack->depth = MIN(sample->depth, WALK_DEPTH_MAX);
    stack->is_cut = sample->is_cut || stack->depth < sample->depth;
    memcpy(stack->frames, &python->frames.items[sample->first_frame], stack->depth * sizeof *stack->frames);
}

bool python_confirmed_frames(struct python *python, struct python_sample *sample, struct python_walk *stack)
{
    if (sample->is_asleep) {
        copy_frames(python, sample, stack);
        return true;
    }
    if (python->resolved_count < python->samples.count)
        follow(python, true);
    if (!sample->has_tops) {
        if (!sample->process->codes.memory.gone_ns)
            note_fruitless(python->parent, sample->process->build);
        return false;
    }
    struct codes *codes = &sample->process->codes;
    /* A later walk may have found its callers, or a rival to them. */
    struct tops tops = tops_of(python, sample);
    bool has_new_rival = tops.frames && callers_rivalry(&sample->process->callers, &tops) > sample->rivalry;
    if ((sample->is_cut || has_new_rival) && !codes_have_churn(codes, sample->time_ns))
        find_frames(python, sample);
    copy_frames(python, sample, stack);
    memory_refresh(&codes->memory, sample->time_ns);
    for (struct python_frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        if (!frame->code || frame->was_seen)
            continue;
        codes_confirm(codes, frame->code, sample->time_ns);
        if (!codes_was_there(codes, frame->code, sample->time_ns))
            frame->code = NULL;
    }
    return true;
}

void python_forget_samples(struct python *python)
{
    python->samples.count = python->loops.count = python->tops.count = python->frames.count = 0;
    python->followed_count = python->resolved_count = 0;
    python_tidy_processes(python, false);
}
