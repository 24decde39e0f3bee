/* Adds a table's records, which have been checked, to a slice. */
#ifndef AGGREGATOR_MODEL_RECORDS_H
#define AGGREGATOR_MODEL_RECORDS_H

#include "aggregator/model/ledger.h"
#include "aggregator/model/stream_table.h"

void records_add(struct ledger *ledger, struct id_map *ids, struct intake *intake, const struct table *table,
                 int64_t from_ns, int64_t to_ns);

#endif
