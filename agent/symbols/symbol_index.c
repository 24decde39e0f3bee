#include "agent/symbols/symbol_index.h"

enum { BUCKET_COUNT = 1024 };

bool symbol_index_open(struct symbol_index *index, struct budget *budget, size_t count)
{
    if (!count || count > budget_room(budget) / sizeof *index->extents.items)
        return false;
    index->extents.items = budget_resize(budget, NULL, count * sizeof *index->extents.items);
    return true;
}

static uint32_t bucket_of(const struct symbol_index *index, uint32_t address)
{
    return MIN(address, index->highest_start) >> index->bucket_bits;
}

/* In place, and many times as fast as a full sort. */
static void distribute(struct symbol_index *index, struct budget *budget)
{
    while (bucket_of(index, UINT32_MAX) >= BUCKET_COUNT)
        index->bucket_bits++;
    uint32_t *starts = index->bucket_starts = budget_alloc(budget, (BUCKET_COUNT + 1) * sizeof *starts);
    uint32_t next[BUCKET_COUNT];
    array_each (extent, &index->extents)
        starts[bucket_of(index, extent->start) + 1]++;
    for (size_t bucket = 0; bucket < BUCKET_COUNT; bucket++)
        starts[bucket + 1] += next[bucket] = starts[bucket];
    struct symbol_extent *all = index->extents.items;
    for (size_t bucket = 0; bucket < BUCKET_COUNT; bucket++)
        while (next[bucket] < starts[bucket + 1]) {
            uint32_t from = next[bucket];
            struct symbol_extent moved = all[from];
            uint32_t place = next[bucket_of(index, moved.start)]++;
            all[from] = all[place];
            all[place] = moved;
        }
}

struct extent_run symbol_index_near(struct symbol_index *index, struct budget *budget, uint32_t address)
{
    if (!index->bucket_starts)
        distribute(index, budget);
    const struct symbol_extent *all = index->extents.items;
    return (struct extent_run){all +
                                   index->bucket_starts[bucket_of(index, address - MIN(address, index->largest_size))],
                               all + index->bucket_starts[bucket_of(index, address) + 1]};
}

void symbol_index_close(struct symbol_index *index, struct budget *budget)
{
    budget_free(budget, index->extents.items);
    budget_free(budget, index->bucket_starts);
    *index = (struct symbol_index){0};
}
