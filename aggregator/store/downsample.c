#include "aggregator/store/downsample.h"

#include "aggregator/store/write_buffer.h"

#define RISING_SHARE 0.02

enum fate { FATE_KEEP, FATE_STRIP, FATE_FOLD };
enum { SITE_WEIGHT, SITE_FATE, SITE_LOST_DETAIL, SITE_CELL_COUNT };

/* Rows that stay are copied in order; what moves goes through a write buffer, and the two are added at the end. */
struct rewrite {
    struct sorted_run_writer kept;
    struct write_buffer moved;
};

static struct rewrite rewrite_begin(struct budget *budget)
{
    return (struct rewrite){.kept.spilled.budget = budget, .moved.budget = budget};
}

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

static uint64_t saturated(struct wide value)
{
    return value.high ? UINT64_MAX : value.low;
}

bool kind_has_site(enum row_kind kind)
{
    return kind == ROW_SITE || kind == ROW_SITE_TOTAL || kind == ROW_SITE_COUNTER || kind >= ROW_KERNEL;
}

struct wide row_weight(const struct packed_row *packed)
{
    enum row_kind kind = key_kind(packed->key);
    if (kind == ROW_SITE)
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
        if (!kind_has_site(key_kind(key)))
            continue;
        uint64_t *weight = tally_find(weights, key_site(key));
        if (!weight)
            weight = tally_append(weights, key_site(key));
        *weight = saturated(wide_sum(wide_of(*weight), row_weight(&cursor.row)));
    }
}

struct folding {
    struct catalog *catalog;
    const struct fold_rule *rule;
    struct tally sites;
    double totals[FAMILY_COUNT];
    uint64_t evicted[FAMILY_COUNT];
    struct rewrite rewrite;
    struct map heir_places; /* by key */
    ARRAY(struct row) heirs;
};

static bool is_marked(const struct fold_rule *rule, uint64_t site)
{
    return rule->is_hot && site < rule->site_count && rule->is_hot[site];
}

static bool is_hot(const struct folding *folding, uint64_t site, uint64_t weight)
{
    const struct fold_rule *rule = folding->rule;
    double total = folding->totals[site_family(folding->catalog->sites.items[site])];
    return is_marked(rule, site) || (rule->is_standing && (double)weight > RISING_SHARE * total);
}

static void add_totals(struct folding *folding)
{
    for (size_t i = 0; i < folding->sites.keys.count; i++) {
        const struct site_entry *site = folding->catalog->sites.items[folding->sites.keys.items[i]];
        if (!site_is_detail(site->kind))
            folding->totals[site_family(site)] += (double)tally_at(&folding->sites, i)[SITE_WEIGHT];
    }
}

static int compare_weights(const void *a, const void *b)
{
    return ORDER(**(uint64_t *const *)a, **(uint64_t *const *)b);
}

/* Chooses the sites of one family to fold, lightest first, and returns the weight of the heaviest.
 *
 * Either of two conditions allows a step. One: it adds to the error at most 1/divisor of the weight that it folds,
 * which is folded only once. Two: the error, with all that it had, is at most 1/divisor of the sorted run's weight. */
static uint64_t choose_folded(struct folding *folding, enum family family, double error_so_far)
{
    const struct fold_rule *rule = folding->rule;
    ARRAY(uint64_t *) candidates = {0};
    double total = folding->totals[family];
    for (size_t i = 0; i < folding->sites.keys.count; i++) {
        uint64_t number = folding->sites.keys.items[i], *cells = tally_at(&folding->sites, i);
        const struct site_entry *site = folding->catalog->sites.items[number];
        if (site_family(site) == family && !site_is_detail(site->kind) && !site->is_other &&
            !is_hot(folding, number, cells[SITE_WEIGHT]))
            *array_push(folding->catalog->budget, &candidates) = cells;
    }
    array_sort(&candidates, compare_weights);

    size_t count = rule->listed_max && candidates.count > rule->listed_max ? candidates.count - rule->listed_max : 0;
    double folded = 0;
    for (size_t i = 0; rule->error_divisor && i < candidates.count; i++) {
        double weight = (double)candidates.items[i][SITE_WEIGHT];
        folded += weight;
        if (weight * rule->error_divisor <= folded || (weight + error_so_far) * rule->error_divisor <= total)
            count = MAX(count, i + 1);
    }
    for (size_t i = 0; i < count; i++)
        candidates.items[i][SITE_FATE] = FATE_FOLD;
    uint64_t heaviest = count ? MAX(candidates.items[count - 1][SITE_WEIGHT], 1) : 0;
    array_free(folding->catalog->budget, &candidates);
    return heaviest;
}

