#include "aggregator/model/stack_checks.h"

/* A flag for each of the part's site ids, as they will stand once its definitions are applied. The caller frees it. */
static bool *find_functions(struct budget *budget, const msgpack_object *part, const struct id_map *ids, size_t count)
{
    bool *is_function = budget_alloc(budget, count);
    for (size_t id = 0, known = ids ? ids->numbers[NAME_SITE].count : 0; id < known; id++)
        is_function[id] = (ids->numbers[NAME_SITE].items[id] & REF_CLASS) != REF_DETAIL;
    each_item (site, field(part, name_list_keys[NAME_SITE]))
        is_function[as_uint(field(site, "id"), 0)] =
            !field(site, "kind") || text_is(as_text(field(site, "kind")), site_kind_names[SITE_FUNCTION]);
    return is_function;
}

static bool are_functions(struct column sites, size_t count, const bool *is_function)
{
    bool are_all = true;
    for (size_t i = 0; i < count; i++)
        are_all &= is_function[column_at(sites, i)];
    return are_all;
}

struct weigher {
    const bool *is_function;
    size_t thread_count;
    uint64_t *room; /* for a sum of each thread */
};

/* Loops come mixed with functions, so their weights are made 0 in place of a branch for each row. */
static void sum_functions(const struct weigher *weigher, const struct table *table)
{
    enum { CHUNK_ROWS = 256 };
    for (size_t first = 0; first < table->rows; first += CHUNK_ROWS) {
        size_t count = MIN(table->rows - first, CHUNK_ROWS);
        struct column sites = column_from(table->columns[COLUMN_SITE], first);
        struct column weights = column_from(table->columns[COLUMN_WEIGHT], first);
        uint64_t kept[CHUNK_ROWS];
        WITH_FIXED_WIDTH(sites, WITH_FIXED_WIDTH(weights, for (size_t i = 0; i < count; i++) kept[i] =
                                                              htole64(column_at(weights, i) *
                                                                      weigher->is_function[column_at(sites, i)])));
        column_sum_by(column_from(table->columns[COLUMN_THREAD], first),
                      (struct column){(const uint8_t *)kept, sizeof *kept}, count, table->scale, weigher->room);
    }
}

/* Adds to the weight of each thread that of the table's stacks, of its functions, or of its time asleep. The last of
 * `sums` is for weight on no thread. */
static void sum_by_thread(const struct weigher *weigher, const struct table *table, struct wide *sums)
{
    struct column sites = table->columns[COLUMN_SITE], weights = table->columns[COLUMN_WEIGHT];
    struct column threads = table->kind == TABLE_SUMMARIES ? (struct column){0} : table->columns[COLUMN_THREAD];
    bool is_whole = table->kind == TABLE_STACKS || table->is_asleep;
    if (!table->heaviest || table->kind == TABLE_DISPATCHES ||
        (!is_whole && (table->kind == TABLE_OFF_CPU || !sites.width)))
        return;
    if (!threads.width || table->rows < weigher->thread_count || table_sum_could_wrap(table)) {
        for (size_t row = 0; row < table->rows; row++)
            if (is_whole || weigher->is_function[column_at(sites, row)])
                wide_add(&sums[column_at_or(threads, row, weigher->thread_count)],
                         wide_of(column_at(weights, row) * table->scale));
        return;
    }
    memset(weigher->room, 0, weigher->thread_count * sizeof *weigher->room);
    if (is_whole)
        column_sum_by(threads, weights, table->rows, table->scale, weigher->room);
    else
        sum_functions(weigher, table);
    for (size_t thread = 0; thread < weigher->thread_count; thread++)
        wide_add(&sums[thread], wide_of(weigher->room[thread]));
}

void stacks_check(struct budget *budget, struct checker *checker, const msgpack_object *part, const struct id_map *ids,
                  struct part_tables tables, const size_t name_counts[NAME_KIND_COUNT])
{
    bool *is_function = find_functions(budget, part, ids, name_counts[NAME_SITE]);
    size_t owner_count = name_counts[NAME_THREAD] + 1;
    size_t sum_count = 2 * owner_count; /* on the CPU, and asleep */
    struct wide *flat = budget_alloc(budget, 2 * sum_count * sizeof *flat), *stacked = flat + sum_count;
    struct weigher weigher = {is_function, owner_count - 1,
                              budget_resize(budget, NULL, owner_count * sizeof(uint64_t))};
    for (const struct table *table = tables.first; table < tables.end; table++) {
        const struct stack_columns *stacks = &table->stacks;
        sum_by_thread(&weigher, table, (table->kind == TABLE_STACKS ? stacked : flat) + table->is_asleep * owner_count);
        if (!are_functions(stacks->sites, stacks->frame_count, is_function))
            check_fail(checker, "a frame's `site` must be a function");
    }
    for (size_t i = 0; i < sum_count; i++)
        if (wide_compare(stacked[i], flat[i]) > 0)
            check_fail(checker, "`stacks` hold more weight than the same part gives those threads");
    budget_free(budget, weigher.room);
    budget_free(budget, flat);
    budget_free(budget, is_function);
}
