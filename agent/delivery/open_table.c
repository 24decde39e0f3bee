#include "agent/delivery/open_table.h"

#include <assert.h>

#include "agent/delivery/downgrade.h"
#include "base/vector.h"

enum { NOT_SENT = COLUMN_NAME_COUNT, CELL_COUNT_MAX = CELL_SHARE_DEVIATION + 1 };

static const struct layout {
    size_t cell_count;
    enum table_kind kind;
    unsigned first_id, second_id;
    unsigned cells[CELL_COUNT_MAX]; /* the column that each becomes */
} layouts[SHAPE_COUNT] = {
    [SHAPE_THREAD_SITE] = {3, TABLE_THREADS, COLUMN_THREAD, COLUMN_SITE, {NOT_SENT, COLUMN_WEIGHT, COLUMN_MEASURED}},
    [SHAPE_THREAD_CPU] = {2, TABLE_THREADS, COLUMN_THREAD, COLUMN_CPU, {NOT_SENT, COLUMN_WEIGHT}},
    [SHAPE_THREAD_ALONE] = {3, TABLE_THREADS, COLUMN_THREAD, NOT_SENT, {NOT_SENT, NOT_SENT, COLUMN_MEASURED}},
    [SHAPE_TIMED_DISPATCH] = {6,
                              TABLE_DISPATCHES,
                              COLUMN_DEVICE,
                              COLUMN_KERNEL,
                              {NOT_SENT, COLUMN_DURATION, COLUMN_MEASURED, COLUMN_CALLS, COLUMN_MIN, COLUMN_MAX}},
    [SHAPE_UNTIMED_DISPATCH] =
        {4, TABLE_DISPATCHES, COLUMN_DEVICE, COLUMN_KERNEL, {NOT_SENT, NOT_SENT, COLUMN_MEASURED, COLUMN_CALLS}},
    [SHAPE_LISTED_DISPATCH] = {1, TABLE_DISPATCHES, COLUMN_DEVICE, COLUMN_KERNEL, {COLUMN_DURATION}},
    [SHAPE_SITE_SUMMARY] = {3, TABLE_SUMMARIES, NOT_SENT, COLUMN_SITE, {NOT_SENT, COLUMN_WEIGHT, COLUMN_MEASURED}},
    [SHAPE_SITE_SPREAD] = {7,
                           TABLE_SUMMARIES,
                           NOT_SENT,
                           COLUMN_SITE,
                           {NOT_SENT, COLUMN_WEIGHT, COLUMN_MEASURED, COLUMN_THREADS, COLUMN_DEVIATION, COLUMN_MAX,
                            COLUMN_SHARE_DEVIATION}},
    [SHAPE_THREAD_CALL] = {3, TABLE_THREADS, COLUMN_THREAD, COLUMN_SITE, {NOT_SENT, COLUMN_WEIGHT, COLUMN_MEASURED}},
    [SHAPE_CALL_SUMMARY] = {3, TABLE_SUMMARIES, NOT_SENT, COLUMN_SITE, {NOT_SENT, COLUMN_WEIGHT, COLUMN_MEASURED}},
    [SHAPE_ASLEEP_IN_CALL] = {2, TABLE_OFF_CPU, COLUMN_THREAD, COLUMN_SITE, {NOT_SENT, COLUMN_WEIGHT}},
    [SHAPE_ASLEEP] = {2, TABLE_OFF_CPU, COLUMN_THREAD, NOT_SENT, {NOT_SENT, COLUMN_WEIGHT}},
    [SHAPE_RUNQUEUE] = {2, TABLE_OFF_CPU, COLUMN_THREAD, NOT_SENT, {NOT_SENT, COLUMN_WEIGHT}},
    [SHAPE_JOB_SUMMARY] = {3, TABLE_SUMMARIES, NOT_SENT, NOT_SENT, {NOT_SENT, NOT_SENT, COLUMN_MEASURED}},
};

