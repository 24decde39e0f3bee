/* Adds a table's records, which have been checked, to a slice. */
#ifndef AGGREGATOR_MODEL_RECORDS_H
#define AGGREGATOR_MODEL_RECORDS_H

#include "aggregator/model/state.h"

void records_add(struct model *model, struct link *link, struct intake *intake, const struct table *table,
                 int64_t from_ns, int64_t to_ns);

#endif
