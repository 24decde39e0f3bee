/* Memory that grows steadily towards a limit. */
#include "aggregator/findings/findings.h"
#include "aggregator/findings/whereabouts.h"
#include "aggregator/query/levels.h"

#define GROWTH_TIME_MIN_NS (8 * SECOND_NS)
#define TEARDOWN_NS (2 * SECOND_NS)
#define GROWTH_MIN 256e6      /* bytes, or */
#define GROWTH_SHARE_MIN 0.1  /* of the limit */
#define FORESIGHT_FACTOR 1000 /* a limit that is further off than so many times the growth has lasted is no concern */

#define SLOWING_MAX 0.8 /* the later half's rate over the earlier's */

enum { PART_COUNT_OF_TREND = 8 };

/* Gauges with the same subject of a finding compete for one. A whole is looked at only if no part of it grows. */
static const struct growing_gauge {
    enum gauge gauge;
    uint64_t subject;
    bool is_whole;
    const char *noun;
} growing_gauges[] = {
    {GAUGE_PROCESS_MEMORY, 0, false, "process"},
    {GAUGE_NODE_MEMORY, 0, true, "node"},
    {GAUGE_GPU_MEMORY, 1, false, "GPU"},
};

struct growth {
    const struct growing_gauge *kind;
    size_t node; /* in the rollup */
    const struct gauge_track *track;
    double per_ns, lasted_ns;
    int64_t until_ns;
    double left_ns; /* until the limit is reached */
};

/* A step that was joined from several is taken to rise evenly to its maximum. */
static double mean_between(const struct gauge_track *track, int64_t from_ns, int64_t to_ns)
{
    double integral = 0, covered_ns = 0;
    for (size_t i = array_bisect(step, &track->steps, step->to_ns <= from_ns);
         i < track->steps.count && track->steps.items[i].from_ns < to_ns; i++) {
        const struct gauge_step *step = &track->steps.items[i];
        double from = (double)(MAX(from_ns, step->from_ns) - step->from_ns);
        double to = (double)(MIN(to_ns, step->to_ns) - step->from_ns), length = (double)(step->to_ns - step->from_ns);
        integral += (to - from) * (step->mean + (step->max - step->mean) * ((from + to) / fmax(length, 1) - 1));
        covered_ns += to - from;
    }
    return covered_ns > 0 ? integral / covered_ns : to_ns > track_read_ns(track) ? (double)track->value : NAN;
}

/* The rate for each nanosecond, if the growth is even over all parts of that time and does not level off; else 0. */
static double steady_rate(const struct gauge_track *track, int64_t from_ns, int64_t to_ns)
{
    enum { LAST = PART_COUNT_OF_TREND - 1, MIDDLE = PART_COUNT_OF_TREND / 2 };
    int64_t part_ns = (to_ns - from_ns) / PART_COUNT_OF_TREND;
    double means[PART_COUNT_OF_TREND];
    means[0] = mean_between(track, from_ns, from_ns + part_ns);
    means[LAST] = mean_between(track, to_ns - part_ns, to_ns);
    double usual = (means[LAST] - means[0]) / LAST;
    double last_rise =
        track_sums(track, to_ns - part_ns, to_ns).max - track_sums(track, to_ns - 2 * part_ns, to_ns - part_ns).max;
    if (!(usual > 0 && last_rise >= usual / 3))
        return 0;
    for (int64_t part = LAST - 1; part >= 0; part--) {
        means[part] = mean_between(track, from_ns + part * part_ns, from_ns + (part + 1) * part_ns);
        double rise = part + 2 <= LAST ? means[part + 2] - means[part] : 2 * usual;
        if (!(rise >= usual && rise <= 4 * usual))
            return 0;
    }
    double earlier = (means[MIDDLE] - means[0]) / MIDDLE, later = (means[LAST] - means[LAST - MIDDLE]) / MIDDLE;
    return later >= SLOWING_MAX * earlier ? later / (double)part_ns : 0;
}

static double lowest_since(const struct gauge_track *track, int64_t from_ns)
{
    double lowest = INFINITY;
    for (size_t i = track->steps.count; i-- > 0 && track->steps.items[i].to_ns >= from_ns;)
        lowest = fmin(lowest, step_least(&track->steps.items[i]));
    return lowest;
}

/* A process gives its memory back as it ends. */
static int64_t end_of_trend(const struct node *node, const struct gauge_track *track)
{
    int64_t until_ns = gauge_known_until_ns(node, track);
    if (node->stream_count && until_ns >= node->covered_until_ns)
        return until_ns;
    const struct gauge_step *highest = &track->steps.items[track->steps.count - 1];
    for (size_t i = track->steps.count; i-- > 0 && track->steps.items[i].to_ns >= until_ns - TEARDOWN_NS;)
        highest = track->steps.items[i].mean >= highest->mean ? &track->steps.items[i] : highest;
    return highest->to_ns >= until_ns - TEARDOWN_NS ? highest->to_ns : until_ns;
}

/* Tries the longest time first, and then shorter ones that end with it. */
static bool find_trend(const struct span *span, const struct node *node, struct growth *growth)
{
    const struct gauge_track *track = growth->track;
    double least = MIN(GROWTH_MIN, GROWTH_SHARE_MIN * (double)track->limit.size);
    if (!track->limit.kind || (double)track->peak - track->least < least)
        return false;
    growth->until_ns = MIN(end_of_trend(node, track), span->to_ns);
    for (int64_t length_ns = growth->until_ns - track->steps.items[0].from_ns;
         length_ns >= GROWTH_TIME_MIN_NS && growth->until_ns >= span->from_ns &&
         (double)track->peak - lowest_since(track, growth->until_ns - length_ns) >= least;
         length_ns = length_ns > GROWTH_TIME_MIN_NS ? MAX(length_ns / 3 * 2, GROWTH_TIME_MIN_NS) : 0) {
        growth->lasted_ns = (double)length_ns;
        growth->per_ns = steady_rate(track, growth->until_ns - length_ns, growth->until_ns);
        if (growth->per_ns * growth->lasted_ns >= least)
            return true;
    }
    return false;
}

