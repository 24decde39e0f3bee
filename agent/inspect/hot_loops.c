#include "agent/inspect/hot_loops.h"

#include "agent/inspect/helper_process.h"
#include "agent/inspect/hot_function.h"
#include "base/clock.h"
#include "base/keyed.h"

#define PERIOD_NS (10 * SECOND_NS)
#define FUNCTIONS_SIZE_MAX MIB /* past it, no function turns hot until others have gone out of use */
#define BACKLOG_LOSS "samples came too fast to wait for their function's loops, and count for the function alone"
enum { BACKLOG_COUNT_MAX = 16384 };

/* A function is hot if, in one period, it has 5 samples that are 1/200 of all, or a second of CPU time. */
enum { HOT_SAMPLES_MIN = 5, HOT_SHARE_DIVISOR = 200 };

/* Starting the helper costs as much as thousands of samples, and in a long job every lukewarm function turns hot at
 * last by chance. So a function waits until it has this much CPU time, or 1/50 of all so far, or until another of its
 * file has, or the job ends. */
#define DUE_WEIGHT_NS SECOND_NS
enum { DUE_SHARE_DIVISOR = 50 };

/* The samples of one thread and kind at one instruction. */
struct waiting {
    uint64_t function; /* code_range.identity */
    uint32_t offset;
    struct loop_sample sample;
};

struct hot_loops {
    struct budget *budget, function_budget;
    struct batcher *batcher;
    loop_recorder *record;
    void *context;

    KEYED(struct hot_function *) functions; /* by identity */

    int64_t period_start_ns;
    uint64_t sample_count, previous_sample_count;
    uint64_t total_ns;
    bool is_ending;
    struct map cold_counts; /* samples, by identity */
    KEYED(struct waiting) backlog;
    uint64_t generation; /* of the batcher, for the backlog's threads */

    struct helper_process helper;
    struct hot_function *asked[QUESTIONS_MAX];
    size_t asked_count;
};

struct hot_loops *hot_loops_create(struct budget *budget, struct batcher *batcher, loop_recorder *record, void *context,
                                   int poller)
{
    struct hot_loops *loops = budget_alloc(budget, sizeof *loops);
    *loops = (struct hot_loops){
        budget, {.parent = budget}, batcher, record, context, .period_start_ns = clock_monotonic_ns()};
    loops->functions.indices.budget = loops->cold_counts.budget = loops->backlog.indices.budget = budget;
    loops->helper = helper_process_make(budget, poller, "functions will have no loops");
    return loops;
}

static struct hot_function *find_function(const struct hot_loops *loops, uint64_t identity)
{
    struct hot_function **function = keyed_find(&loops->functions, identity);
    return function ? *function : NULL;
}

static void record_samples(struct hot_loops *loops, struct hot_function *function, const struct waiting *samples)
{
    uint32_t loop = hot_function_loop(function, samples->offset, loops->batcher);
    if (loop != SITE_NONE)
        loops->record(loops->context, loop, samples->sample);
}

/* Adds the samples to the backlog; false if it is full. */
static bool defer(struct hot_loops *loops, const struct waiting *samples)
{
    const struct loop_sample *sample = &samples->sample;
    uint32_t fields[] = {samples->offset, sample->thread, sample->group, sample->core_kind};
    uint64_t key = text_hash((struct text){(const char *)fields, sizeof fields}, samples->function);
    struct waiting *known = keyed_find(&loops->backlog, key);
    if (known)
        known->sample.amount += sample->amount;
    else if (loops->backlog.count < BACKLOG_COUNT_MAX)
        *keyed_add(&loops->backlog, key) = *samples;
    else
        return false;
    return true;
}

/* Records the samples whose loops are known by now. */
static void sweep_backlog(struct hot_loops *loops, bool keeps_cold)
{
    bool has_threads = loops->generation == batcher_generation(loops->batcher);
    loops->generation = batcher_generation(loops->batcher);
    __typeof__(loops->backlog) old = loops->backlog;
    loops->backlog = (__typeof__(old)){.indices.budget = loops->budget};
    map_free(&old.indices);
    for (const struct waiting *samples = old.items; has_threads && old.count--; samples++) {
        struct hot_function *function = find_function(loops, samples->function);
        if (function && function->state == HOT_DONE)
            record_samples(loops, function, samples);
        else if (function || keeps_cold)
            defer(loops, samples);
    }
    array_free(loops->budget, &old);
}

static bool turns_hot(struct hot_loops *loops, uint64_t identity, uint64_t sample_ns)
{
    uint32_t count = map_get(&loops->cold_counts, identity);
    count = count == MAP_ABSENT ? 1 : count + 1;
    map_put(&loops->cold_counts, identity, count);
    bool has_share = (uint64_t)count * HOT_SHARE_DIVISOR >= MAX(loops->sample_count, loops->previous_sample_count);
    return count >= HOT_SAMPLES_MIN && (has_share || count * sample_ns >= SECOND_NS) &&
           loops->function_budget.used < FUNCTIONS_SIZE_MAX;
}

static struct hot_function *add_function(struct hot_loops *loops, const struct module *module,
                                         const struct code_range *range)
{
    struct site site = module_describe(module, range->from, loops->batcher);
    struct module_file file = module_file_of(module);
    struct hot_function *function = hot_function_create(&loops->function_budget, range, &site, &file);
    if (category_is_waiting(site.category)) { /* a runtime's spin loops are of no interest */
        hot_function_close_file(function);
        function->state = HOT_DONE;
    }
    return *keyed_add(&loops->functions, range->identity) = function;
}

