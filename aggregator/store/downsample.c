#include "aggregator/store/downsample.h"

#include "aggregator/store/write_buffer.h"

#define RISING_SHARE 0.02

enum fate { FATE_KEEP, FATE_DROP_DETAIL, FATE_MERGE };
enum { SITE_WEIGHT, SITE_FATE, SITE_LOST_DETAIL, SITE_CELL_COUNT };

/* Rows that stay are copied in order; what moves goes through a write buffer, and the two are added at the end. */
struct rewrite {
    struct sorted_run_writer kept;
    struct write_buffer moved;
};

static void rewrite_finish(struct rewrite *rewrite, struct sorted_run **sorted_run)
{
    write_buffer_close(&rewrite->moved);
    sorted_run_release(rewrite->moved.budget, *sorted_run);
    *sorted_run = sorted_run_finish(&rewrite->kept);
    sorted_run_absorb(rewrite->moved.budget, sorted_run, rewrite->moved.sorted_run);
}

static uint64_t total_key(uint32_t site)
{
    return row_key(ROW_SITE_TOTAL, site, 0, 0);
}

struct wide row_weight(const struct packed_row *packed)
{
    enum row_kind kind = key_kind(packed->key);
    if (kind == ROW_SITE || kind == ROW_ASLEEP)
        return packed_row_total(packed);
    if (kind == ROW_KERNEL)
        return wide_sum(
            packed_row_at(packed, KERNEL_TIME_NS),
            wide_difference(packed_row_at(packed, KERNEL_CALLS), packed_row_at(packed, KERNEL_TIMED_CALLS)));
    return kind == ROW_SITE_TOTAL ? packed_row_at(packed, TOTAL_WEIGHT) : wide_of(0);
}

void weigh_sites(const struct sorted_run *sorted_run, struct tally *weights)
{
    for (struct sorted_run_cursor cursor = sorted_run_begin(sorted_run); sorted_run_next(&cursor);) {
        uint64_t key = cursor.row.key;
        if (!key_has_site(key))
            continue;
        uint64_t *weight = tally_find(weights, key_site(key));
        if (!weight)
            weight = tally_append(weights, key_site(key));
        struct wide sum = wide_sum(wide_of(*weight), row_weight(&cursor.row));
        *weight = sum.high ? UINT64_MAX : sum.low;
    }
}

struct pass {
    struct catalog *catalog;
    const struct downsample_rule *rule;
    struct tally sites;
    double totals[PROCESSOR_COUNT];
    uint64_t evicted[PROCESSOR_COUNT];
    struct rewrite rewrite;
    KEYED(struct row) other_rows; /* of the sites (other) */
};

static bool is_marked(const struct downsample_rule *rule, uint64_t site)
{
    return rule->is_hot && site < rule->site_count && rule->is_hot[site];
}

bool rule_finds_hot(const struct downsample_rule *rule, uint64_t site, uint64_t weight, double total)
{
    return is_marked(rule, site) || (rule->is_standing && (double)weight > RISING_SHARE * total);
}

static bool is_hot(const struct pass *pass, uint64_t site, uint64_t weight)
{
    return rule_finds_hot(pass->rule, site, weight, pass->totals[site_processor(pass->catalog->sites.items[site])]);
}

static void add_totals(struct pass *pass)
{
    for (size_t i = 0; i < pass->sites.keys.count; i++) {
        const struct site_entry *site = pass->catalog->sites.items[pass->sites.keys.items[i]];
        if (!site_is_detail(site->kind))
            pass->totals[site_processor(site)] += (double)tally_at(&pass->sites, i)[SITE_WEIGHT];
    }
}

static int compare_weights(const void *a, const void *b)
{
    return ORDER(**(uint64_t *const *)a, **(uint64_t *const *)b);
}

/* Chooses the CPU sites or the kernels to merge into (other), lightest first, and returns the weight of the heaviest,
 * by which the error grows. That is allowed if it is at most 1/divisor of the weight merged now (no weight is merged
 * twice), or if the whole error stays within 1/divisor of the sorted run's weight. */
static uint64_t choose_merged(struct pass *pass, enum processor processor, double error_so_far)
{
    const struct downsample_rule *rule = pass->rule;
    ARRAY(uint64_t *) candidates = {0};
    double total = pass->totals[processor];
    for (size_t i = 0; i < pass->sites.keys.count; i++) {
        uint64_t number = pass->sites.keys.items[i], *cells = tally_at(&pass->sites, i);
        const struct site_entry *site = pass->catalog->sites.items[number];
        if (site_processor(site) == processor && !site_is_detail(site->kind) && !site->is_other &&
            !is_hot(pass, number, cells[SITE_WEIGHT]))
            *array_push(pass->catalog->budget, &candidates) = cells;
    }
    array_sort(&candidates, compare_weights);

    size_t count = rule->listed_max && candidates.count > rule->listed_max ? candidates.count - rule->listed_max : 0;
    double merged = 0;
    for (size_t i = 0; rule->error_divisor && i < candidates.count; i++) {
        double weight = (double)candidates.items[i][SITE_WEIGHT];
        merged += weight;
        if (weight * rule->error_divisor <= merged || (weight + error_so_far) * rule->error_divisor <= total)
            count = MAX(count, i + 1);
    }
    for (size_t i = 0; i < count; i++)
        candidates.items[i][SITE_FATE] = FATE_MERGE;
    uint64_t heaviest = count ? MAX(candidates.items[count - 1][SITE_WEIGHT], 1) : 0;
    array_free(pass->catalog->budget, &candidates);
    return heaviest;
}

