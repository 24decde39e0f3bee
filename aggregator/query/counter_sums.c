#include "aggregator/query/counter_sums.h"

#include <math.h>
#include <stdio.h>

#include "base/vector.h"

struct variant_sums {
    struct wide lanes[COUNTER_LANE_COUNT];
    uint64_t masks[CHANNEL_COUNT_MAX / LANE_COUNT];
    size_t channel_count;
    uint64_t halves[]; /* the low half of each channel's sum, and then the high ones, so that vectors can add them */
};

static struct wide channel_sum(const struct variant_sums *variant, size_t channel)
{
    return (struct wide){variant->halves[channel], variant->halves[variant->channel_count + channel]};
}

static size_t variant_size(const struct variant_entry *variant)
{
    return sizeof(struct variant_sums) + variant->channel_count * sizeof(struct wide);
}

size_t counter_sums_size_max(const struct catalog *catalog)
{
    size_t size = sizeof(struct counter_sums);
    array_each (variant, &catalog->variants)
        size += variant_size(variant) + 4 * sizeof(void *);
    return size;
}

static struct variant_sums *add_variant(struct counter_sums *sums, uint32_t variant)
{
    const struct catalog *catalog = sums->catalog;
    struct variant_sums *added = budget_alloc(catalog->budget, variant_size(&catalog->variants.items[variant]));
    added->channel_count = catalog->variants.items[variant].channel_count;
    array_extend(catalog->budget, &sums->variants, catalog->variants.count);
    return sums->variants.items[variant] = added;
}

static inline struct variant_sums *open_variant(struct counter_sums *sums, uint32_t variant)
{
    struct variant_sums *found = variant < sums->variants.count ? sums->variants.items[variant] : NULL;
    return found ? found : add_variant(sums, variant);
}

void counter_sums_add(struct counter_sums *sums, uint32_t variant, enum counter_lane lane, struct wide value)
{
    wide_add(&open_variant(sums, variant)->lanes[lane], value);
}

void counter_sums_add_row(struct counter_sums *sums, const struct row *row)
{
    struct variant_sums *variant = open_variant(sums, key_counter_variant(row->key));
    each_lane (lane, row->mask)
        wide_add(&variant->lanes[lane], row_at(row, lane));
}

static inline void add_with_carry(uint64_t *restrict low, uint64_t *restrict high, uint64_t value)
{
    *low += value;
    *high += *low < value;
}

VECTORISED void counter_sums_add_packed(struct counter_sums *sums, const struct packed_row *row)
{
    struct variant_sums *variant = open_variant(sums, key_counter_variant(row->key));
    uint32_t part = key_kind(row->key) == ROW_KERNEL_COUNTER ? key_device_part(row->key) : 0;
    struct column values = row->low;
    size_t at = 0, count = row->count;
    bool is_plain = row->scale == 1 && !row->high.width;
    if (!part) {
        each_lane (lane, row->mask)
            wide_add(&variant->lanes[lane], is_plain ? wide_of(column_at(values, at++)) : packed_row_at(row, lane));
        return;
    }
    uint64_t *low = variant->halves + (part - 1) * LANE_COUNT, *high = low + variant->channel_count;
    variant->masks[part - 1] |= row->mask;
    if (is_plain && row->mask == first_lanes(count)) {
        WITH_FIXED_WIDTH(values, for (; at < count; at++) add_with_carry(low + at, high + at, column_at(values, at)));
        return;
    }
    each_lane (lane, row->mask) {
        struct wide value = is_plain ? wide_of(column_at(values, at++)) : packed_row_at(row, lane);
        add_with_carry(low + lane, high + lane, value.low);
        high[lane] += value.high;
    }
}

void counter_sums_free(struct counter_sums *sums)
{
    array_each (variant, &sums->variants)
        budget_free(sums->catalog->budget, *variant);
    array_free(sums->catalog->budget, &sums->variants);
}

/* Moves `*number` on to the subtotal's next variant that has sums. Start it at MAP_ABSENT. */
static const struct variant_sums *next_variant(const struct counter_sums *sums, const struct subtotal *subtotal,
                                               uint32_t *number)
{
    const struct variant_entry *variants = sums->catalog->variants.items;
    *number =
        *number == MAP_ABSENT ? sums->catalog->counters.items[subtotal->counter].first_variant : variants[*number].next;
    for (; *number != MAP_ABSENT; *number = variants[*number].next)
        if (*number < sums->variants.count && sums->variants.items[*number] &&
            (variants[*number].channel_count > 0) == subtotal->by_channel &&
            (variants[*number].pairing & subtotal->pairing) == subtotal->pairing)
            return sums->variants.items[*number];
    return NULL;
}

static struct subtotal read_counter(const struct counter_sums *sums, uint32_t counter, bool by_channel,
                                    uint16_t pairing)
{
    struct subtotal subtotal = {.by_channel = by_channel, .counter = counter, .pairing = pairing};
    struct wide billionths = {0};
    uint32_t number = MAP_ABSENT;
    for (const struct variant_sums *variant;
         counter != MAP_ABSENT && (variant = next_variant(sums, &subtotal, &number));) {
        subtotal.measured += wide_to_double(variant->lanes[COUNTER_MEASURED]);
        wide_add(&subtotal.whole, variant->lanes[COUNTER_WHOLE]);
        wide_add(&billionths, variant->lanes[COUNTER_NANOS]);
        for (size_t channel = 0; channel < variant->channel_count; channel++)
            wide_add(&subtotal.whole, channel_sum(variant, channel));
    }
    subtotal.billionths = wide_divide(&billionths, NANOS_PER_UNIT);
    wide_add(&subtotal.whole, billionths);
    subtotal.exists = subtotal.measured > 0 || subtotal_value(&subtotal) > 0;
    return subtotal;
}

