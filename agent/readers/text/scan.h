/* Cuts a line into cells and reads its short numbers, many at a time. This is where wide tables spend their time.
 *
 *   7,"f(a, b)",120,,3.5        bounds: -1 1 11 15 16 20
 *                               values:   7 - 120 -  -
 */
#pragma once

#include "agent/readers/text/digits.h"
#include "agent/readers/text/number.h"

#define SCAN_NOT_PLAIN UINT64_MAX

enum { SCAN_STAMP_COUNT = 3 };
enum { SCAN_SLACK = 80 }; /* both arrays have room for this many more than `cell_count` */

struct scan {
    char separator;
    size_t cell_count;                /* that a row must have */
    size_t read_count;                /* so many of the first have `bounds` */
    size_t first_number, numbers_end; /* those of them that have `values` */
    uint32_t *bounds;      /* cell i lies between bounds[i] and bounds[i + 1], without them; the first is -1 */
    uint64_t *values;      /* of each cell that is one to eight digits, perhaps with the zeros; else SCAN_NOT_PLAIN */
    bool has_inner_quotes; /* a quote opens elsewhere than at the start of a cell */

    /* Ids and times: the value of each of these cells if it is one to nineteen digits, or else SCAN_NOT_PLAIN. */
    size_t stamp_cells[SCAN_STAMP_COUNT];
    uint64_t stamps[SCAN_STAMP_COUNT];

    /* The file's suffix on whole numbers, such as ".0", as the last bytes of a little-endian word. */
    uint64_t zeros;
    uint32_t zeros_length; /* 0 if none */
};

/* Takes `zeros` from this cell, if it has some and none are known yet. */
void scan_learn_zeros(struct scan *scan, struct text cell);

/* Fills `bounds`, `values`, `stamps` and `has_inner_quotes`. False on a wrong cell count or an unpaired quote. Quoted
 * separators do not split. The line needs LINE_PADDING readable bytes on both sides. */
typedef bool scan_function(struct scan *scan, struct text line);

scan_function scan_portably;

/* The fastest scanner for this processor. */
scan_function *scan_choose(void);

enum { SCAN_LINES_MAX = 128, SCAN_LIST_CELLS_MAX = 32 };

/* What a scan gives for each of several narrow lines. */
struct scanned_list {
    uint32_t bounds[SCAN_LINES_MAX * (SCAN_LIST_CELLS_MAX + 1) + SCAN_SLACK]; /* `cell_count` + 1 for each line */
    uint64_t stamps[SCAN_STAMP_COUNT][SCAN_LINES_MAX];
};

/* Scans up to SCAN_LINES_MAX lines of up to SCAN_LIST_CELLS_MAX cells, without `values`. Each step is done for all of
 * them in turn, so that the lines' work overlaps. It stops before one that scan_function refuses or that has inner
 * quotes, and returns how many it has done. */
typedef size_t scan_list_function(const struct scan *scan, const struct text *lines, size_t count,
                                  struct scanned_list *list);

scan_list_function scan_list_portably;
scan_list_function *scan_list_choose(void);

static inline struct text cell_between(const uint32_t *bounds, struct text line)
{
    uint32_t start = bounds[0] + 1;
    return (struct text){line.bytes + start, bounds[1] - start};
}

static inline struct text scan_cell(const struct scan *scan, struct text line, size_t column)
{
    return cell_between(scan->bounds + column, line);
}

static inline struct text scan_list_cell(const struct scan *scan, const struct scanned_list *list,
                                         const struct text *lines, size_t index, size_t column)
{
    return cell_between(list->bounds + index * (scan->cell_count + 1) + column, lines[index]);
}

/* What `values` would have for the cell, which needs LINE_PADDING readable bytes before it. */
static inline uint64_t scan_short_number(const struct scan *scan, struct text cell)
{
    size_t zeros = scan->zeros_length;
    if (zeros) {
        bool has_zeros = (load_word(cell.bytes + cell.length - WORD_SIZE) & last_bytes(zeros)) == scan->zeros;
        cell.length -= zeros * (has_zeros & (cell.length > zeros));
    }
    uint64_t digits = digits_before(cell.bytes + cell.length, (cell.length - 1) % WORD_SIZE + 1);
    return join_digits(digits) | -(uint64_t)((cell.length - 1 >= WORD_SIZE) | !are_digits(digits));
}

/* Likewise, and 0 for ROCPROF_ZERO. Zeros come at random, so neither function branches on the cell. */
static inline uint64_t scan_short_count(const struct scan *scan, struct text cell)
{
    const struct text zero = TEXT(ROCPROF_ZERO);
    const char *end = cell.bytes + cell.length;
    uint64_t differences = (load_word(end - zero.length) ^ load_word(zero.bytes)) |
                           (load_word(end - WORD_SIZE) ^ load_word(zero.bytes + zero.length - WORD_SIZE)) |
                           (cell.length ^ zero.length);
    return scan_short_number(scan, cell) & -(uint64_t)(differences != 0);
}
