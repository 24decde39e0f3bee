/* One stack of Python and native frames, and the records that follow from it.
 *
 *   dgemm_ <- cblas_matrixproduct <- PyNumber_MatrixMultiply <- (loop) <- PyEval_EvalCode <- main <- _start
 *   dgemm_ <- cblas_matrixproduct <- fit.py:12 <- multiply <- fit <- <module> <- _start
 */
#include "agent/python/state.h"

#define GIL_WAIT_NAME "(GIL wait)"
#define UNKNOWN_FUNCTION_NAME "(unknown Python function)"

enum { LINE_BITS = 24, LINE_MASK = (1 << LINE_BITS) - 1 };

struct mixer {
    struct python_functions *functions;
    struct module *interpreter;
    struct unwound_stack mixed;
    const struct python_frame *next, *end;
};

static const struct python_function *unknown_function(struct python_functions *functions)
{
    return python_stand_in(functions, TEXT(UNKNOWN_FUNCTION_NAME), CATEGORY_APP);
}

/* NULL for native code. */
static const struct python_function *function_at(struct python *python, struct code_location location)
{
    if (!python_is_frame(location))
        return NULL;
    const struct python_function *function =
        python_function_by_id(&python->functions, (uint32_t)(location.offset >> LINE_BITS));
    return function ? function : unknown_function(&python->functions);
}

static void add(struct mixer *mixer, struct code_location location)
{
    if (mixer->mixed.depth < STACK_DEPTH_MAX)
        mixer->mixed.frames[mixer->mixed.depth++] = location;
    else
        mixer->mixed.is_complete = false;
}

static void add_function(struct mixer *mixer, const struct python_function *function, uint32_t line)
{
    uint64_t offset = PYTHON_MARK | (uint64_t)function->id << LINE_BITS | (line <= LINE_MASK ? line : 0);
    add(mixer, (struct code_location){mixer->interpreter, offset});
}

/* Adds the frames of one evaluation loop. Only the innermost frame's line and the first of the user's are needed. */
static void add_loop(struct mixer *mixer, const struct python_frame *first, bool *has_own_line)
{
    for (bool is_last = false; !is_last && mixer->next < mixer->end; mixer->next++) {
        const struct python_frame *frame = mixer->next;
        const struct python_function *function =
            frame->code ? frame->code->function : unknown_function(mixer->functions);
        bool is_first_own = !*has_own_line && !function->is_library;
        uint32_t line =
            frame->code && (frame == first || is_first_own) ? python_function_line(function, frame->offset) : 0;
        *has_own_line |= is_first_own;
        if (frame == first && line && mixer->mixed.depth)
            add_function(mixer, python_line_of(mixer->functions, function, line), line);
        add_function(mixer, function, line);
        is_last = frame->is_entry;
    }
}

/* A stripped interpreter has no name for take_gil. But its other locks are semaphores. */
static bool handles_gil(const struct code_location *frames, size_t index)
{
    struct text symbol = module_frame(frames[index].module, frames[index].offset).symbol;
    if (text_starts_with(symbol, "take_gil") || text_starts_with(symbol, "drop_gil"))
        return true;
    if (index == 0 || frames[index - 1].module == frames[index].module || text_starts_with(symbol, "PyThread_"))
        return false;
    struct text called = module_frame(frames[index - 1].module, frames[index - 1].offset).symbol;
    return text_contains(called, TEXT("pthread_cond_")) || text_contains(called, TEXT("pthread_mutex_"));
}