struct subtotal counter_total(const struct counter_sums *sums, uint32_t counter, double calls)
{
    struct subtotal total = read_counter(sums, counter, true, 0), scalar = read_counter(sums, counter, false, 0);
    if (!total.exists)
        return scalar;
    /* Adding the scalar would count twice if some dispatches reported both it and the channels. */
    if (total.measured + scalar.measured <= calls) {
        wide_add(&total.whole, scalar.whole);
        total.billionths = scalar.billionths;
        total.measured += scalar.measured;
    }
    return total;
}

double counter_mean(const struct counter_sums *sums, const char *name)
{
    array_each (counter, &sums->catalog->counters) {
        if (counter->is_mean && strcmp(counter->name, name) == 0) {
            struct subtotal sum = counter_total(sums, (uint32_t)(counter - sums->catalog->counters.items), 0);
            return subtotal_value(&sum) / sum.measured;
        }
    }
    return NAN;
}

bool counter_channels(const struct counter_sums *sums, const struct subtotal *subtotal, struct channels *channels)
{
    channels->count = channels->present_count = channels->hottest = 0;
    channels->sum = 0;
    uint32_t number = MAP_ABSENT;
    for (const struct variant_sums *variant;
         subtotal->by_channel && (variant = next_variant(sums, subtotal, &number));) {
        for (size_t block = 0; block < COUNT_OF(variant->masks); block++) {
            each_lane (lane, variant->masks[block]) {
                size_t channel = block * LANE_COUNT + (size_t)lane;
                for (; channels->count <= channel; channels->count++) {
                    channels->exists[channels->count] = false;
                    channels->totals[channels->count] = wide_of(0);
                }
                channels->exists[channel] = true;
                wide_add(&channels->totals[channel], channel_sum(variant, channel));
            }
        }
    }
    for (size_t channel = 0; channel < channels->count; channel++) {
        if (!channels->exists[channel])
            continue;
        if (channels->present_count++ == 0 ||
            wide_compare(channels->totals[channel], channels->totals[channels->hottest]) > 0)
            channels->hottest = channel;
        channels->sum += wide_to_double(channels->totals[channel]);
    }
    channels->skew = channels->count && channels->sum > 0 ? wide_to_double(channels->totals[channels->hottest]) *
                                                                (double)channels->present_count / channels->sum
                                                          : NAN;
    return channels->count > 0;
}

double counter_worst_skew(const struct counter_sums *sums)
{
    struct channels channels;
    double worst = 0;
    for (uint32_t counter = 0; sums->variants.count && counter < sums->catalog->counters.count; counter++)
        if (counter_channels(sums, &(struct subtotal){.by_channel = true, .counter = counter}, &channels) &&
            channels.skew > worst && counter_is_traffic(sums->catalog->counters.items[counter].name))
            worst = channels.skew;
    return worst;
}

/* The counter's total over the channels that it has, else its scalar, else `X_sum`. */
static struct subtotal read_input(const struct counter_sums *sums, const char *name, uint16_t pairing, double calls)
{
    uint32_t counter = catalog_find_counter(sums->catalog, name);
    struct subtotal subtotal = read_counter(sums, counter, true, pairing);
    if (!subtotal.exists)
        subtotal = read_counter(sums, counter, false, pairing);
    else if (!pairing)
        subtotal = counter_total(sums, counter, calls);
    if (subtotal.exists)
        return subtotal;
    char sum_name[64];
    snprintf(sum_name, sizeof sum_name, "%s_sum", name);
    return read_counter(sums, catalog_find_counter(sums->catalog, sum_name), false, pairing);
}

static enum metric_state read_inputs(const struct counter_sums *sums, size_t metric, uint16_t pairing, double calls,
                                     struct subtotal *inputs)
{
    bool alike = true;
    for (size_t i = 0; i < metric_input_count(&metrics[metric]); i++) {
        inputs[i] = read_input(sums, metrics[metric].inputs[i], pairing, calls);
        if (!inputs[i].exists)
            return METRIC_LACKS_INPUTS;
        alike &= inputs[i].measured == inputs[0].measured;
    }
    return alike && (pairing || inputs[0].measured >= calls) ? METRIC_READY : METRIC_UNPAIRED;
}

enum metric_state metric_choose_inputs(const struct counter_sums *sums, size_t metric, double calls,
                                       struct subtotal inputs[METRIC_INPUT_COUNT_MAX])
{
    enum metric_state state = read_inputs(sums, metric, 0, calls, inputs);
    if (state != METRIC_UNPAIRED)
        return state;
    struct subtotal paired[METRIC_INPUT_COUNT_MAX] = {0};
    if (read_inputs(sums, metric, (uint16_t)(1U << metric), calls, paired) == METRIC_READY) {
        memcpy(inputs, paired, sizeof paired);
        return METRIC_READY;
    }
    /* A CPU's events that were sampled one by one each stand for the whole run. */
    return calls == 0 ? METRIC_READY : METRIC_UNPAIRED;
}

double metric_value(size_t metric, const struct subtotal inputs[METRIC_INPUT_COUNT_MAX])
{
    double values[METRIC_INPUT_COUNT_MAX] = {0};
    for (size_t i = 0; i < metric_input_count(&metrics[metric]); i++)
        values[i] = subtotal_value(&inputs[i]);
    return metrics[metric].formula(values);
}