struct open_table *open_table_create(struct budget *budget, enum shape shape, const struct counter_set *set)
{
    struct open_table *table = budget_alloc(budget, sizeof *table);
    table->shape = shape;
    table->rows = tally_make(budget, layouts[shape].cell_count + (set ? set->width : 0));
    if (set) {
        table->set = counter_set_create(budget, set->counters, set->count);
        table->counter_ids = budget_alloc(budget, set->count * sizeof *table->counter_ids);
    }
    return table;
}

void open_table_destroy(struct open_table *table)
{
    struct budget *budget = table->rows.rows.budget;
    counter_set_destroy(table->set);
    tally_free(&table->rows);
    budget_free(budget, table->counter_ids);
    budget_free(budget, table);
}

/* Adds to the key's `row`, or to a new one if that is NULL or could overflow. `bits` are those of all that is added. */
static inline uint64_t *add_amount(struct open_table *table, uint64_t *row, uint64_t key, uint64_t amount,
                                   uint64_t bits)
{
    if (!row || row[CELL_BOUND] + bits < bits || table->shape == SHAPE_SITE_SPREAD)
        row = tally_append(&table->rows, key);
    row[CELL_BOUND] += bits;
    row[CELL_AMOUNT] += amount;
    return row;
}

VECTORISED uint64_t *open_table_add(struct open_table *table, uint64_t key, uint64_t amount,
                                    const struct counter_values *counts)
{
    size_t value_count = table->set ? table->set->width : 0;
    uint64_t measured = value_count ? MAX(counts->measured, 1) : 0;
    uint64_t bits = amount | measured | 1;
    for (size_t i = 0; i < value_count; i++)
        bits |= counts->values[i];

    uint64_t *row = add_amount(table, tally_find(&table->rows, key), key, amount, bits);
    if (value_count) {
        row[CELL_MEASURED] += measured;
        uint64_t *restrict sums = row + layouts[table->shape].cell_count;
        const uint64_t *restrict values = counts->values;
        for (size_t i = 0; i < value_count; i++)
            sums[i] += values[i];
    }
    return row;
}

void open_table_add_calls(struct open_table *table, const struct timed_call *calls, size_t count)
{
    assert(count > 0);
    uint32_t indices[TIMED_CALLS_MAX];
    uint64_t keys[TIMED_CALLS_MAX];
    for (size_t i = 0; i < count; i++)
        keys[i] = calls[i].key;
    map_get_many(&table->rows.rows, keys, count, indices);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = calls[i].key, duration_ns = calls[i].duration_ns;
        uint64_t *row = indices[i] == MAP_ABSENT ? tally_find(&table->rows, key) : tally_at(&table->rows, indices[i]);
        open_row_add_timed(add_amount(table, row, key, duration_ns, duration_ns | 1), 1, duration_ns, duration_ns);
    }
}

void open_table_list_calls(struct open_table *table, const struct timed_call *calls, size_t count,
                           const uint64_t *values)
{
    struct tally *rows = &table->rows;
    size_t first = rows->keys.count, width = rows->width;
    uint64_t *keys = (uint64_t *)array_reserve(rows->rows.budget, &rows->keys, first + count) + first;
    uint64_t *row =
        (uint64_t *)array_reserve(rows->rows.budget, &rows->numbers, (first + count) * width) + first * width;
    rows->keys.count += count;
    rows->numbers.count += count * width;
    for (size_t i = 0; i < count; i++, row += width) {
        keys[i] = calls[i].key;
        row[0] = calls[i].duration_ns;
        if (width > 1)
            memcpy(row + 1, values + i * (width - 1), (width - 1) * sizeof *row);
    }
}

/* Gathers `count` neighbouring cells of each row. */
static void gather(struct column_writer *writer, const struct open_table *table, size_t first, size_t count)
{
    const struct tally *rows = &table->rows;
    uint64_t *values = column_begin(writer, rows->keys.count * count);
    for (size_t row = 0; row < rows->keys.count; row++) {
        if (count == 1)
            values[row] = tally_at(rows, row)[first];
        else
            memcpy(values + row * count, tally_at(rows, row) + first, count * sizeof *values);
    }
}

