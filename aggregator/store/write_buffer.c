#include "aggregator/store/write_buffer.h"

#include "base/number.h"
#include "base/vector.h"

enum { USUAL_COUNT_MAX = 4096 };
enum { IS_HIGH_HALF = 1, LANE_BITS = (1 << KEY_BLOCK_SHIFT) - 1 };

/* Up to two runs of a key's bits, so that one pass can sort by both site and kind. */
struct digit {
    int shifts[2];
    uint64_t masks[2]; /* in the digit */
};

/* Removes and returns the lowest of the differing bits, and as many more as fit in `width`. */
static struct digit next_digit(uint64_t *differing, int width)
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

static inline void count_digits(const struct write_buffer_cell *cells, size_t count, struct digit digit,
                                uint32_t *counts)
{
    uint32_t digits[RUN_LENGTH];
    for (size_t i = 0; i < count; i++)
        digits[i] = digit_of(digit, cells[i].key);
    for (size_t i = 0; i < count; i++)
        counts[digits[i]]++;
}

static inline void scatter(const struct write_buffer_cell *cells, size_t count, struct digit digit, uint32_t *starts,
                           struct write_buffer_cell *sorted)
{
    uint32_t indices[RUN_LENGTH];
    for (size_t i = 0; i < count; i++)
        indices[i] = digit_of(digit, cells[i].key);
    for (size_t i = 0; i < count; i++)
        indices[i] = starts[indices[i]]++;
    for (size_t i = 0; i < count; i++)
        sorted[indices[i]] = cells[i];
}

/* A radix sort by row that passes over the bits in which all keys agree, which is most of them. Returns whichever of
 * the two arrays holds the result. */
VECTORISED static struct write_buffer_cell *sort_by_row(struct write_buffer_cell *cells,
                                                        struct write_buffer_cell *spare, size_t count)
{
    enum { SMALL_DIGIT = 8, LARGE_DIGIT = 11 };
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= cells[i].key ^ cells[0].key;
    differing &= ~(uint64_t)LANE_BITS;

    uint32_t starts[1 << LARGE_DIGIT];
    while (differing) {
        struct digit digit = next_digit(&differing, count < 512 ? SMALL_DIGIT : LARGE_DIGIT);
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
        struct write_buffer_cell *sorted = spare;
        spare = cells;
        cells = sorted;
    }
    return cells;
}

/* Fills the empty row from its cells, and returns the next row's first cell. */
static inline const struct write_buffer_cell *fill_row(struct row *row, const struct write_buffer_cell *cell,
                                                       const struct write_buffer_cell *end)
{
    uint64_t key = row->key, mask = 0, bound = 0;
    bool is_summed = !key_rules(key)->merges_by_max;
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

/* A site's total is mostly a sum of samples too, and then takes a quarter of the bytes with their scale. */
static void try_scale(struct row *row, uint64_t scale)
{
    each_lane (lane, row->mask)
        if (row->low[lane] % scale)
            return;
    row->scale = scale;
}

/* Blocks of a few sizes are the ones that malloc has at hand. Without this, 64 nodes of 2,000 functions cost about 6%
 * more to ingest. */
static size_t usual_count(size_t count)
{
    return count < 256 ? count : (count | 1023) + 1;
}

VECTORISED void write_buffer_flush(struct write_buffer *write_buffer)
{
    size_t count = write_buffer->cells.count;
    if (count == 0)
        return;
    struct write_buffer_cell at_hand[USUAL_COUNT_MAX];
    struct write_buffer_cell *spare =
        count > COUNT_OF(at_hand) ? budget_resize(write_buffer->budget, NULL, usual_count(count) * sizeof *spare)
                                  : NULL;
    const struct write_buffer_cell *cell = sort_by_row(write_buffer->cells.items, spare ? spare : at_hand, count);
    const struct write_buffer_cell *end = cell + count;

    struct sorted_run_writer writer = {.spilled.budget = write_buffer->budget};
    while (cell < end) {
        struct row row;
        uint64_t key = cell->key & ~(uint64_t)LANE_BITS;
        row_begin(&row, key, key_rules(key)->is_sampled ? MAX(write_buffer->weight_scale, 1) : 1);
        cell = fill_row(&row, cell, end);
        if (key_kind(key) == ROW_SITE_TOTAL && write_buffer->weight_scale > 1 && !row.is_wide)
            try_scale(&row, write_buffer->weight_scale);
        sorted_run_write(&writer, &row);
    }
    budget_free(write_buffer->budget, spare);
    write_buffer->cells.count = 0;
    write_buffer->weight_scale = 0;
    sorted_run_absorb(write_buffer->budget, &write_buffer->sorted_run, sorted_run_finish(&writer));
}

/* The flush threshold. It grows with the sorted run, to keep the cost per cell constant. */
static size_t cells_max(const struct write_buffer *write_buffer)
{
    enum { CELLS_MIN = 32768 };
    size_t affordable = write_buffer->budget->limit / 32 / sizeof(struct write_buffer_cell);
    return MIN(MAX(write_buffer->sorted_run ? write_buffer->sorted_run->cells : 0, CELLS_MIN), MAX(affordable, 1024));
}

void write_buffer_expect(struct write_buffer *write_buffer, size_t count)
{
    array_reserve(write_buffer->budget, &write_buffer->cells, usual_count(MIN(count, cells_max(write_buffer))));
}

struct write_buffer_cell *write_buffer_extend(struct write_buffer *write_buffer, size_t count)
{
    if (write_buffer->cells.count + count > write_buffer->cells.capacity) {
        if (write_buffer->cells.count >= cells_max(write_buffer))
            write_buffer_flush(write_buffer);
        array_reserve(write_buffer->budget, &write_buffer->cells, write_buffer->cells.count + count);
    }
    write_buffer->cells.count += count;
    return write_buffer->cells.items + write_buffer->cells.count - count;
}

void write_buffer_note_scale(struct write_buffer *write_buffer, uint64_t scale)
{
    write_buffer->weight_scale = greatest_common_divisor(scale, write_buffer->weight_scale);
}

void write_buffer_add(struct write_buffer *write_buffer, uint64_t row_key, uint32_t lane, uint64_t value)
{
    *write_buffer_extend(write_buffer, 1) = (struct write_buffer_cell){write_buffer_key(row_key, lane), value};
}

void write_buffer_add_wide(struct write_buffer *write_buffer, uint64_t row_key, uint32_t lane, struct wide value)
{
    struct write_buffer_cell *cells = write_buffer_extend(write_buffer, value.high ? 2 : 1);
    cells[0] = (struct write_buffer_cell){write_buffer_key(row_key, lane), value.low};
    if (value.high)
        cells[1] = (struct write_buffer_cell){write_buffer_key(row_key, lane) | IS_HIGH_HALF, value.high};
    if (key_rules(row_key)->is_sampled)
        write_buffer_note_scale(write_buffer, 1);
}

void write_buffer_close_into(struct write_buffer *write_buffer, write_buffer_cells *spare)
{
    write_buffer_flush(write_buffer);
    if (write_buffer->cells.capacity <= 2 * (size_t)USUAL_COUNT_MAX) {
        *spare = write_buffer->cells;
        write_buffer->cells = (write_buffer_cells){0};
    }
    write_buffer_close(write_buffer);
}

void write_buffer_close(struct write_buffer *write_buffer)
{
    write_buffer_flush(write_buffer);
    array_free(write_buffer->budget, &write_buffer->cells);
}
