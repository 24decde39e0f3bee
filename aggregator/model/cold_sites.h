/* A large job's standing rule takes the threads from its cold sites as each slice closes. Most of a batch's records
 * are on those, so they are summed by site as they arrive, which spares sorting and packing them. */
#pragma once

#include "aggregator/model/stream_table.h"
#include "proto/table.h"

/* All zeros has none. */
struct cold_sites {
    bool *is_cold; /* by id, for the caller to free; may be NULL */
    size_t count;
};

/* Adds the total of each cold function, loop and region in a part's tables to the write buffer. The caller must leave
 * out its weights by thread. */
struct cold_sites cold_sites_add(const struct id_map *ids, struct part_tables tables,
                                 struct write_buffer *write_buffer);