static void decide_fates(struct pass *pass, const struct sorted_run *sorted_run)
{
    const struct downsample_rule *rule = pass->rule;
    struct sorted_run_cursor cursor = sorted_run_begin(sorted_run);
    struct packed_row facts =
        sorted_run_next(&cursor) && key_kind(cursor.row.key) == ROW_FACTS ? cursor.row : (struct packed_row){0};
    for (enum processor processor = 0; processor < PROCESSOR_COUNT; processor++)
        pass->evicted[processor] =
            choose_merged(pass, processor, wide_to_double(packed_row_at(&facts, evicted_fact(processor))));

    for (size_t i = 0; i < pass->sites.keys.count; i++) {
        uint32_t number = (uint32_t)pass->sites.keys.items[i];
        uint64_t *cells = tally_at(&pass->sites, i);
        struct site_entry *site = pass->catalog->sites.items[number];
        uint64_t evicted = pass->evicted[site_processor(site)];
        bool is_cold = !is_hot(pass, number, cells[SITE_WEIGHT]);
        if (site_is_detail(site->kind) && evicted && cells[SITE_WEIGHT] <= evicted && is_cold)
            cells[SITE_FATE] = FATE_MERGE;
        if (cells[SITE_FATE] == FATE_MERGE) {
            site->was_merged = true;
            cells[SITE_LOST_DETAIL] = true;
            continue;
        }
        if (rule->drop_all_detail || (rule->is_hot && is_cold))
            cells[SITE_FATE] = FATE_DROP_DETAIL;
        if (evicted && !site->is_other && !(rule->is_standing && is_marked(rule, number) && !site->was_merged))
            write_buffer_add(&pass->rewrite.moved, total_key(number), TOTAL_SPARED, evicted);
    }
}

static void flush_other_rows(struct pass *pass)
{
    array_each (row, &pass->other_rows)
        each_lane (lane, row->mask)
            write_buffer_add_wide(&pass->rewrite.moved, row->key, (uint32_t)lane, row_at(row, lane));
    keyed_free(&pass->other_rows);
}

/* Thousands of rows go to a few, so they are added up whole rather than through the write buffer lane by lane,
 * which makes a report on 20,000 kernels in 32M take 30% longer. */
static void move_lanes(struct pass *pass, const struct packed_row *packed, uint32_t site)
{
    uint64_t key = row_key(key_kind(packed->key), site, key_variant(packed->key), key_block(packed->key));
    struct row *row = keyed_find(&pass->other_rows, key);
    if (!row) {
        if (pass->other_rows.count * sizeof *row > pass->catalog->budget->limit / 32)
            flush_other_rows(pass);
        row = keyed_add(&pass->other_rows, key);
        row_begin(row, key, 1);
    }
    row_add_packed(row, packed);
}

/* Takes a row away from its site. The weight of a site that only loses detail stays with it, as a total. */
static void move_row(struct pass *pass, const struct packed_row *packed, enum fate fate)
{
    struct write_buffer *write_buffer = &pass->rewrite.moved;
    const struct row_kind_rules *rules = key_rules(packed->key);
    enum row_kind kind = key_kind(packed->key);
    uint32_t number = key_site(packed->key);
    const struct site_entry *site = pass->catalog->sites.items[number];
    if (rules->on_eviction == EVICT_DROP || (fate == FATE_MERGE && site_is_detail(site->kind)) ||
        (kind == ROW_SITE_TOTAL && !(packed->mask & 1U << TOTAL_WEIGHT)))
        return;
    uint32_t target = fate == FATE_DROP_DETAIL && rules->on_eviction == EVICT_MOVE_WEIGHT
                          ? number
                          : catalog_other(pass->catalog, site_processor(site), site->category);

    if (rules->on_eviction == EVICT_MOVE_WEIGHT)
        write_buffer_add_sampled(write_buffer, total_key(target), TOTAL_WEIGHT, row_weight(packed), packed->scale);
    else
        move_lanes(pass, packed, target);
    if (kind == ROW_KERNEL_COUNTER && key_device_part(packed->key) == 0) {
        write_buffer_add(write_buffer, total_key(target), TOTAL_COUNTERS_MOVED, 1);
        if (fate == FATE_DROP_DETAIL)
            write_buffer_add(write_buffer, total_key(number), TOTAL_COUNTERS_MOVED, 1);
    }
}

/* The fact that notes the loss, if the rule drops all rows of this kind; else 0. */
static enum fact fact_if_dropped(const struct downsample_rule *rule, enum row_kind kind)
{
    if (rule->is_history)
        return row_kinds[kind].history_fact;
    if (kind == ROW_THREAD_COUNTER && rule->drop_thread_counters)
        return FACT_NO_THREAD_COUNTERS;
    return kind == ROW_PLACEMENT && rule->drop_placement ? FACT_NO_PLACEMENT : 0;
}