static void decide_fates(struct folding *folding, const struct sorted_run *sorted_run)
{
    const struct fold_rule *rule = folding->rule;
    struct sorted_run_cursor cursor = sorted_run_begin(sorted_run);
    struct packed_row facts =
        sorted_run_next(&cursor) && key_kind(cursor.row.key) == ROW_FACTS ? cursor.row : (struct packed_row){0};
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        folding->evicted[family] =
            choose_folded(folding, family, wide_to_double(packed_row_at(&facts, FACT_EVICTED + family)));

    for (size_t i = 0; i < folding->sites.keys.count; i++) {
        uint32_t number = (uint32_t)folding->sites.keys.items[i];
        uint64_t *cells = tally_at(&folding->sites, i);
        struct site_entry *site = folding->catalog->sites.items[number];
        uint64_t evicted = folding->evicted[site_family(site)];
        bool is_cold = !is_hot(folding, number, cells[SITE_WEIGHT]);
        if (site_is_detail(site->kind) && evicted && cells[SITE_WEIGHT] <= evicted && is_cold)
            cells[SITE_FATE] = FATE_FOLD;
        if (cells[SITE_FATE] == FATE_FOLD) {
            site->was_folded = true;
            cells[SITE_LOST_DETAIL] = true;
            continue;
        }
        if (rule->strip_all || (rule->is_hot && is_cold))
            cells[SITE_FATE] = FATE_STRIP;
        if (evicted && !site->is_other && !(rule->is_standing && is_marked(rule, number) && !site->was_folded))
            write_buffer_add(&folding->rewrite.moved, total_key(number), TOTAL_SPARED, evicted);
    }
}

static void release_heirs(struct folding *folding)
{
    array_each (row, &folding->heirs)
        each_lane (lane, row->mask)
            write_buffer_add_wide(&folding->rewrite.moved, row->key, (uint32_t)lane, row_at(row, lane));
    array_free(folding->catalog->budget, &folding->heirs);
    map_free(&folding->heir_places);
}

/* Thousands of rows go to a few, so they are added up whole rather than through the write buffer lane by lane. */
static void move_lanes(struct folding *folding, const struct packed_row *packed, uint32_t site)
{
    struct budget *budget = folding->catalog->budget;
    uint64_t key = row_key(key_kind(packed->key), site, key_column(packed->key), key_block(packed->key));
    uint32_t place = map_get(&folding->heir_places, key);
    if (place == MAP_ABSENT) {
        if (folding->heirs.count * sizeof(struct row) > budget->limit / 32)
            release_heirs(folding);
        place = (uint32_t)folding->heirs.count;
        map_put(&folding->heir_places, key, place);
        row_begin(array_push(budget, &folding->heirs), key, 1);
    }
    row_add_packed(&folding->heirs.items[place], packed);
}

/* Takes a row away from a site that is stripped or folded. */
static void move_row(struct folding *folding, const struct packed_row *packed, enum fate fate)
{
    struct write_buffer *write_buffer = &folding->rewrite.moved;
    enum row_kind kind = key_kind(packed->key);
    uint32_t number = key_site(packed->key);
    const struct site_entry *site = folding->catalog->sites.items[number];
    if (kind == ROW_STATED_SPREAD || (fate == FATE_FOLD && site_is_detail(site->kind)) ||
        (kind == ROW_SITE_TOTAL && !(packed->mask & 1U << TOTAL_WEIGHT)))
        return;
    uint32_t heir = fate == FATE_STRIP && kind == ROW_SITE
                        ? number
                        : catalog_other(folding->catalog, site_family(site), site->category);

    if (kind == ROW_SITE || kind == ROW_SITE_TOTAL)
        write_buffer_add_wide(write_buffer, total_key(heir), TOTAL_WEIGHT, row_weight(packed));
    else
        move_lanes(folding, packed, heir);
    if (kind == ROW_KERNEL_COUNTER && key_device_part(packed->key) == 0) {
        write_buffer_add(write_buffer, total_key(heir), TOTAL_COUNTERS_MOVED, 1);
        if (fate == FATE_STRIP)
            write_buffer_add(write_buffer, total_key(number), TOTAL_COUNTERS_MOVED, 1);
    }
}

