/* Rows of `width` 64-bit numbers, found by key and kept in the order of their first use. */
#pragma once

#include "base/array.h"
#include "base/map.h"

struct tally {
    struct map rows;
    size_t width;
    ARRAY(uint64_t) keys;
    ARRAY(uint64_t) numbers;
};

static inline struct tally tally_make(struct budget *budget, size_t width)
{
    return (struct tally){.rows.budget = budget, .width = width};
}

static inline uint64_t *tally_at(const struct tally *tally, size_t row)
{
    return tally->numbers.items + row * tally->width;
}

/* NULL if the key has no row. A row stays where it is until the next tally_append. */
static inline uint64_t *tally_find(const struct tally *tally, uint64_t key)
{
    uint32_t row = map_get(&tally->rows, key);
    return row == MAP_ABSENT ? NULL : tally_at(tally, row);
}

/* Appends a row of zeros and maps `key` to it. */
uint64_t *tally_append(struct tally *tally, uint64_t key);

/* Leaves an empty tally of the same width. */
void tally_free(struct tally *tally);
