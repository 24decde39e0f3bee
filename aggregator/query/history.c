#include "aggregator/query/history.h"

#include "aggregator/query/workers.h"
#include "base/vector.h"

/* Threads of one block, laid out for vector code. The flags are 0 or 1. */
struct block {
    double is_shown[LANE_COUNT], is_worker[LANE_COUNT];
    int64_t all_began_ns, all_live_until_ns; /* of its workers */
    bool has_helpers;
    uint64_t workers, starters; /* a bit for each lane */

    /* In the slice at hand. */
    unsigned class_mask;
    bool all_live;
    double classes[CLASS_COUNT][LANE_COUNT]; /* stale where `class_mask` has no bit */
    double loads[LANE_COUNT];
    double is_living[LANE_COUNT]; /* and a worker; stale if `all_live` */
};

struct builder {
    const struct rollup *rollup;
    struct history history;
    ARRAY(struct block) blocks; /* of one node */
};

static struct history_step *step_at(struct builder *builder, int64_t instant_ns)
{
    const struct span *span = &builder->rollup->span;
    int64_t start_ns = timeline_start(&span->timeline, instant_ns);
    struct history_step *step = keyed_find(&builder->history.steps, (uint64_t)start_ns);
    if (!step) {
        step = keyed_add(&builder->history.steps, (uint64_t)start_ns);
        *step = (struct history_step){.from_ns = MAX(start_ns, span->from_ns),
                                      .to_ns = MIN(timeline_end(&span->timeline, instant_ns), span->to_ns)};
    }
    return step;
}

static void lay_out_threads(struct builder *builder, const struct node_figures *node)
{
    size_t count = node->node->threads.count;
    builder->blocks.count = howmany(count, LANE_COUNT);
    array_reserve(builder->rollup->budget, &builder->blocks, builder->blocks.count);
    array_each (block, &builder->blocks) {
        memset(block, 0, offsetof(struct block, classes));
        block->all_began_ns = NEVER_NS;
        block->all_live_until_ns = FOREVER_NS;
    }
    for (size_t number = 0; number < count; number++) {
        const struct thread_figures *thread = &builder->rollup->threads.items[node->first_thread + number];
        struct block *block = &builder->blocks.items[number / LANE_COUNT];
        block->is_shown[number % LANE_COUNT] = thread->shown;
        block->has_helpers |= thread->shown && !thread->worker;
        if (!thread->shown || !thread->worker)
            continue;
        block->is_worker[number % LANE_COUNT] = 1;
        block->workers |= UINT64_C(1) << number % LANE_COUNT;
        block->starters |= (uint64_t)thread->is_starter << number % LANE_COUNT;
        block->all_began_ns = MAX(block->all_began_ns, node->node->threads.items[number].began_ns);
        block->all_live_until_ns = MIN(block->all_live_until_ns, node->node->threads.items[number].ended_ns);
    }
}

static bool has_class(const struct block *block, enum time_class class)
{
    return block->class_mask & 1U << class;
}

static const double *class_times(const struct block *block, enum time_class class)
{
    static const double none[LANE_COUNT];
    return has_class(block, class) ? block->classes[class] : none;
}

static inline void add_class(double *restrict sums, const struct block *block, enum time_class class)
{
    for (size_t lane = 0; has_class(block, class) && lane < LANE_COUNT; lane++)
        sums[lane] += block->classes[class][lane];
}

static inline double sum_flagged(const double *values, const double *flags)
{
    const four_doubles *some = (const four_doubles *)values, *factors = (const four_doubles *)flags;
    four_doubles sums = {0};
    for (size_t i = 0; i < LANE_COUNT / 4; i += 2)
        sums += some[i] * factors[i] + some[i + 1] * factors[i + 1];
    return four_doubles_sum(&sums);
}

/* Unlike the search for a maximum, this becomes vector code. */
static inline bool any_above(const double *values, const double *flags, double per_ns, double rate)
{
    int64_t above = 0;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        above += values[lane] * per_ns * flags[lane] > rate;
    return above;
}

static inline void add_rates(struct peers *rates, const double *loads, const double *flags, double per_ns, size_t first)
{
    struct peers sums = *rates;
    if (sums.count == 0 || any_above(loads, flags, per_ns, sums.max)) {
        for (size_t lane = 0; lane < LANE_COUNT; lane++)
            if (flags[lane] > 0)
                peers_add(&sums, loads[lane] * per_ns, first + lane);
    } else {
        sums.count += sum_flagged(flags, flags);
        sums.sum += sum_flagged(loads, flags) * per_ns;
    }
    *rates = sums;
}

