/* Cuts a line into cells and reads its short numbers, many at a time. This is where wide tables spend their time.
 *
 *   7,"f(a, b)",120,,3.5        bounds: -1 1 11 15 16 20
 *                               values:   7 - 120 -  -
 */
#pragma once

#include "base/text.h"

#define SCAN_NOT_PLAIN UINT64_MAX

enum { SCAN_SLACK = 80 }; /* both arrays have room for this many more than `cell_count` */

struct scan {
    char separator;
    size_t cell_count; /* that a row must have */
    uint32_t *bounds;  /* cell i lies between bounds[i] and bounds[i + 1], without them; the first is -1 */
    uint64_t *values;  /* of each cell that is one to eight digits, perhaps with the zeros; else SCAN_NOT_PLAIN */

    /* The file's suffix on whole numbers, such as ".0", as the last bytes of a little-endian word. */
    uint64_t zeros;
    uint32_t zeros_length; /* 0 if none */
};

/* Takes `zeros` from this cell, if it has some and none are known yet. */
void scan_learn_zeros(struct scan *scan, struct text cell);

/* Fills `bounds` and `values`. False on a wrong cell count or an unpaired quote. Quoted separators do not split. The
 * line needs LINE_PADDING readable bytes on both sides. */
typedef bool scan_function(const struct scan *scan, struct text line);

scan_function scan_portably;

/* The fastest scanner for this processor. */
scan_function *scan_choose(void);

static inline struct text scan_cell(const struct scan *scan, struct text line, size_t column)
{
    uint32_t start = scan->bounds[column] + 1;
    return (struct text){line.bytes + start, scan->bounds[column + 1] - start};
}
