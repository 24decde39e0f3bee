/* The counters of one thread, site, kernel, device or job over a span, and derived metrics. */
#pragma once

#include "aggregator/query/metrics.h"
#include "aggregator/store/catalog.h"

struct counter_sums {
    const struct catalog *catalog;
    ARRAY(struct variant_sums *) variants; /* NULL for a variant without values */
};

/* The most bytes that one `counter_sums` can take. */
size_t counter_sums_size_max(const struct catalog *catalog);

void counter_sums_add(struct counter_sums *sums, uint32_t variant, enum counter_lane lane, struct wide value);

/* For a row whose lanes are an enum counter_lane. */
void counter_sums_add_row(struct counter_sums *sums, const struct row *row);

/* Likewise, or for a row of channels. */
void counter_sums_add_packed(struct counter_sums *sums, const struct packed_row *row);
void counter_sums_free(struct counter_sums *sums);

/* Some of a counter's variants, added up. */
struct subtotal {
    bool exists, by_channel;
    uint32_t counter;
    uint16_t pairing; /* only the variants that have these bits */
    struct wide whole;
    uint32_t billionths;
    double measured;
};

static inline double subtotal_value(const struct subtotal *subtotal)
{
    return wide_to_double(subtotal->whole) + subtotal->billionths / 1e9;
}

/* `calls` is how many dispatches there were, or 0 on a CPU. */
struct subtotal counter_total(const struct counter_sums *sums, uint32_t counter, double calls);

/* The value of an averaged (not summed) counter; NAN if absent. */
double counter_mean(const struct counter_sums *sums, const char *name);

struct channels {
    size_t count; /* 1 + the highest channel number */
    bool exists[CHANNEL_COUNT_MAX];
    struct wide totals[CHANNEL_COUNT_MAX];
    size_t present_count, hottest;
    double sum, skew; /* the skew is NAN if all are 0 */
};

/* Fills in the per-channel totals; false if there are none. */
bool counter_channels(const struct counter_sums *sums, const struct subtotal *subtotal, struct channels *channels);

/* The highest skew among the counters of traffic, or 0. */
double counter_worst_skew(const struct counter_sums *sums);

/* Chooses a metric's inputs so that they come from the same dispatches. */
enum metric_state { METRIC_LACKS_INPUTS, METRIC_UNPAIRED, METRIC_READY };
enum metric_state metric_choose_inputs(const struct counter_sums *sums, size_t metric, double calls,
                                       struct subtotal inputs[METRIC_INPUT_COUNT_MAX]);
double metric_value(size_t metric, const struct subtotal inputs[METRIC_INPUT_COUNT_MAX]);