/* Adds the block's times to the step, and sets its `loads`, `all_live` and `is_living`. */
VECTORISED static void sum_block(struct history_step *step, const struct node_figures *node, struct block *block,
                                 size_t first)
{
    const double *systems = class_times(block, CLASS_SYSTEM), *waits = class_times(block, CLASS_WAIT);
    double weights[LANE_COUNT], *restrict loads = block->loads;
    memcpy(loads, class_times(block, CLASS_WORK), sizeof block->loads);
    add_class(loads, block, CLASS_IO);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        weights[lane] = loads[lane] + systems[lane] + waits[lane];
    for (size_t lane = 0; has_class(block, CLASS_SYSTEM) && lane < LANE_COUNT; lane++)
        loads[lane] += systems[lane] * useful_share_of_system(loads[lane], waits[lane]);
    double weight = sum_flagged(weights, block->is_shown), useful = sum_flagged(loads, block->is_shown);
    step->weight += weight;
    step->useful += useful;
    if (block->has_helpers) {
        weight = sum_flagged(weights, block->is_worker);
        useful = sum_flagged(loads, block->is_worker);
    }
    step->states.ns[STATE_COMPUTE] += useful;
    step->states.ns[STATE_WAIT] += weight - useful;
    for (enum time_class class = CLASS_IO; block->class_mask >> class; class ++)
        if (has_class(block, class))
            states_add_class(&step->states, class, sum_flagged(block->classes[class], block->is_worker));
    add_class(loads, block, CLASS_IO_ASLEEP);

    block->all_live = block->all_began_ns <= step->to_ns && block->all_live_until_ns >= step->from_ns;
    for (size_t lane = 0; !block->all_live && lane < LANE_COUNT; lane++)
        block->is_living[lane] =
            block->is_worker[lane] > 0 && (loads[lane] > 0 || thread_lives_in(&node->node->threads.items[first + lane],
                                                                              step->from_ns, step->to_ns + 1));
}

/* Moves the load of each thread that took another's place to the first thread of that place. */
static void sum_places(struct builder *builder, const struct node_figures *node)
{
    array_each (block, &builder->blocks) {
        if (block->all_live)
            memcpy(block->is_living, block->is_worker, sizeof block->is_living);
        block->all_live = false;
    }
    for (size_t number = 0; number < node->node->threads.count; number++) {
        size_t place = builder->rollup->threads.items[node->first_thread + number].place - node->first_thread;
        struct block *own = &builder->blocks.items[number / LANE_COUNT];
        if (place == number || own->is_living[number % LANE_COUNT] == 0)
            continue;
        struct block *first = &builder->blocks.items[place / LANE_COUNT];
        first->loads[place % LANE_COUNT] += own->loads[number % LANE_COUNT];
        first->is_living[place % LANE_COUNT] = 1;
        own->is_living[number % LANE_COUNT] = 0;
    }
}

VECTORISED static void rate_block(struct history_step *step, struct block *block, size_t first, double per_ns,
                                  bool has_off_cpu)
{
    const double *flags = block->all_live ? block->is_worker : block->is_living;
    add_rates(&step->rates, block->loads, flags, per_ns, first);
    if (!has_off_cpu)
        return;
    add_class(block->loads, block, CLASS_BLOCKED);
    add_rates(&step->blocked_rates, block->loads, flags, per_ns, first);
    const double *spinning = class_times(block, CLASS_WAIT), *asleep = class_times(block, CLASS_WAIT_ASLEEP);
    double waits[LANE_COUNT];
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        waits[lane] = spinning[lane] + asleep[lane];
    for (size_t lane = any_above(waits, flags, per_ns, step->wait_rate) ? 0 : LANE_COUNT; lane < LANE_COUNT; lane++)
        step->wait_rate = MAX(step->wait_rate, waits[lane] * flags[lane] * per_ns);
}

static void add_threads(struct builder *builder, const struct node_figures *node, struct history_step *step,
                        double covered_ns)
{
    double per_ns = node->node->covered_until_ns == NEVER_NS ? 1 : covered_ns > 0 ? 1 / covered_ns : 0;
    array_each (block, &builder->blocks)
        sum_block(step, node, block, (size_t)(block - builder->blocks.items) * LANE_COUNT);
    if (node->has_successors)
        sum_places(builder, node);
    array_each (block, &builder->blocks) {
        if (per_ns > 0)
            rate_block(step, block, node->first_thread + (size_t)(block - builder->blocks.items) * LANE_COUNT, per_ns,
                       builder->rollup->job->facts.has_off_cpu);
        block->class_mask = 0;
    }
    step->covered_ns = MAX(step->covered_ns, covered_ns);
    step->all_covered_ns += covered_ns;
}

/* Time off the CPU counts only for workers, and some of it only as a sum, so not every row is spread over the lanes. */
static void add_class_row(struct history_step *step, struct block *block, const struct packed_row *row)
{
    enum time_class class = key_site(row->key);
    uint64_t lent = class_is_lent(class) ? block->starters : 0, counted = row->mask & block->workers & ~lent;
    if ((size_t) class >= CPU_CLASS_COUNT && !counted)
        return;
    if ((class == CLASS_RUNQUEUE || class == CLASS_ASLEEP_UNSEEN) && counted == row->mask) {
        states_add_class(&step->states, class, wide_to_double(packed_row_total(row)));
        return;
    }
    packed_row_to_doubles(row, block->classes[class]);
    each_lane (lane, lent)
        block->classes[class][lane] = 0;
    block->class_mask |= 1U << class;
}

