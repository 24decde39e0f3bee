/* What the counters of a GPU's L2 cache say of its heaviest kernels. */
#include "aggregator/findings/findings.h"
#include "aggregator/query/counter_table.h"
#include "aggregator/query/sites.h"

#define SKEW_FROM 2.0
#define HIT_RATE_LOW_PCT 30.0
#define HIT_RATE_FAIR_PCT 50.0 /* what streaming gives, with two requests to a line */
#define LATENCY_HIGH_CYCLES 1000.0
#define LATENCY_USUAL_CYCLES 500.0
#define BOTTLENECK_FROM 0.25   /* of the busiest channel's count under any counter */
enum { KERNEL_COUNT_MAX = 2 }; /* for each kind of finding */

/* Minimums per dispatch. Its arguments and code cause a few reads, but every atomic is the program's own. */
enum { REQUESTS_MIN = 1000, ATOMICS_MIN = 32 };

/* Request counters; stall counters only mirror them. Of equally skewed ones, the first is named. */
static const struct request {
    const char *name, *noun;
    double count_min;
} requests[] = {
    {"TCC_ATOMIC", "atomics", ATOMICS_MIN},
    {"TCC_EA_ATOMIC", "fabric atomics", ATOMICS_MIN},
    {"TCC_READ", "reads", REQUESTS_MIN},
    {"TCC_WRITE", "writes", REQUESTS_MIN},
    {"TCC_REQ", "requests", REQUESTS_MIN},
    {"TCC_RW_REQ", "requests", REQUESTS_MIN},
    {"TCC_EA_RDREQ", "fabric reads", REQUESTS_MIN},
    {"TCC_EA_WRREQ", "fabric writes", REQUESTS_MIN},
    {"TCC_HIT", "hits", REQUESTS_MIN},
    {"TCC_MISS", "misses", REQUESTS_MIN},
};

static const struct request latencies[] = {
    {"read_latency_cycles", "read", REQUESTS_MIN},
    {"write_latency_cycles", "write", REQUESTS_MIN},
    {"atomic_latency_cycles", "atomic", ATOMICS_MIN},
};

/* One kernel on one device. */
struct candidate {
    struct analysis *analysis;
    const struct site_entry *kernel;
    size_t device;
    const struct counter_sums *sums;
    double calls, time_ns;
};

/* Begins the sentence. NULL if this kernel already has such a finding, or enough heavier kernels do. */
static struct buffer *add_finding(const struct candidate *candidate, enum finding_kind kind)
{
    size_t count = 0;
    array_each (finding, &candidate->analysis->findings) {
        if (finding->kind == kind && (finding->subject == candidate->kernel->key || ++count == KERNEL_COUNT_MAX))
            return NULL;
    }
    struct buffer *text = analysis_add(candidate->analysis, kind, candidate->kernel->key);
    say_member(text, candidate->analysis->rollup, LEVEL_DEVICE, candidate->device);
    buffer_printf(text, ": ");
    return text;
}

/* Fills `channels`, and returns the hottest one's count per dispatch; 0 if there are none. */
static double read_channels(const struct candidate *candidate, const struct request *request, struct channels *channels)
{
    uint32_t counter = catalog_find_counter(candidate->sums->catalog, request->name);
    struct subtotal subtotal = counter_total(candidate->sums, counter, candidate->calls);
    return counter_channels(candidate->sums, &subtotal, channels)
               ? wide_to_double(channels->totals[channels->hottest]) / subtotal.measured
               : 0;
}

static void report_hot_channel(const struct candidate *candidate, const struct request *request,
                               struct channels *channels)
{
    struct buffer *text = add_finding(candidate, FINDING_HOT_CHANNEL);
    if (!text)
        return;
    read_channels(candidate, request, channels);
    double hot_from =
        (wide_to_double(channels->totals[channels->hottest]) + channels->sum / (double)channels->present_count) / 2;
    double hot_sum = 0;
    size_t hot_count = 0;
    for (size_t channel = 0; channel < channels->count; channel++) {
        double total = wide_to_double(channels->totals[channel]);
        hot_count += total >= hot_from;
        hot_sum += total >= hot_from ? total : 0;
    }
    if (hot_count == 1)
        buffer_printf(text, "L2 channel %zu of %zu takes ", channels->hottest, channels->present_count);
    else
        buffer_printf(text, "%zu of %zu L2 channels take ", hot_count, channels->present_count);
    if (hot_sum == channels->sum)
        buffer_printf(text, "all");
    else
        buffer_printf(text, "%.0f%% of the", floor(100 * hot_sum / channels->sum));
    buffer_printf(text, " %s (%s) in ", request->noun, request->name);
    say_site(text, candidate->kernel);
    analysis_conclude(candidate->analysis, "spreading the addresses", PROCESSOR_GPU,
                      candidate->time_ns * (1 - 1 / channels->skew));
}