static void write_ids(struct column_writer *writer, const struct open_table *table, unsigned column, unsigned shift)
{
    if (column == NOT_SENT)
        return;
    uint64_t *ids = column_begin(writer, table->rows.keys.count);
    array_each (key, &table->rows.keys)
        *ids++ = (uint32_t)(*key >> shift);
    column_end(writer, column_keys[column]);
}

/* Writes the scalars' whole parts (0) or fractions (1). */
static void write_scalar_part(struct column_writer *writer, const struct open_table *table, size_t scalar_count,
                              size_t part)
{
    uint64_t *values = column_begin(writer, table->rows.keys.count * scalar_count), bits = 0;
    for (size_t row = 0; row < table->rows.keys.count; row++) {
        const uint64_t *cells = tally_at(&table->rows, row) + layouts[table->shape].cell_count;
        for (size_t i = 0; i < table->set->count; cells += counter_width(&table->set->counters[i++]))
            if (!table->set->counters[i].channel_count)
                bits |= *values++ = cells[part];
    }
    if (part == 0 || bits)
        column_end(writer, part == 0 ? "values" : "nanos");
}

static void write_scalars(struct column_writer *writer, const struct open_table *table)
{
    const struct counter_set *set = table->set;
    uint64_t *ids = column_begin(writer, set->count);
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        if (!set->counters[i].channel_count)
            ids[count++] = table->counter_ids[i];
    if (count == 0)
        return;
    writer->values.count = count;
    pack_map(writer->packer, "scalars");
    pack_uint(writer->packer, "count", count);
    column_end(writer, "counters");
    write_scalar_part(writer, table, count, 0);
    write_scalar_part(writer, table, count, 1);
    pack_end(writer->packer);
}

static void write_channel_counters(struct column_writer *writer, const struct open_table *table)
{
    const struct counter_set *set = table->set;
    size_t cell = layouts[table->shape].cell_count;
    pack_array(writer->packer, "channel_counters");
    for (size_t i = 0; i < set->count; cell += counter_width(&set->counters[i++])) {
        const struct counter *counter = &set->counters[i];
        if (!counter->channel_count)
            continue;
        pack_map(writer->packer, NULL);
        pack_uint(writer->packer, "counter", table->counter_ids[i]);
        pack_uint(writer->packer, "count", counter->channel_count);
        if (counter->channels) {
            uint64_t *channels = column_begin(writer, counter->channel_count);
            for (size_t channel = 0; channel < counter->channel_count; channel++)
                channels[channel] = counter->channels[channel];
            column_end(writer, "channels");
        }
        gather(writer, table, cell, counter->channel_count);
        column_end(writer, "values");
        pack_end(writer->packer);
    }
    pack_end(writer->packer);
}

void open_table_pack(struct open_table *table, struct packer *packer, bool compress)
{
    const struct layout *layout = &layouts[table->shape];
    struct column_writer writer = {packer, compress, .scratch.budget = table->rows.rows.budget};
    pack_map(packer, NULL);
    pack_string(packer, "kind", table_kind_names[layout->kind]);
    pack_uint(packer, "rows", table->rows.keys.count);
    pack_uint(packer, "records", table->records);
    pack_if_true(packer, CALL_TABLE_KEY, table->shape == SHAPE_THREAD_CALL || table->shape == SHAPE_CALL_SUMMARY);
    pack_if_true(packer, "asleep", table->shape == SHAPE_ASLEEP_IN_CALL || table->shape == SHAPE_ASLEEP);
    write_ids(&writer, table, layout->first_id, 32);
    write_ids(&writer, table, layout->second_id, 0);
    for (size_t cell = 0; cell < layout->cell_count; cell++) {
        unsigned column = layout->cells[cell];
        if (column == NOT_SENT || (column == COLUMN_MEASURED && !table->set))
            continue;
        gather(&writer, table, cell, 1);
        if (column == COLUMN_WEIGHT)
            column_factor_out_scale(&writer);
        column_end(&writer, column_keys[column]);
    }
    if (table->set) {
        write_scalars(&writer, table);
        write_channel_counters(&writer, table);
    }
    pack_end(packer);
    column_writer_free(&writer);
}