static void add_slice(struct builder *builder, const struct node_figures *node, const struct slice *slice)
{
    const struct rollup *rollup = builder->rollup;
    struct history_step *step = step_at(builder, slice->reach_ns);
    bool chooses_devices = rollup_is_by_thread(rollup) || rollup->query->device.length;
    enum row_kind last = chooses_devices ? ROW_KERNEL : ROW_THREAD_TIME;
    double covered_ns = 0;

    for (struct sorted_run_cursor cursor = sorted_run_begin(slice->sorted_run);
         sorted_run_next(&cursor) && key_kind(cursor.row.key) <= last;) {
        uint64_t key = cursor.row.key;
        enum row_kind kind = key_kind(key);
        if (kind > ROW_THREAD_TIME &&
            (kind != ROW_KERNEL || !rollup->devices.items[node->first_device + key_device(key)].shown))
            continue;
        if (kind == ROW_FACTS) {
            covered_ns = wide_to_double(packed_row_at(&cursor.row, FACT_COVERED_NS));
            step->gpu_ns += chooses_devices ? 0 : wide_to_double(packed_row_at(&cursor.row, FACT_GPU_NS));
        } else if (kind == ROW_KERNEL) {
            step->gpu_ns += wide_to_double(packed_row_at(&cursor.row, KERNEL_TIME_NS));
        } else {
            add_class_row(step, &builder->blocks.items[key_block(key)], &cursor.row);
        }
    }
    /* A merged batch counts where it ends, but says nothing of the balance there. */
    bool is_merged = slice->start_ns != slice->reach_ns;
    add_threads(builder, node, step, is_merged ? 0 : covered_ns);
}

static void add_node(void *context, const struct node_figures *node)
{
    struct builder *builder = context;
    lay_out_threads(builder, node);
    array_each (slice, &node->node->rows.slices)
        if (slice->sorted_run && span_holds(&builder->rollup->span, slice))
            add_slice(builder, node, slice);
}

/* The time that a step's sums stand for. With batches longer than a step, only some nodes report in each step. */
static double lasted_ns(const struct rollup *rollup, const struct history_step *step)
{
    double length_ns = (double)(step->to_ns - step->from_ns);
    if (step->covered_ns <= length_ns)
        return step->covered_ns;
    size_t node_count = 0;
    int64_t recent_ns = step->from_ns - (int64_t)fmin(step->covered_ns, 1e18);
    array_each (node, &rollup->nodes)
        node_count += node->covered_ns && node->node->covered_until_ns >= recent_ns &&
                      node->node->rows.slices.items[0].start_ns <= step->from_ns;
    double mean_ns = fmin(step->all_covered_ns / (double)MAX(node_count, 1), step->covered_ns);
    /* Where one node just about fills the step, the others lack time because they began or ended in it. */
    return step->covered_ns < 1.5 * length_ns ? fmax(mean_ns, length_ns) : mean_ns;
}

static int oldest_first(const void *a, const void *b)
{
    return ORDER(((const struct history_step *)a)->from_ns, ((const struct history_step *)b)->from_ns);
}

struct history rollup_with_history(struct rollup *rollup, const struct job *job, const struct query *query,
                                   struct span span)
{
    struct builder builder = {rollup, .history.steps.indices.budget = job->budget};
    rollup_build(rollup, job, query, span, query->is_brief ? NULL : add_node, &builder);
    map_free(&builder.history.steps.indices);
    array_free(rollup->budget, &builder.blocks);
    array_sort(&builder.history.steps, oldest_first);

    double means = 0, maxima = 0, even_maxima = 0;
    array_each (step, &builder.history.steps) {
        step->lasted_ns = lasted_ns(rollup, step);
        /* Blocked time is load if it makes the step less even, and a worker has waited about as long. */
        if (peers_balance(&step->blocked_rates) < fmin(peers_balance(&step->rates), 1) &&
            2 * step->wait_rate >= step->blocked_rates.max - step->rates.max)
            step->rates = step->blocked_rates;
        if (step->rates.count == 0)
            continue;
        double length = fmax(step->covered_ns, 1), mean = peers_mean(&step->rates) * length;
        double share = fmax(step->lasted_ns, 1) / length;
        means += share * mean;
        maxima += share * step->rates.max * length;
        even_maxima +=
            share * noise_usual_max(&rollup->noise, mean, fmax(step->covered_ns, step->weight / step->rates.count));
    }
    builder.history.balance = maxima > 0 ? fmin(means / maxima, 1) : NAN;
    builder.history.even_balance = means / even_maxima;
    return builder.history;
}
