#include "aggregator/model/journal.h"

#include "base/number.h"

enum { IS_HIGH_HALF = 1, LANE_BITS = (1 << KEY_BLOCK_SHIFT) - 1 };

/* A radix sort by row that passes over the bits in which all keys agree, which is most of them. Returns whichever of
 * the two arrays holds the result. */
static struct journal_cell *sort_by_row(struct journal_cell *cells, struct journal_cell *spare, size_t count)
{
    enum { SMALL_DIGIT = 7, LARGE_DIGIT = 11 };
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= cells[i].key ^ cells[0].key;
    differing &= ~(uint64_t)LANE_BITS;

    uint32_t starts[1 << LARGE_DIGIT];
    while (differing) {
        int shift = __builtin_ctzll(differing);
        uint64_t digit = (differing >> shift) & first_lanes(count < 1024 ? SMALL_DIGIT : LARGE_DIGIT);
        differing &= ~(digit << shift);
        memset(starts, 0, (size_t)(digit + 1) * sizeof *starts);
        for (size_t i = 0; i < count; i++)
            starts[cells[i].key >> shift & digit]++;
        for (uint32_t i = 0, sum = 0; i <= digit; i++) {
            sum += starts[i];
            starts[i] = sum - starts[i];
        }
        for (size_t i = 0; i < count; i++)
            spare[starts[cells[i].key >> shift & digit]++] = cells[i];
        struct journal_cell *sorted = spare;
        spare = cells;
        cells = sorted;
    }
    return cells;
}

static bool holds_weights(enum row_kind kind)
{
    return kind == ROW_THREAD_TIME || kind == ROW_SITE || kind == ROW_PLACEMENT;
}

static void compact(struct journal *journal)
{
    size_t count = journal->cells.count;
    if (count == 0)
        return;
    struct journal_cell *spare = budget_resize(journal->budget, NULL, count * sizeof *spare);
    const struct journal_cell *cell = sort_by_row(journal->cells.items, spare, count), *end = cell + count;

    struct sheet_writer writer = {.out.budget = journal->budget};
    while (cell < end) {
        struct row row;
        uint64_t key = cell->key & ~(uint64_t)LANE_BITS;
        row_begin(&row, key, holds_weights(key_kind(key)) ? MAX(journal->weight_scale, 1) : 1);
        for (; cell < end && cell->key - key <= LANE_BITS; cell++) {
            if (cell->key & IS_HIGH_HALF)
                row_add_wide(&row, (size_t)(cell->key - key) >> 1, (struct wide){0, cell->value});
            else
                row_add(&row, (size_t)(cell->key - key) >> 1, cell->value);
        }
        sheet_write(&writer, &row);
    }
    budget_free(journal->budget, spare);
    journal->cells.count = 0;
    journal->weight_scale = 0;
    sheet_absorb(journal->budget, &journal->sheet, sheet_finish(&writer));
}

/* In proportion to the sheet, so that the cost of a cell does not grow with it. */
static size_t cells_max(const struct journal *journal)
{
    enum { CELLS_MIN = 8192 };
    size_t affordable = journal->budget->limit / 32 / sizeof(struct journal_cell);
    return MIN(MAX(journal->sheet ? journal->sheet->cells / 2 : 0, CELLS_MIN), MAX(affordable, 1024));
}

struct journal_cell *journal_extend(struct journal *journal, size_t count)
{
    if (journal->cells.count + count > journal->cells.capacity) {
        if (journal->cells.count >= cells_max(journal))
            compact(journal);
        array_reserve(journal->budget, &journal->cells, journal->cells.count + count);
    }
    journal->cells.count += count;
    return journal->cells.items + journal->cells.count - count;
}

void journal_note_scale(struct journal *journal, uint64_t scale)
{
    journal->weight_scale = greatest_common_divisor(scale, journal->weight_scale);
}

void journal_add(struct journal *journal, uint64_t row_key, uint32_t lane, uint64_t value)
{
    *journal_extend(journal, 1) = (struct journal_cell){journal_key(row_key, lane), value};
}

void journal_add_wide(struct journal *journal, uint64_t row_key, uint32_t lane, struct wide value)
{
    struct journal_cell *cells = journal_extend(journal, value.high ? 2 : 1);
    cells[0] = (struct journal_cell){journal_key(row_key, lane), value.low};
    if (value.high)
        cells[1] = (struct journal_cell){journal_key(row_key, lane) | IS_HIGH_HALF, value.high};
    if (holds_weights(key_kind(row_key)))
        journal_note_scale(journal, 1);
}

void journal_close(struct journal *journal)
{
    compact(journal);
    array_free(journal->budget, &journal->cells);
}
