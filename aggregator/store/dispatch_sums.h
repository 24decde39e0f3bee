/* Dispatches of the newest slice, summed by kernel and device in plain arrays. A dispatch has hundreds of values, so
 * adding them in place is far cheaper than a write buffer cell for each. */
#ifndef AGGREGATOR_STORE_DISPATCH_SUMS_H
#define AGGREGATOR_STORE_DISPATCH_SUMS_H

#include "aggregator/store/write_buffer.h"
#include "base/tally.h"
#include "proto/records.h"
#include "proto/table.h"

/* A table whose ids have been turned into the model's numbers. */
struct resolved_table {
    const struct table *table;
    const uint32_t *sites;   /* by id, as `site_link`s */
    const uint32_t *owners;  /* threads or devices, by id */
    const uint32_t *columns; /* of the scalars, then of the channel counters; MAP_ABSENT for one that is not kept */
    int64_t from_ns, to_ns;  /* of its batch */
};

/* What a stream's id of a site or kernel stands for: its number, and below that all that a record's path depends on. */
enum site_link {
    LINK_CLASS = 3, /* an enum time_class, or: */
    LINK_DETAIL = CLASS_COUNT,
    LINK_OPENMP = 4,
    LINK_BLIND = 8, /* the number is that of (other): the name was given up */
    LINK_SHIFT = 4
};

/* The sums for each set of counters. All zeros is empty. */
struct dispatch_sums {
    ARRAY(struct dispatch_set *) sets;
};

void dispatch_sums_add(struct dispatch_sums *sums, struct write_buffer *write_buffer,
                       const struct resolved_table *resolved);

/* Moves all into the write buffer, and leaves the sums empty. */
void dispatch_sums_close(struct dispatch_sums *sums, struct write_buffer *write_buffer);

#endif