void python_mix(struct python *python, uint32_t number, struct unwound_stack *stack)
{
    struct python_sample *sample = &python->samples.items[number - 1];
    struct python_walk frames;
    if (!python_confirmed_frames(python, sample, &frames))
        return;
    struct mixer mixer;
    mixer.functions = &python->functions;
    mixer.interpreter = NULL;
    mixer.mixed.depth = 0;
    mixer.mixed.is_complete = stack->is_complete && !frames.is_cut;
    mixer.next = frames.frames;
    mixer.end = frames.frames + frames.depth;
    const struct build *build = sample->process->build;
    for (size_t i = 0; !mixer.interpreter && i < stack->depth; i++)
        if (builds_find(&python->builds, stack->frames[i].module) == build)
            mixer.interpreter = stack->frames[i].module;

    bool has_own_line = false, has_gil = false;
    for (size_t i = 0; i < stack->depth && !(frames.is_cut && mixer.next == mixer.end); i++) {
        if (stack->frames[i].module != mixer.interpreter) {
            add(&mixer, stack->frames[i]);
            continue;
        }
        if (mixer.next == frames.frames && !has_gil && (has_gil = handles_gil(stack->frames, i)))
            add_function(&mixer, python_stand_in(mixer.functions, TEXT(GIL_WAIT_NAME), CATEGORY_PTHREAD), 0);
        if (interpreter_is_in_loop(&build->interpreter, stack->frames[i].offset))
            add_loop(&mixer, frames.frames, &has_own_line);
    }
    /* Where the native stack is cut, the Python frames may go on. */
    while (mixer.next < mixer.end)
        add_loop(&mixer, frames.frames, &has_own_line);
    stack->depth = mixer.mixed.depth;
    stack->is_complete = mixer.mixed.is_complete;
    memcpy(stack->frames, mixer.mixed.frames, stack->depth * sizeof *stack->frames);
}

struct stack_frame python_stack_frame(struct python *python, struct code_location location)
{
    const struct python_function *function = function_at(python, location);
    return function ? (struct stack_frame){function->site.key, .site = &function->site}
                    : module_frame(location.module, location.offset);
}

bool python_owns(struct python *python, struct code_location location)
{
    return python_is_frame(location) || builds_find(&python->builds, location.module);
}

void python_record_line(struct python *python, struct code_location leaf, const struct thread_record *record)
{
    const struct python_function *function = function_at(python, leaf);
    uint32_t line = leaf.offset & LINE_MASK, id;
    if (!function || !function->site.module.length || !line)
        return;
    struct site site = python_line_of(&python->functions, function, line)->site;
    site.key++;
    if (!batcher_find_site(python->batcher, site.key, &id)) {
        struct buffer name = {.budget = python->parent};
        buffer_printf(&name, "line %.*s", TEXT_ARGS(site.source));
        site.kind = SITE_LOOP;
        site.name = buffer_text(&name);
        site.parent = record->site;
        id = batcher_site(python->batcher, &site);
        buffer_free(&name);
    }
    if (id != SITE_NONE)
        batcher_add_thread(python->batcher, &(struct thread_record){record->thread, id, .weight = record->weight});
}

/* Whether native code belongs to the system, to Python's installation or to a package. */
static bool is_installed(const struct module *module, const struct module *interpreter)
{
    struct text path = text_of(module_file_of(module).path);
    const char *home = module_file_of(interpreter).path, *end = strrchr(home, '/');
    end = end ? memrchr(home, '/', (size_t)(end - home)) : NULL;
    struct text prefix = {home, end ? (size_t)(end - home) : 0};
    bool is_beside =
        text_equals(text_head(path, prefix.length), prefix) && text_starts_with(text_skip(path, prefix.length), "/lib");
    return is_beside || python_installed_path(path).length || module_is_systems(module);
}

bool python_record_call(struct python *python, const struct code_location *frames, size_t depth,
                        const struct judged_stack *judged, const struct thread_record *record, uint32_t *site)
{
    size_t caller = judged->call.caller_index, innermost = depth, own = depth;
    for (size_t i = depth; i-- > caller;) {
        const struct python_function *function = function_at(python, frames[i]);
        if (function && !function->is_line) {
            innermost = i;
            own = function->is_library ? own : i;
        }
    }
    if (innermost == depth ||
        (!function_at(python, frames[caller]) && !is_installed(frames[caller].module, frames[innermost].module)))
        return false;

    /* A program may be installed as a whole. In a cut stack, though, the user's line may only be missing. */
    own = own == depth && judged->stack.is_complete ? innermost : own;
    struct call call = judged->call;
    struct text source = call.caller = call.module = TEXT("");
    const struct python_function *function = own < depth ? function_at(python, frames[own]) : NULL;
    if (function && function->site.module.length) {
        uint32_t line = frames[own].offset & LINE_MASK;
        call.caller = function->site.name;
        call.module = function->site.module;
        source = line ? python_line_of(&python->functions, function, line)->site.source : source;
    }
    *site = call_record(python->batcher, &call, source, record->thread, record->weight);
    return true;
}