static bool is_wanted(const struct rollup *rollup, const struct node_figures *node, const struct gauge_track *track)
{
    if (gauge_subjects[track->gauge] == OF_A_DEVICE)
        return rollup->devices.items[node->first_device + track->subject].shown;
    if (gauge_subjects[track->gauge] != OF_A_PROCESS)
        return !rollup_is_by_thread(rollup);
    const struct process_entry *process = keyed_find(&node->node->processes, track->subject);
    return process && process_is_shown(rollup, process);
}

static bool is_shared(struct limit limit)
{
    return limit.kind == LIMIT_NODE || limit.kind == LIMIT_CGROUP;
}

struct search {
    struct growth worst;
    size_t count; /* of those of its kind that grow */
};

/* Those that share a limit reach it together, and the fastest of them is named. Returns whether any grows. */
static bool search_node(const struct rollup *rollup, size_t index, const struct growing_gauge *kind,
                        struct search *search)
{
    const struct node_figures *node = &rollup->nodes.items[index];
    ARRAY(struct growth) found = {0};
    double shared_per_ns = 0;
    array_each (track, &node->node->gauges) {
        if (track->gauge != kind->gauge)
            continue;
        struct growth growth = {kind, index, track};
        if (!find_trend(&rollup->span, node->node, &growth) || !is_wanted(rollup, node, track))
            continue;
        *array_push(rollup->budget, &found) = growth;
        shared_per_ns += is_shared(track->limit) ? growth.per_ns : 0;
    }
    array_each (growth, &found) {
        const struct gauge_track *track = growth->track;
        double then = track_sums(track, growth->until_ns - 1, growth->until_ns).last;
        double room = fmax((double)track->limit.room + (double)track->value - then, 0);
        growth->left_ns = room / (is_shared(track->limit) ? shared_per_ns : growth->per_ns);
        if (!(growth->left_ns <= FORESIGHT_FACTOR * growth->lasted_ns))
            continue;
        const struct growth *worst = &search->worst;
        bool are_together =
            worst->track && worst->node == index && is_shared(worst->track->limit) && is_shared(track->limit);
        if (!worst->track || (are_together ? growth->per_ns > worst->per_ns : growth->left_ns < worst->left_ns))
            search->worst = *growth;
        search->count += !kind->is_whole;
    }
    size_t count = found.count;
    array_free(rollup->budget, &found);
    return count > 0;
}

static void say_rate(struct buffer *text, double per_ns)
{
    double per_s = per_ns * 1e9;
    buffer_printf(text, "%s %s", number_label(byte_steps, per_s * (per_s < 1e6 ? 3600 : 1)).text,
                  per_s < 1e6 ? "an hour" : "a second");
}

static void report(struct analysis *analysis, const struct search *search)
{
    const struct rollup *rollup = analysis->rollup;
    const struct growth *growth = &search->worst;
    const struct node_figures *node = &rollup->nodes.items[growth->node];
    const struct gauge_track *track = growth->track;
    struct buffer *text = analysis_add(analysis, FINDING_MEMORY, growth->kind->subject);
    buffer_printf(text, "the memory of ");
    if (gauge_subjects[track->gauge] == OF_A_PROCESS)
        say_process(text, rollup->job, node->node, keyed_find(&node->node->processes, track->subject));
    else if (gauge_subjects[track->gauge] == OF_A_DEVICE)
        say_member(text, rollup, LEVEL_DEVICE, node->first_device + track->subject);
    else
        say_member(text, rollup, LEVEL_NODE, growth->node);

    bool is_over = !node->node->stream_count || growth->until_ns < node->node->covered_until_ns;
    buffer_printf(text, is_over ? " grew by " : " grows by ");
    say_rate(text, growth->per_ns);
    if (search->count > 1 && !growth->kind->is_whole)
        buffer_printf(text, ", and that of %zu more %s%s too", search->count - 1, growth->kind->noun,
                      search->count == 2           ? ""
                      : *growth->kind->noun == 'p' ? "es"
                                                   : "s");
    buffer_printf(text, ": it %s %s, and %s ", is_over ? "had" : "has",
                  number_label(byte_steps, track_sums(track, growth->until_ns - 1, growth->until_ns).last).text,
                  is_over ? "was to reach" : "will reach");
    say_limit(text, track->limit);
    buffer_printf(text, " in %s", duration_label(growth->left_ns).text);
}

void find_growth(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    const struct growing_gauge *end = growing_gauges + COUNT_OF(growing_gauges);
    for (const struct growing_gauge *first = growing_gauges, *next = first; first < end; first = next) {
        while (next < end && next->subject == first->subject)
            next++;
        struct search search = {0};
        for (size_t node = 0; node < rollup->nodes.count; node++) {
            if (gauge_subjects[first->gauge] == OF_A_DEVICE && !rollup->devices.count)
                break;
            bool has_grown = false;
            for (const struct growing_gauge *kind = first; kind < next && !(kind->is_whole && has_grown); kind++)
                has_grown |= search_node(rollup, node, kind, &search);
        }
        if (search.worst.track)
            report(analysis, &search);
    }
}