static void check_channels(const struct candidate *candidate)
{
    struct channels channels;
    double hottest[COUNT_OF(requests)], skews[COUNT_OF(requests)], busiest = 0, worst_skew = 0;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        hottest[i] = read_channels(candidate, &requests[i], &channels);
        skews[i] = channels.skew;
        busiest = fmax(busiest, hottest[i]);
    }
    const struct request *worst = NULL;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (hottest[i] >= fmax(requests[i].count_min, BOTTLENECK_FROM * busiest) && skews[i] >= SKEW_FROM &&
            skews[i] > UNEVEN_FROM * worst_skew) {
            worst = &requests[i];
            worst_skew = skews[i];
        }
    }
    if (worst)
        report_hot_channel(candidate, worst, &channels);
}

/* The named metric; NAN if its second input is under `count_min` per dispatch. */
static double metric_named(const struct candidate *candidate, const char *name, double count_min)
{
    struct subtotal inputs[METRIC_INPUT_COUNT_MAX];
    size_t metric = 0;
    while (strcmp(metrics[metric].name, name) != 0)
        metric++;
    return metric_choose_inputs(candidate->sums, metric, candidate->calls, inputs) == METRIC_READY &&
                   subtotal_value(&inputs[1]) >= count_min * inputs[1].measured
               ? metric_value(metric, inputs)
               : NAN;
}

static void check_hit_rate(const struct candidate *candidate)
{
    double rate_pct = metric_named(candidate, "hit_rate_pct", REQUESTS_MIN);
    rate_pct = isnan(rate_pct) ? counter_mean(candidate->sums, "L2CacheHit") : rate_pct;
    struct buffer *text = rate_pct < HIT_RATE_LOW_PCT ? add_finding(candidate, FINDING_LOW_HIT_RATE) : NULL;
    if (!text)
        return;
    buffer_printf(text, "only %.1f%% of L2 accesses hit in ", rate_pct);
    say_site(text, candidate->kernel);
    analysis_conclude(candidate->analysis, "hitting half of the time", PROCESSOR_GPU,
                      candidate->time_ns * (HIT_RATE_FAIR_PCT - rate_pct) / (100 - rate_pct));
}

static void check_latency(const struct candidate *candidate)
{
    struct peers cycles = {0};
    for (size_t i = 0; i < COUNT_OF(latencies); i++)
        peers_add(&cycles, fmax(metric_named(candidate, latencies[i].name, latencies[i].count_min), 0), i);
    struct buffer *text = cycles.max >= LATENCY_HIGH_CYCLES ? add_finding(candidate, FINDING_HIGH_LATENCY) : NULL;
    if (!text)
        return;
    buffer_printf(text, "a fabric %s takes %.0f cycles in ", latencies[cycles.heaviest].noun, cycles.max);
    say_site(text, candidate->kernel);
    analysis_conclude(candidate->analysis, "a usual latency", PROCESSOR_GPU,
                      candidate->time_ns * (1 - LATENCY_USUAL_CYCLES / cycles.max));
}

void find_cache_trouble(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    struct counter_table table = {rollup, .kind = OWNER_KERNEL_ON_DEVICE};
    array_each (ranked, &rollup->heaviest_pairs.best) {
        const struct kernel_on_device *pair = &rollup->pairs.items[ranked->number];
        counter_table_add(&table, counter_owner(pair->kernel, pair->device));
    }
    for (size_t row = 0; rollup->job->catalog.counters.count && row < table.owners.count; row++) {
        const struct kernel_on_device *pair = &rollup->pairs.items[rollup->heaviest_pairs.best.items[row].number];
        const struct site_entry *kernel = rollup->job->catalog.sites.items[pair->kernel];
        if (kernel->is_other || !site_matches(kernel, rollup->query) ||
            pair->time_ns < SAVING_SHARE_MIN * wide_to_double(rollup->devices.items[pair->device].work.usage.weight))
            continue;
        struct candidate candidate = {analysis,    kernel,       pair->device, counter_table_at(&table, row),
                                      pair->calls, pair->time_ns};
        if (!candidate.sums)
            break;
        check_channels(&candidate);
        check_hit_rate(&candidate);
        check_latency(&candidate);
    }
    counter_table_free(&table);
}
