/* A job that has become slower than it was: when its pace fell, and who and what changed then. */
#include "aggregator/findings/analysis.h"
#include "aggregator/query/pace.h"
#include "base/clock.h"

#define SLOWER_BELOW 0.8
#define PHASE_MIN_NS (10.0 * SECOND_NS)
#define PAUSE_SHARE_MAX 0.05 /* a slow phase under this share of the fast one may be a pause for output */
#define PAUSE_MAX_NS (300.0 * SECOND_NS)
#define RISE_MIN 0.05
enum { SCORE_MIN = 5 };

struct fall {
    size_t step;          /* the first that is slow */
    double before, after; /* rates */
    double after_ns, strength;
};

/* Of the ways to cut the steps into a fast and a slow phase, the one that leaves the least variance. */
static struct fall find_fall(const struct pace *pace)
{
    struct fall best = {0};
    double amount = 0, covered_ns = 0, amount_before = 0, before_ns = 0;
    array_each (step, &pace->steps) {
        amount += step->amount;
        covered_ns += step->covered_ns;
    }
    array_each (step, &pace->steps) {
        double after_ns = covered_ns - before_ns;
        struct fall fall = {(size_t)(step - pace->steps.items), amount_before / before_ns,
                            (amount - amount_before) / after_ns, after_ns / pace->node_count};
        double drop = fall.before - fall.after, earlier_ns = before_ns / pace->node_count;
        fall.strength = drop * drop * before_ns * after_ns / covered_ns;
        bool is_long = earlier_ns >= PHASE_MIN_NS &&
                       fall.after_ns >= fmax(PHASE_MIN_NS, fmin(PAUSE_SHARE_MAX * earlier_ns, PAUSE_MAX_NS));
        /* Counts vary by their square root. */
        bool is_sure = fall.strength >= SCORE_MIN * SCORE_MIN * pace->grain * amount / covered_ns;
        if (is_long && is_sure && fall.after < SLOWER_BELOW * fall.before && fall.strength > best.strength)
            best = fall;
        amount_before += step->amount;
        before_ns += step->covered_ns;
    }
    return best;
}

static double recent_rate(const struct pace *pace)
{
    double amount = 0, covered_ns = 0;
    for (size_t i = pace->steps.count; i-- && covered_ns < PHASE_MIN_NS * pace->node_count;) {
        amount += pace->steps.items[i].amount;
        covered_ns += pace->steps.items[i].covered_ns;
    }
    return amount / covered_ns;
}

struct rise {
    size_t index; /* of a site, or of a member in the later rollup */
    double from, to;
};

static void offer_rise(struct rise *largest, struct rise rise)
{
    if (rise.to - rise.from > fmax(largest->to - largest->from, RISE_MIN))
        *largest = rise;
}

static double relative_load(const struct rollup *rollup, enum level level, size_t member)
{
    return member_load(rollup, level, member) / peers_mean(level_peers(rollup, level));
}

static struct rise find_risen_member(const struct rollup *before, const struct rollup *after, enum level level)
{
    struct rise largest = {0};
    struct map indices = {.budget = before->budget};
    for (size_t member = 0; member < level_size(before, level); member++)
        if (!isnan(member_load(before, level, member)))
            map_put(&indices, member_identity(before, level, member), (uint32_t)member);
    for (size_t member = 0; member < level_size(after, level); member++) {
        double load = relative_load(after, level, member);
        uint32_t earlier = load >= UNEVEN_FROM ? map_get(&indices, member_identity(after, level, member)) : MAP_ABSENT;
        if (earlier != MAP_ABSENT)
            offer_rise(&largest, (struct rise){member, relative_load(before, level, earlier), load});
    }
    map_free(&indices);
    return largest;
}

/* A waiting site's share of all time, or another's share of the useful time, which more waiting does not dilute. */
static double share_of(const struct rollup *rollup, uint32_t site, bool is_waiting)
{
    const struct site_figures *figures = rollup_figures(rollup, site);
    bool on_gpu = site_processor(rollup->job->catalog.sites.items[site]) == PROCESSOR_GPU;
    struct usage usage = on_gpu ? rollup->gpu.usage : rollup->usage;
    return figures ? wide_to_double(figures->weight) / wide_to_double(is_waiting ? usage.weight : usage.useful) : 0;
}