static void fold_row(struct folding *folding, const struct packed_row *row)
{
    const struct fold_rule *rule = folding->rule;
    enum row_kind kind = key_kind(row->key);
    if (kind == ROW_PLACEMENT && (rule->thin || rule->drop_placement)) {
        write_buffer_add(&folding->rewrite.moved, row_key(ROW_FACTS, 0, 0, 0), FACT_NO_PLACEMENT, 1);
        return;
    }
    if (rule->thin && (kind == ROW_THREAD_COUNTER || kind == ROW_SITE_COUNTER || kind == ROW_KERNEL_COUNTER)) {
        write_buffer_add(&folding->rewrite.moved, row_key(ROW_FACTS, 0, 0, 0), FACT_NO_COUNTERS, 1);
        return;
    }
    uint64_t *site = kind_has_site(kind) ? tally_find(&folding->sites, key_site(row->key)) : NULL;
    enum fate fate = site ? (enum fate)site[SITE_FATE] : FATE_KEEP;
    bool is_detail = kind == ROW_SITE ||
                     (kind == ROW_KERNEL_COUNTER && !folding->catalog->sites.items[key_site(row->key)]->is_other);
    if (fate == FATE_FOLD || (fate == FATE_STRIP && is_detail)) {
        site[SITE_LOST_DETAIL] = true;
        move_row(folding, row, fate);
    } else {
        sorted_run_write_packed(&folding->rewrite.kept, row);
    }
}

size_t fold_sites(struct catalog *catalog, struct sorted_run **sorted_run, const struct fold_rule *rule)
{
    struct folding folding = {catalog, rule, tally_make(catalog->budget, SITE_CELL_COUNT),
                              .rewrite = rewrite_begin(catalog->budget), .heir_places.budget = catalog->budget};
    weigh_sites(*sorted_run, &folding.sites);
    add_totals(&folding);
    decide_fates(&folding, *sorted_run);
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);)
        fold_row(&folding, &cursor.row);
    release_heirs(&folding);
    for (uint32_t family = 0; family < FAMILY_COUNT; family++)
        if (folding.evicted[family])
            write_buffer_add(&folding.rewrite.moved, row_key(ROW_FACTS, 0, 0, 0), FACT_EVICTED + family,
                             folding.evicted[family]);

    size_t changed = 0;
    for (size_t i = 0; i < folding.sites.keys.count; i++)
        changed += (size_t)tally_at(&folding.sites, i)[SITE_LOST_DETAIL];
    tally_free(&folding.sites);
    rewrite_finish(&folding.rewrite, sorted_run);
    return changed;
}

void fold_threads(struct budget *budget, struct sorted_run **sorted_run, const uint64_t *victims, uint32_t pool)
{
    struct rewrite rewrite = rewrite_begin(budget);
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);) {
        uint64_t key = cursor.row.key;
        uint64_t leaving = kind_is_by_thread(key_kind(key)) ? cursor.row.mask & victims[key_block(key)] : 0;
        if (!leaving) {
            sorted_run_write_packed(&rewrite.kept, &cursor.row);
            continue;
        }
        struct row row;
        row_unpack(&row, &cursor.row);
        if (key_kind(key) == ROW_SITE)
            write_buffer_add_wide(&rewrite.moved, total_key(key_site(key)), TOTAL_WEIGHT, row_total(&row, leaving));
        else
            write_buffer_add_wide(&rewrite.moved, row_key(key_kind(key), key_site(key), key_column(key), 0), pool,
                                  row_total(&row, leaving));
        row.mask &= ~leaving;
        sorted_run_write(&rewrite.kept, &row);
    }
    rewrite_finish(&rewrite, sorted_run);
}
