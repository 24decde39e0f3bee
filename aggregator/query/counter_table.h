/* Counter sums for the rows of one list, computed on demand, as many rows at a time as fit. */
#pragma once

#include "aggregator/query/figures.h"

enum owner_kind {
    OWNER_NONE,
    OWNER_THREAD,
    OWNER_FUNCTION,
    OWNER_KERNEL,
    OWNER_DEVICE,
    OWNER_KERNEL_ON_DEVICE,
    OWNER_ALL_GPUS
};

/* Initialize as `{rollup, kind}`. */
struct counter_table {
    const struct rollup *rollup;
    enum owner_kind kind;
    ARRAY(uint64_t) owners;          /* each a `counter_owner`, with 0 for a part that this kind does not use */
    size_t first;                    /* the first row that `sums` holds */
    KEYED(struct counter_sums) sums; /* by owner */
};

void counter_table_add(struct counter_table *table, uint64_t owner);

/* Valid until the next call. Going through the rows in order is cheapest. NULL for OWNER_NONE, or if the span has lost
 * its counters. */
const struct counter_sums *counter_table_at(struct counter_table *table, size_t row);
void counter_table_free(struct counter_table *table);
