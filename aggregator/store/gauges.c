#include "aggregator/store/gauges.h"

#include <math.h>

enum { TRACK_COUNT_MAX = 16384, SPARE_STEPS = 8, STEP_COUNT_MAX = 4096 };
#define LEVEL_SHARE 0.01F
#define LEVEL_BYTES 8e6F

static double length_of(const struct gauge_step *step)
{
    return (double)(step->to_ns - step->from_ns);
}

static struct gauge_step joined(const struct gauge_step *first, const struct gauge_step *second)
{
    double share = (length_of(second) + 1) / (length_of(first) + length_of(second) + 2);
    return (struct gauge_step){first->from_ns, second->to_ns,
                               (float)(first->mean + share * (second->mean - first->mean)),
                               fmaxf(first->max, second->max)};
}

/* Whether two steps lie so close that no trend is lost with them. */
static bool are_level(const struct gauge_step *first, const struct gauge_step *second)
{
    float high = fmaxf(first->max, second->max);
    float low = (float)fmin(step_least(first), step_least(second));
    return first->to_ns == second->from_ns && high - low <= fminf(LEVEL_SHARE * high, LEVEL_BYTES);
}

/* Joins the two steps that together are shortest for their age. */
static void join_shortest(struct gauge_track *track)
{
    struct gauge_step *steps = track->steps.items, *last = &steps[track->steps.count - 1], *best = steps;
    double least = INFINITY;
    for (struct gauge_step *step = steps; step < last; step++) {
        double share = (double)(step[1].to_ns - step->from_ns) / (double)(last->to_ns - step->from_ns + 1);
        best = share < least ? step : best;
        least = fmin(share, least);
    }
    *best = joined(best, best + 1);
    memmove(best + 1, best + 2, (size_t)(last - best - 1) * sizeof *best);
    track->steps.count--;
}

static void find_least(struct gauge_track *track)
{
    track->least = INFINITY;
    array_each (step, &track->steps)
        track->least = MIN(track->least, step_least(step));
}

/* A step that reaches past the end of a slice is cut there. Also leaves room for a few more. */
static void merge_steps(struct budget *budget, struct gauge_track *track, const struct step_rule *rule)
{
    bool is_of_many = gauge_subjects[track->gauge] == OF_A_PROCESS || gauge_subjects[track->gauge] == OF_A_RANK;
    struct gauge_step *last = track->steps.items;
    for (struct gauge_step *step = last + 1; step < track->steps.items + track->steps.count; step++) {
        int64_t slice_end_ns = is_of_many && rule->joins_level_steps && are_level(last, step)
                                   ? step->to_ns
                                   : timeline_end(&rule->timeline, last->from_ns);
        struct gauge_step within = {step->from_ns, MIN(step->to_ns, slice_end_ns), step->mean, step->max};
        if (within.from_ns < slice_end_ns)
            *last = joined(last, &within);
        if (within.from_ns >= slice_end_ns || step->to_ns > slice_end_ns) {
            step->from_ns = MAX(step->from_ns, last->to_ns);
            *++last = *step;
        }
    }
    track->steps.count = (size_t)(last + 1 - track->steps.items);
    while (track->steps.count > (is_of_many ? rule->process_steps_max : STEP_COUNT_MAX - SPARE_STEPS))
        join_shortest(track);
    find_least(track);
    track->steps.capacity = track->steps.count + MIN(track->steps.count / 4 + 2, SPARE_STEPS);
    track->steps.items = budget_resize(budget, track->steps.items, track->steps.capacity * sizeof *last);
}

static void add_step(struct budget *budget, struct gauge_track *track, struct gauge_step step,
                     const struct step_rule *rule)
{
    struct gauge_step *last = &track->steps.items[track->steps.count - 1];
    if (step.from_ns == last->to_ns && step.mean == last->mean && step.max == last->max) {
        last->to_ns = step.to_ns;
        return;
    }
    if (track->steps.count == track->steps.capacity)
        merge_steps(budget, track, rule);
    track->steps.items[track->steps.count++] = step;
    track->least = MIN(track->least, step_least(&step));
}

void gauges_add(gauge_table *gauges, const struct reading *reading, struct gauge_step step,
                const struct step_rule *rule)
{
    struct budget *budget = gauges->indices.budget;
    uint64_t key = gauge_key(reading->gauge, reading->subject);
    struct gauge_track *track = keyed_find(gauges, key);
    if (track) {
        int64_t read_ns = track_read_ns(track);
        float held = (float)track->value;
        if (step.from_ns > read_ns)
            add_step(budget, track,
                     (struct gauge_step){read_ns, MIN(step.from_ns, read_ns + GAUGE_HOLD_NS), held, held}, rule);
        step.from_ns = MAX(step.from_ns, read_ns);
        step.to_ns = MAX(step.to_ns, read_ns);
        add_step(budget, track, step, rule);
    } else if (gauges->count < TRACK_COUNT_MAX) {
        *(track = keyed_add(gauges, key)) =
            (struct gauge_track){reading->gauge, reading->subject, .least = step_least(&step)};
        *array_push(budget, &track->steps) = step;
    } else {
        return;
    }
    track->value = reading->value;
    track->peak = MAX(track->peak, reading->max);
    track->limit = reading->limit;
}

void gauges_merge_steps(gauge_table *gauges, const struct step_rule *rule)
{
    array_each (track, gauges)
        merge_steps(gauges->indices.budget, track, rule);
}