void hot_loops_add(struct hot_loops *loops, const struct module *module, uint64_t offset, struct loop_sample sample)
{
    struct code_range range;
    loops->sample_count += !sample.group;
    loops->total_ns += sample.group ? 0 : sample.amount;
    if (!module_function(module, offset, &range))
        return;
    struct hot_function *function = find_function(loops, range.identity);
    if (function && !sample.group)
        function->weight_ns += sample.amount;
    if (!function && !sample.group && turns_hot(loops, range.identity, sample.amount)) {
        function = add_function(loops, module, &range);
        function->weight_ns = map_get(&loops->cold_counts, range.identity) * sample.amount;
    }
    if (function)
        function->is_in_use = true;

    struct waiting samples = {range.identity, (uint32_t)(offset - range.from), sample};
    if (loops->generation != batcher_generation(loops->batcher))
        sweep_backlog(loops, true);
    if (function && function->state == HOT_DONE)
        record_samples(loops, function, &samples);
    else if (!defer(loops, &samples) && function)
        batcher_add_loss(loops->batcher, LOSS_FOLDED, BACKLOG_LOSS, 1);
}

uint32_t hot_loops_find_common(struct hot_loops *loops, const struct module *module, uint64_t first, uint64_t second)
{
    struct code_range range;
    if (!module_function(module, second, &range) || first < range.from || first >= range.to)
        return SITE_NONE;
    struct hot_function *function = find_function(loops, range.identity);
    if (!function || function->state != HOT_DONE)
        return SITE_NONE;
    uint32_t loop = hot_function_loop(function, (uint32_t)(second - range.from), loops->batcher);
    return loop == hot_function_loop(function, (uint32_t)(first - range.from), loops->batcher) ? loop : SITE_NONE;
}

static void apply_answer(void *context, size_t index, const msgpack_object *answer)
{
    struct hot_loops *loops = context;
    hot_function_learn(loops->asked[index], answer, loops->batcher);
    loops->asked[index]->state = HOT_DONE;
}

/* Stops the helper. Unanswered functions get no loops. */
static void end_request(struct hot_loops *loops)
{
    helper_process_stop(&loops->helper);
    while (loops->asked_count)
        loops->asked[--loops->asked_count]->state = HOT_DONE;
}

static struct hot_function *find_due(const struct hot_loops *loops)
{
    bool is_pressed = loops->is_ending || loops->backlog.count > BACKLOG_COUNT_MAX / 4;
    uint64_t due_ns = is_pressed ? 0 : MIN(DUE_WEIGHT_NS, loops->total_ns / DUE_SHARE_DIVISOR);
    array_each (function, &loops->functions)
        if ((*function)->state == HOT_QUEUED && (*function)->weight_ns >= due_ns)
            return *function;
    return NULL;
}

/* Asks about the first function that is due, and others of the same file. */
static void begin_request(struct hot_loops *loops)
{
    const struct hot_function *due = find_due(loops);
    if (!due)
        return;
    array_each (each, &loops->functions) {
        struct hot_function *function = *each;
        if (function->state == HOT_QUEUED && loops->asked_count < QUESTIONS_MAX &&
            function->range.file == due->range.file) {
            function->state = HOT_ASKED;
            loops->asked[loops->asked_count++] = function;
        }
    }
    struct question questions[QUESTIONS_MAX];
    for (size_t i = 0; i < loops->asked_count; i++)
        questions[i] = (struct question){loops->asked[i]->range};
    bool has_started = helper_process_start(&loops->helper, &loops->asked[0]->file, questions, loops->asked_count);
    for (size_t i = 0; i < loops->asked_count; i++)
        hot_function_close_file(loops->asked[i]);
    if (!has_started)
        end_request(loops);
}

static void forget_unused_functions(struct hot_loops *loops)
{
    bool is_crowded = loops->function_budget.used > FUNCTIONS_SIZE_MAX / 2 && !loops->asked_count;
    size_t count = loops->functions.count;
    loops->functions.count = 0;
    map_free(&loops->functions.indices);
    for (size_t i = 0; i < count; i++) {
        struct hot_function *function = loops->functions.items[i];
        if (is_crowded && !function->is_in_use) {
            hot_function_destroy(function);
        } else {
            function->is_in_use = false;
            *keyed_add(&loops->functions, function->range.identity) = function;
        }
    }
}

static void end_period(struct hot_loops *loops)
{
    sweep_backlog(loops, false);
    forget_unused_functions(loops);
    map_free(&loops->cold_counts);
    loops->previous_sample_count = loops->sample_count;
    loops->sample_count = 0;
    loops->period_start_ns = clock_monotonic_ns();
}

void hot_loops_advance(struct hot_loops *loops)
{
    if (loops->helper.pid) {
        if (!helper_process_read(&loops->helper, apply_answer, loops))
            end_request(loops);
        sweep_backlog(loops, true);
    }
    if (!loops->helper.pid)
        begin_request(loops);
    if (loops->backlog.count > BACKLOG_COUNT_MAX / 2 || clock_monotonic_ns() - loops->period_start_ns >= PERIOD_NS)
        end_period(loops);
}

void hot_loops_destroy(struct hot_loops *loops, int64_t timeout_ns)
{
    if (!loops)
        return;
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    loops->is_ending = true;
    do
        hot_loops_advance(loops);
    while (helper_process_wait(&loops->helper, deadline_ns));
    end_request(loops);
    array_each (function, &loops->functions)
        hot_function_destroy(*function);
    keyed_free(&loops->functions);
    keyed_free(&loops->backlog);
    map_free(&loops->cold_counts);
    budget_free(loops->budget, loops);
}
