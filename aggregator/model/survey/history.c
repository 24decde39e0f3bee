#include "aggregator/model/survey/history.h"

#include "aggregator/model/workers.h"

struct tracer {
    const struct survey *survey;
    struct history history;
    struct map places;
    ARRAY(double) classes; /* of one node's threads, class after class */
};

static struct history_step *step_at(struct tracer *tracer, int64_t instant_ns)
{
    const struct span *span = &tracer->survey->span;
    int64_t start_ns = timeline_start(&span->timeline, instant_ns);
    uint32_t place = map_get(&tracer->places, (uint64_t)start_ns);
    if (place == MAP_ABSENT) {
        place = (uint32_t)tracer->history.steps.count;
        map_put(&tracer->places, (uint64_t)start_ns, place);
        *array_push(tracer->history.budget, &tracer->history.steps) =
            (struct history_step){.from_ns = MAX(start_ns, span->from_ns),
                                  .to_ns = MIN(timeline_end(&span->timeline, instant_ns), span->to_ns)};
    }
    return &tracer->history.steps.items[place];
}

static void add_threads(struct tracer *tracer, const struct node_figures *node, struct history_step *step,
                        double covered_ns)
{
    size_t count = node->node->threads.count;
    const struct thread_figures *threads = tracer->survey->threads.items + node->first_thread;
    const double *works = tracer->classes.items + CLASS_WORK * count,
                 *systems = tracer->classes.items + CLASS_SYSTEM * count,
                 *waits = tracer->classes.items + CLASS_WAIT * count;
    double per_ns = node->node->covered_until_ns == NEVER_NS ? 1 : covered_ns > 0 ? 1 / covered_ns : 0;
    struct history_step sums = *step;
    for (size_t i = 0; i < count; i++) {
        if (!threads[i].shown)
            continue;
        double useful = works[i] + (systems[i] > 0 ? systems[i] * useful_share_of_system(works[i], waits[i]) : 0);
        sums.weight += works[i] + systems[i] + waits[i];
        sums.useful += useful;
        if (threads[i].worker && per_ns > 0 &&
            (useful > 0 || thread_lives_in(&node->node->threads.items[i], step->from_ns, step->to_ns + 1)))
            peers_add(&sums.rates, useful * per_ns, node->first_thread + i);
    }
    sums.covered_ns = fmax(sums.covered_ns, covered_ns);
    *step = sums;
}

static void add_slice(struct tracer *tracer, const struct node_figures *node, const struct slice *slice)
{
    const struct survey *survey = tracer->survey;
    struct history_step *step = step_at(tracer, slice->reach_ns);
    size_t count = node->node->threads.count;
    tracer->classes.count = 0;
    array_extend(survey->budget, &tracer->classes, count * CLASS_COUNT);
    bool chooses_devices = survey_is_by_thread(survey) || survey->query->device.length;
    enum row_kind last = chooses_devices ? ROW_KERNEL : ROW_THREAD_TIME;
    double covered_ns = 0;

    for (struct sheet_cursor cursor = sheet_begin(slice->sheet);
         sheet_next(&cursor) && key_kind(cursor.row.key) <= last;) {
        uint64_t key = cursor.row.key;
        enum row_kind kind = key_kind(key);
        if (kind > ROW_THREAD_TIME &&
            (kind != ROW_KERNEL || !survey->devices.items[node->first_device + key_device(key)].shown))
            continue;
        struct row row;
        row_unpack(&row, &cursor.row);
        if (kind == ROW_FACTS) {
            covered_ns = wide_to_double(row_at(&row, FACT_COVERED_NS));
            step->gpu_ns += chooses_devices ? 0 : wide_to_double(row_at(&row, FACT_GPU_NS));
        } else if (kind == ROW_KERNEL) {
            step->gpu_ns += wide_to_double(row_at(&row, KERNEL_TIME_NS));
        } else {
            double *times = tracer->classes.items + key_site(key) * count + (size_t)key_block(key) * LANE_COUNT;
            each_lane (lane, row.mask)
                times[lane] = wide_to_double(row_at(&row, lane));
        }
    }
    /* A merged batch counts where it ends, but says nothing of the balance there. */
    bool is_merged = slice->start_ns != slice->reach_ns;
    add_threads(tracer, node, step, is_merged ? 0 : covered_ns);
}

static int oldest_first(const void *a, const void *b)
{
    return ORDER(((const struct history_step *)a)->from_ns, ((const struct history_step *)b)->from_ns);
}

struct history history_of(const struct survey *survey)
{
    struct tracer tracer = {survey, .history.budget = survey->budget, .places.budget = survey->budget};
    array_each (node, &survey->nodes)
        array_each (slice, &node->node->slices)
            if (slice->sheet && span_holds(&survey->span, slice))
                add_slice(&tracer, node, slice);
    map_free(&tracer.places);
    array_free(survey->budget, &tracer.classes);
    array_sort(&tracer.history.steps, oldest_first);

    double means = 0, maxima = 0, even_maxima = 0;
    array_each (step, &tracer.history.steps) {
        if (step->rates.count == 0)
            continue;
        double length = fmax(step->covered_ns, 1), mean = peers_mean(&step->rates) * length;
        means += mean;
        maxima += step->rates.max * length;
        even_maxima += noise_usual_max(&survey->noise, mean, fmax(step->covered_ns, step->weight / step->rates.count));
    }
    tracer.history.balance = maxima > 0 ? fmin(means / maxima, 1) : NAN;
    tracer.history.even_balance = means / even_maxima;
    return tracer.history;
}

void history_free(struct history *history)
{
    array_free(history->budget, &history->steps);
}
