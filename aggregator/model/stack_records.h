/* A batch's tables of stacks. They repeat weight that its other tables hold, and say where it was called from. */
#pragma once

#include "aggregator/model/stream_table.h"
#include "proto/table.h"

/* Adds a table to the job's stacks, to the node's, and to the node's open slice of flat rows. With `is_last`, no later
 * batch is expected in that slice. */
void stack_records_add(struct id_map *ids, const struct slice *slice, const struct table *table, bool is_last);