void gauges_remove(gauge_table *gauges, enum gauge gauge, uint32_t subject)
{
    uint32_t index = keyed_index(gauges, gauge_key(gauge, subject));
    if (index == MAP_ABSENT)
        return;
    const struct gauge_track *last = &gauges->items[gauges->count - 1];
    array_free(gauges->indices.budget, &gauges->items[index].steps);
    keyed_remove(gauges, index, gauge_key(gauge, subject), gauge_key(last->gauge, last->subject));
}

void gauges_free(gauge_table *gauges)
{
    array_each (track, gauges)
        array_free(gauges->indices.budget, &track->steps);
    keyed_free(gauges);
}

size_t gauges_size(const gauge_table *gauges)
{
    enum { OVERHEAD = 40 };
    size_t size = gauges->capacity * sizeof *gauges->items;
    array_each (track, gauges)
        size += OVERHEAD + track->steps.capacity * sizeof *track->steps.items;
    return size;
}

/* Each step is four numbers: the gap before it, its length, its mean and its maximum. */
void track_pack(struct packer *packer, const struct gauge_track *track)
{
    pack_uint(packer, "gauge", track->gauge);
    pack_uint(packer, "subject", track->subject);
    pack_uint(packer, "value", track->value);
    pack_uint(packer, "peak", track->peak);
    pack_uint(packer, "limit_kind", track->limit.kind);
    pack_uint(packer, "limit", track->limit.size);
    pack_uint(packer, "room", track->limit.room);
    pack_array(packer, "steps");
    int64_t time_ns = 0;
    array_each (step, &track->steps) {
        pack_int(packer, NULL, step->from_ns - time_ns);
        pack_int(packer, NULL, step->to_ns - step->from_ns);
        pack_rounded(packer, NULL, step->mean);
        pack_rounded(packer, NULL, step->max);
        time_ns = step->to_ns;
    }
    pack_end(packer);
}

void gauges_load(gauge_table *gauges, struct checker *checker, const msgpack_object *item, int64_t time_max_ns)
{
    uint64_t limit_kind = check_uint(checker, item, "limit_kind", LIMIT_NONE);
    struct gauge_track track = {
        .gauge = (enum gauge)check_int(checker, item, "gauge", 0, GAUGE_COUNT - 1, REQUIRED),
        .subject = (uint32_t)check_int(checker, item, "subject", 0, UINT32_MAX, 0),
        .value = check_uint(checker, item, "value", 0),
        .peak = check_uint(checker, item, "peak", 0),
        .limit = {limit_kind < LIMIT_KIND_COUNT ? (enum limit_kind)limit_kind : LIMIT_NONE,
                  check_uint(checker, item, "limit", 0), check_uint(checker, item, "room", 0)},
    };
    const msgpack_object *numbers = check_array(checker, item, "steps");
    bool is_good = item_count(numbers) >= 4 && !gauges_find(gauges, track.gauge, track.subject);
    int64_t time_ns = 0;
    for (size_t i = 0; is_good && i + 4 <= item_count(numbers); i += 4) {
        int64_t gap_ns = as_int(item_at(numbers, i), -1), length_ns = as_int(item_at(numbers, i + 1), -1);
        is_good = gap_ns >= (i ? 0 : -time_max_ns) && gap_ns <= time_max_ns - time_ns && length_ns >= 0 &&
                  length_ns <= time_max_ns - time_ns - gap_ns;
        time_ns += is_good ? gap_ns + length_ns : 0;
        *array_push(gauges->indices.budget, &track.steps) = (struct gauge_step){
            is_good ? time_ns - length_ns : 0, time_ns, (float)wide_to_double(as_wide(item_at(numbers, i + 2))),
            (float)wide_to_double(as_wide(item_at(numbers, i + 3)))};
    }
    if (is_good) {
        find_least(&track);
        array_trim(gauges->indices.budget, &track.steps);
        *keyed_add(gauges, gauge_key(track.gauge, track.subject)) = track;
        return;
    }
    array_free(gauges->indices.budget, &track.steps);
    check_fail(checker, "it holds a wrong gauge");
}

struct gauge_sums track_sums(const struct gauge_track *track, int64_t from_ns, int64_t to_ns)
{
    struct gauge_sums sums = {NAN, NAN, NAN, 0};
    if (!track)
        return sums;
    const struct gauge_step *steps = track->steps.items, *end = steps + track->steps.count;
    int64_t read_ns = track_read_ns(track);
    float value = (float)track->value;
    struct gauge_step held = {read_ns, read_ns + GAUGE_HOLD_NS, value, value};
    double integral = 0;
    for (const struct gauge_step *at = steps + array_bisect(step, &track->steps, step->to_ns < from_ns); at <= end;
         at++) {
        const struct gauge_step *step = at < end ? at : &held;
        if (step->from_ns > to_ns)
            break;
        int64_t length_ns = MIN(step->to_ns, to_ns) - MAX(step->from_ns, from_ns);
        if (length_ns < 0 || (length_ns == 0 && step->from_ns < step->to_ns && step != &held))
            continue;
        integral += step->mean * (double)length_ns;
        sums.covered_ns += (double)length_ns;
        sums.max = fmax(sums.max, step->max);
        sums.last = step == &held ? (double)track->value : step->mean;
    }
    sums.mean = sums.covered_ns > 0 ? integral / sums.covered_ns : sums.last;
    if (sums.max == (float)track->peak)
        sums.max = (double)track->peak;
    return sums;
}