static struct rise find_risen_site(const struct rollup *before, const struct rollup *after, enum processor processor,
                                   bool is_waiting)
{
    struct rise largest = {0};
    array_each (figures, &after->sites) {
        const struct site_entry *site = rollup_site(after, figures);
        if (site_processor(site) == processor && !site_is_detail(site->kind) && !site->is_other &&
            category_is_waiting(site->category) == is_waiting)
            offer_rise(&largest, (struct rise){figures->site, share_of(before, figures->site, is_waiting),
                                               share_of(after, figures->site, is_waiting)});
    }
    return largest;
}

static void say_changes(struct buffer *text, const struct rollup *before, const struct rollup *after,
                        enum processor processor)
{
    enum level level = processor == PROCESSOR_GPU ? LEVEL_DEVICE
                       : after->ranks.count > 1   ? LEVEL_RANK
                       : after->nodes.count > 1   ? LEVEL_NODE
                                                  : LEVEL_THREAD;
    const char *joint = ": ";
    struct rise rise = find_risen_member(before, after, level);
    if (rise.to > 0) {
        buffer_printf(text, "%s", joint);
        say_member(text, after, level, rise.index);
        buffer_printf(text, " went from %.2f× to %.2f× the mean", rise.from, rise.to);
        joint = ", ";
    }
    for (int is_waiting = 0; is_waiting <= 1; is_waiting++) {
        rise = find_risen_site(before, after, processor, is_waiting);
        if (rise.to == 0)
            continue;
        buffer_printf(text, "%s", joint);
        say_site(text, after->job->catalog.sites.items[rise.index]);
        buffer_printf(text, " went from %.0f%% to %.0f%% of the %s", 100 * rise.from, 100 * rise.to,
                      is_waiting ? "time" : "work");
        joint = ", ";
    }
}

static void rollup_stretch(struct rollup *rollup, const struct analysis *analysis, struct query *query)
{
    query->has_from = query->has_to = true;
    query->node = analysis->rollup->query->node;
    rollup_build(rollup, analysis->rollup->job, query, span_of(analysis->rollup->job, query, analysis->now_ns), NULL);
}

static void report_slowdown(struct analysis *analysis, const struct pace *pace, const struct fall *fall)
{
    const struct job *job = analysis->rollup->job;
    int64_t began_ns = pace->steps.items[fall->step].from_ns - job->first_ns;
    double lost = 1 - fall->after / fall->before;
    struct buffer *text = analysis_add(analysis, FINDING_SLOWDOWN, 0);
    buffer_printf(text, "the job has slowed down since about %s after its start, to %.0f%% of its %s",
                  duration_label((double)began_ns).text, 100 * (1 - lost), pace->name);

    struct rollup before, after;
    struct query earlier = {.from_ns = began_ns - (int64_t)fall->after_ns, .to_ns = began_ns};
    struct query later = {.from_ns = began_ns, .to_ns = FOREVER_NS};
    rollup_stretch(&before, analysis, &earlier);
    rollup_stretch(&after, analysis, &later);
    say_changes(text, &before, &after, pace->processor);
    rollup_free(&before);
    rollup_free(&after);

    double span_ns = (double)(analysis->rollup->span.to_ns - analysis->rollup->span.from_ns);
    analysis_conclude(analysis, "its former pace", pace->processor, lost * fmin(fall->after_ns, span_ns));
}

void find_slowdown(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    if (rollup->span.kind == SPAN_STRETCH || !rollup->is_time || analysis_is_narrowed(analysis))
        return;
    struct pace pace = pace_of(rollup);
    struct fall fall = find_fall(&pace);
    if (fall.strength > 0 && recent_rate(&pace) < SLOWER_BELOW * fall.before)
        report_slowdown(analysis, &pace, &fall);
    pace_free(&pace);
}
