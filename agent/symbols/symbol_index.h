/* Where the symbols of one table lie, so that a later search reads only those around its addresses. */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct symbol_extent {
    uint32_t start, size;
    uint32_t number; /* in the table */
};

/* All zeros is empty. */
struct symbol_index {
    ARRAY(struct symbol_extent) extents; /* in the table's order until the first search, and then by bucket */
    uint32_t highest_start, largest_size;
    uint32_t *bucket_starts; /* NULL until then */
    unsigned bucket_bits;
};

/* Makes room for a table of so many symbols. False if the budget has none. */
bool symbol_index_open(struct symbol_index *index, struct budget *budget, size_t count);

static inline void symbol_index_add(struct symbol_index *index, struct symbol_extent extent)
{
    index->extents.items[index->extents.count++] = extent;
    index->highest_start = MAX(index->highest_start, extent.start);
    index->largest_size = MAX(index->largest_size, extent.size);
}

struct extent_run {
    const struct symbol_extent *first, *end;
};

/* Some extents, among which are all that hold the address. */
struct extent_run symbol_index_near(struct symbol_index *index, struct budget *budget, uint32_t address);

void symbol_index_close(struct symbol_index *index, struct budget *budget);
