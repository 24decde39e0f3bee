#include "base/tally.h"

uint64_t *tally_append(struct tally *tally, uint64_t key)
{
    struct budget *budget = tally->rows.budget;
    size_t row = tally->keys.count;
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
