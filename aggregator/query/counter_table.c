#include "aggregator/query/counter_table.h"

#include "aggregator/query/sites.h"

void counter_table_add(struct counter_table *table, uint64_t owner)
{
    *array_push(table->rollup->budget, &table->owners) = owner;
}

static void collect_threads(struct counter_table *table, struct merge *merge, const struct node_figures *node)
{
    while (merge_next(merge) && key_kind(merge->key) <= ROW_THREAD_COUNTER) {
        if (key_kind(merge->key) < ROW_THREAD_COUNTER)
            continue;
        struct row row;
        merge_unpack(merge, &row);
        each_lane (lane, row.mask) {
            struct counter_sums *sums =
                keyed_find(&table->sums, node->first_thread + (size_t)key_block(row.key) * LANE_COUNT + lane);
            if (sums)
                counter_sums_add(sums, key_variant(row.key), key_site(row.key), row_at(&row, lane));
        }
    }
}

static struct counter_sums *sums_for_row(struct counter_table *table, uint64_t key, const struct node_figures *node)
{
    const struct rollup *rollup = table->rollup;
    enum owner_kind kind = table->kind;
    uint32_t site = key_site(key);
    if (kind == OWNER_FUNCTION)
        return keyed_find(&table->sums, counter_owner(site, 0));
    size_t device = node->first_device + key_device(key);
    if (!rollup->devices.items[device].shown)
        return NULL;
    if (kind == OWNER_ALL_GPUS)
        return keyed_find(&table->sums, 0);
    return keyed_find(&table->sums, counter_owner(kind == OWNER_DEVICE ? 0 : site, kind == OWNER_KERNEL ? 0 : device));
}

/* Whether any row of the site may have an owner in the table. */
static bool wants_site(const struct counter_table *table, uint32_t site)
{
    if (table->kind == OWNER_DEVICE)
        return site_matches(table->rollup->job->catalog.sites.items[site], table->rollup->query);
    return table->kind != OWNER_KERNEL || keyed_find(&table->sums, counter_owner(site, 0));
}

/* Sums need no order, so each sorted run is read alone, and its rows stay packed. */
static void collect_sites(struct counter_table *table, struct sorted_run_cursor *cursor, enum row_kind kind,
                          const struct node_figures *node)
{
    uint32_t site = MAP_ABSENT;
    bool is_wanted = false;
    do {
        uint64_t key = cursor->row.key;
        if (key_kind(key) != kind)
            continue;
        if (key_site(key) != site)
            is_wanted = wants_site(table, site = key_site(key));
        struct counter_sums *sums = is_wanted ? sums_for_row(table, key, node) : NULL;
        if (sums)
            counter_sums_add_packed(sums, &cursor->row);
    } while (key_kind(cursor->row.key) <= kind && sorted_run_next(cursor));
}

static void collect_node(struct counter_table *table, struct merge *merge, const struct node_figures *node)
{
    enum owner_kind owner = table->kind;
    enum row_kind kind = owner == OWNER_THREAD     ? ROW_THREAD_COUNTER
                         : owner == OWNER_FUNCTION ? ROW_SITE_COUNTER
                                                   : ROW_KERNEL_COUNTER;
    if (!(node->row_kinds & 1U << kind))
        return;
    span_merge(&table->rollup->span, &node->node->rows, merge);
    if (owner == OWNER_THREAD)
        collect_threads(table, merge, node);
    else
        array_each (cursor, &merge->cursors)
            collect_sites(table, cursor, kind, node);
}

static void empty_sums(struct counter_table *table)
{
    array_each (sums, &table->sums)
        counter_sums_free(sums);
    keyed_free(&table->sums);
}

static void collect(struct counter_table *table, size_t first)
{
    const struct rollup *rollup = table->rollup;
    const struct catalog *catalog = &rollup->job->catalog;
    size_t count = MIN(table->owners.count - first, rollup->budget->limit / 16 / counter_sums_size_max(catalog) + 1);
    bool is_anywhere = table->kind == OWNER_FUNCTION || table->kind == OWNER_KERNEL || table->kind == OWNER_ALL_GPUS;
    bool *is_needed = budget_alloc(rollup->budget, rollup->nodes.count);
    struct merge merge = {.budget = rollup->budget};
    empty_sums(table);
    table->sums.indices.budget = rollup->budget;
    table->first = first;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t owner = table->owners.items[first + i];
        *keyed_add(&table->sums, owner) = (struct counter_sums){.catalog = catalog};
        if (!is_anywhere)
            is_needed[table->kind == OWNER_THREAD ? rollup->threads.items[owner].node
                                                  : rollup->devices.items[(uint32_t)owner].node] = true;
    }
    for (size_t i = 0; i < rollup->nodes.count; i++)
        if (is_anywhere || is_needed[i])
            collect_node(table, &merge, &rollup->nodes.items[i]);
    merge_free(&merge);
    budget_free(rollup->budget, is_needed);
}

const struct counter_sums *counter_table_at(struct counter_table *table, size_t row)
{
    const struct rollup *rollup = table->rollup;
    if (table->kind == OWNER_NONE || !wide_is_zero(rollup->facts[FACT_NO_COUNTERS]) ||
        (table->kind == OWNER_THREAD && rollup_lacks_thread_counters(rollup)) ||
        (table->kind == OWNER_FUNCTION && rollup_is_by_thread(rollup)))
        return NULL;
    if (row < table->first || row >= table->first + table->sums.count)
        collect(table, row);
    return &table->sums.items[row - table->first];
}

void counter_table_free(struct counter_table *table)
{
    empty_sums(table);
    array_free(table->rollup->budget, &table->owners);
}