static void downsample_row(struct pass *pass, const struct packed_row *row)
{
    const struct row_kind_rules *rules = key_rules(row->key);
    enum fact fact = fact_if_dropped(pass->rule, key_kind(row->key));
    if (fact) {
        write_buffer_add(&pass->rewrite.moved, row_key(ROW_FACTS, 0, 0, 0), fact, 1);
        return;
    }
    uint64_t *site = rules->subject != SUBJECT_INDEX ? tally_find(&pass->sites, key_site(row->key)) : NULL;
    enum fate fate = site ? (enum fate)site[SITE_FATE] : FATE_KEEP;
    /* (other) keeps its lanes. */
    bool loses_detail =
        fate == FATE_DROP_DETAIL && rules->is_detail &&
        (rules->on_eviction != EVICT_MOVE_LANES || !pass->catalog->sites.items[key_site(row->key)]->is_other);
    if (fate == FATE_MERGE || loses_detail) {
        site[SITE_LOST_DETAIL] = true;
        move_row(pass, row, fate);
    } else {
        sorted_run_write_packed(&pass->rewrite.kept, row);
    }
}

size_t downsample_sites(struct catalog *catalog, struct sorted_run **sorted_run, const struct downsample_rule *rule)
{
    struct pass pass = {catalog, rule, tally_make(catalog->budget, SITE_CELL_COUNT),
                        .rewrite = {.kept.spilled.budget = catalog->budget, .moved.budget = catalog->budget},
                        .other_rows.indices.budget = catalog->budget};
    weigh_sites(*sorted_run, &pass.sites);
    add_totals(&pass);
    decide_fates(&pass, *sorted_run);
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);)
        downsample_row(&pass, &cursor.row);
    flush_other_rows(&pass);
    for (uint32_t processor = 0; processor < PROCESSOR_COUNT; processor++)
        if (pass.evicted[processor])
            write_buffer_add(&pass.rewrite.moved, row_key(ROW_FACTS, 0, 0, 0), evicted_fact(processor),
                             pass.evicted[processor]);

    size_t changed = 0;
    for (size_t i = 0; i < pass.sites.keys.count; i++)
        changed += (size_t)tally_at(&pass.sites, i)[SITE_LOST_DETAIL];
    tally_free(&pass.sites);
    rewrite_finish(&pass.rewrite, sorted_run);
    return changed;
}

void renumber_threads(struct budget *budget, struct sorted_run **sorted_run, const struct renumbering *renumbering)
{
    struct rewrite rewrite = {.kept.spilled.budget = budget, .moved.budget = budget};
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);) {
        uint64_t key = cursor.row.key, leaving = 0;
        uint32_t first = key_block(key) * LANE_COUNT;
        each_lane (lane, key_rules(key)->by_thread ? cursor.row.mask : 0)
            leaving |= (uint64_t)(renumbering->numbers.items[first + lane] != first + lane) << lane;
        if (!leaving) {
            sorted_run_write_packed(&rewrite.kept, &cursor.row);
            continue;
        }
        struct row row;
        row_unpack(&row, &cursor.row);
        each_lane (lane, leaving) {
            uint32_t thread = first + (uint32_t)lane;
            if (renumbering->numbers.items[thread] == POOLED && key_rules(key)->on_eviction == EVICT_MOVE_WEIGHT)
                write_buffer_add_sampled(&rewrite.moved, total_key(key_site(key)), TOTAL_WEIGHT, row_at(&row, lane),
                                         row.scale);
            else
                write_buffer_add_sampled(&rewrite.moved, row_key(key_kind(key), key_site(key), key_variant(key), 0),
                                         renumbered(renumbering, thread), row_at(&row, lane),
                                         key_rules(key)->is_sampled ? row.scale : 0);
        }
        row.mask &= ~leaving;
        sorted_run_write(&rewrite.kept, &row);
    }
    rewrite_finish(&rewrite, sorted_run);
}

void merge_sites(struct budget *budget, struct sorted_run **sorted_run, const struct map *targets)
{
    struct rewrite rewrite = {.kept.spilled.budget = budget, .moved.budget = budget};
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);) {
        uint64_t key = cursor.row.key;
        uint32_t target = key_has_site(key) ? map_get(targets, key_site(key)) : MAP_ABSENT;
        if (target == MAP_ABSENT) {
            sorted_run_write_packed(&rewrite.kept, &cursor.row);
            continue;
        }
        /* What one site was spared of eviction says nothing of the other. */
        uint64_t lanes = cursor.row.mask & (key_kind(key) == ROW_SITE_TOTAL ? 1U << TOTAL_WEIGHT : UINT64_MAX);
        each_lane (lane, lanes)
            write_buffer_add_wide(&rewrite.moved, row_key(key_kind(key), target, key_variant(key), key_block(key)),
                                  (uint32_t)lane, packed_row_at(&cursor.row, lane));
    }
    rewrite_finish(&rewrite, sorted_run);
}
