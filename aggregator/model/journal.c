#include "aggregator/model/journal.h"

#include "base/number.h"
#include "base/vector.h"

enum { USUAL_COUNT_MAX = 4096 };
enum { IS_HIGH_HALF = 1, LANE_BITS = (1 << KEY_BLOCK_SHIFT) - 1 };

/* Up to two runs of a key's bits, so that one pass can sort by both site and kind. */
struct digit {
    int shifts[2];
    uint64_t masks[2]; /* in the digit */
};

/* Takes the lowest of the differing bits, and as many more as fit in `width`. */
static struct digit take_digit(uint64_t *differing, int width)
{
    struct digit digit = {0};
    for (int run = 0, used = 0; run < 2 && *differing && used < width; run++) {
        int first = __builtin_ctzll(*differing);
        uint64_t bits = *differing >> first & first_lanes((size_t)(width - used));
        *differing &= ~(bits << first);
        digit.shifts[run] = first - used;
        digit.masks[run] = bits << used;
        used += 64 - __builtin_clzll(bits);
    }
    return digit;
}

static inline uint32_t digit_of(struct digit digit, uint64_t key)
{
    return (uint32_t)((key >> digit.shifts[0] & digit.masks[0]) | (key >> digit.shifts[1] & digit.masks[1]));
}

/* On many virtual machines no load may pass a store whose address is still unknown, so the loops that scatter work out
 * the addresses for a run of cells first. */
enum { RUN_LENGTH = 128 };

static inline void count_digits(const struct journal_cell *cells, size_t count, struct digit digit, uint32_t *counts)
{
    uint32_t digits[RUN_LENGTH];
    for (size_t i = 0; i < count; i++)
        digits[i] = digit_of(digit, cells[i].key);
    for (size_t i = 0; i < count; i++)
        counts[digits[i]]++;
}

static inline void scatter(const struct journal_cell *cells, size_t count, struct digit digit, uint32_t *starts,
                           struct journal_cell *sorted)
{
    uint32_t places[RUN_LENGTH];
    for (size_t i = 0; i < count; i++)
        places[i] = digit_of(digit, cells[i].key);
    for (size_t i = 0; i < count; i++)
        places[i] = starts[places[i]]++;
    for (size_t i = 0; i < count; i++)
        sorted[places[i]] = cells[i];
}

/* A radix sort by row that passes over the bits in which all keys agree, which is most of them. Returns whichever of
 * the two arrays holds the result. */
VECTORISED static struct journal_cell *sort_by_row(struct journal_cell *cells, struct journal_cell *spare, size_t count)
{
    enum { SMALL_DIGIT = 8, LARGE_DIGIT = 11 };
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= cells[i].key ^ cells[0].key;
    differing &= ~(uint64_t)LANE_BITS;

    uint32_t starts[1 << LARGE_DIGIT];
    while (differing) {
        struct digit digit = take_digit(&differing, count < 512 ? SMALL_DIGIT : LARGE_DIGIT);
        size_t last = digit_of(digit, UINT64_MAX);
        memset(starts, 0, (last + 1) * sizeof *starts);
        for (size_t i = 0; i < count; i += RUN_LENGTH)
            count_digits(cells + i, MIN(count - i, RUN_LENGTH), digit, starts);
        for (uint32_t i = 0, sum = 0; i <= last; i++) {
            sum += starts[i];
            starts[i] = sum - starts[i];
        }
        for (size_t i = 0; i < count; i += RUN_LENGTH)
            scatter(cells + i, MIN(count - i, RUN_LENGTH), digit, starts, spare);
        struct journal_cell *sorted = spare;
        spare = cells;
        cells = sorted;
    }
    return cells;
}

/* Adds the cells of one row to it, which is empty, and returns the first of the next. */
static inline const struct journal_cell *fill_row(struct row *row, const struct journal_cell *cell,
                                                  const struct journal_cell *end)
{
    uint64_t key = row->key, mask = 0, bound = 0;
    bool is_summed = key_kind(key) < ROW_KERNEL_RANGE;
    for (; is_summed && cell < end && (cell->key & ~(uint64_t)(LANE_BITS - IS_HIGH_HALF)) == key &&
           bound + cell->value >= bound;
         cell++) {
        size_t lane = (size_t)(cell->key - key) >> 1;
        bound += cell->value;
        mask |= UINT64_C(1) << lane;
        row->low[lane] += cell->value;
    }
    row->mask = mask;
    row->bound = bound;
    for (; cell < end && cell->key - key <= LANE_BITS; cell++)
        row_add_wide(row, (size_t)(cell->key - key) >> 1,
                     cell->key & IS_HIGH_HALF ? (struct wide){0, cell->value} : wide_of(cell->value));
    return cell;
}

static bool holds_weights(enum row_kind kind)
{
    return kind == ROW_THREAD_TIME || kind == ROW_SITE || kind == ROW_PLACEMENT;
}

/* Blocks of a few sizes are the ones that malloc has at hand. */
static size_t usual_count(size_t count)
{
    return count < 256 ? count : (count | 1023) + 1;
}

VECTORISED static void compact(struct journal *journal)
{
    size_t count = journal->cells.count;
    if (count == 0)
        return;
    struct journal_cell at_hand[USUAL_COUNT_MAX];
    struct journal_cell *spare =
        count > COUNT_OF(at_hand) ? budget_resize(journal->budget, NULL, usual_count(count) * sizeof *spare) : NULL;
    const struct journal_cell *cell = sort_by_row(journal->cells.items, spare ? spare : at_hand, count);
    const struct journal_cell *end = cell + count;

    struct sheet_writer writer = {.spilled.budget = journal->budget};
    while (cell < end) {
        struct row row;
        uint64_t key = cell->key & ~(uint64_t)LANE_BITS;
        row_begin(&row, key, holds_weights(key_kind(key)) ? MAX(journal->weight_scale, 1) : 1);
        cell = fill_row(&row, cell, end);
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
    enum { CELLS_MIN = 32768 };
    size_t affordable = journal->budget->limit / 32 / sizeof(struct journal_cell);
    return MIN(MAX(journal->sheet ? journal->sheet->cells : 0, CELLS_MIN), MAX(affordable, 1024));
}

void journal_expect(struct journal *journal, size_t count)
{
    array_reserve(journal->budget, &journal->cells, usual_count(MIN(count, cells_max(journal))));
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

void journal_close_into(struct journal *journal, journal_cells *spare)
{
    compact(journal);
    if (journal->cells.capacity <= 2 * (size_t)USUAL_COUNT_MAX) {
        *spare = journal->cells;
        journal->cells = (journal_cells){0};
    }
    journal_close(journal);
}

void journal_close(struct journal *journal)
{
    compact(journal);
    array_free(journal->budget, &journal->cells);
}
