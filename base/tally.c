#include "base/tally.h"

/* Past a few narrow rows it takes one long step, since growing costs more than they do. */
enum { FEW_ROWS = 2, SOME_ROWS = 64, NARROW_WIDTH = 4 };

uint64_t *tally_append(struct tally *tally, uint64_t key)
{
    struct budget *budget = tally->rows.budget;
    size_t row = tally->keys.count;
    if (row == FEW_ROWS && tally->width <= NARROW_WIDTH) {
        array_reserve(budget, &tally->keys, SOME_ROWS);
        array_reserve(budget, &tally->numbers, SOME_ROWS * tally->width);
    }
    map_put(&tally->rows, key, (uint32_t)row);
    *array_push(budget, &tally->keys) = key;
    array_extend(budget, &tally->numbers, (row + 1) * tally->width);
    return tally_at(tally, row);
}

void tally_free(struct tally *tally)
{
    array_free(tally->rows.budget, &tally->keys);
    array_free(tally->rows.budget, &tally->numbers);
    map_free(&tally->rows);
}
