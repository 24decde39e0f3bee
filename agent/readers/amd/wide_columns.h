/* The counter columns of a table that has a row for each dispatch. */
#pragma once

#include "agent/readers/amd/counters.h"
#include "agent/readers/text/csv.h"

struct wide_columns {
    ARRAY(uint32_t) columns;
    ARRAY(uint32_t) slots;  /* one for each of `columns`; no two are the same */
    uint32_t channel_count; /* the highest channel + 1 */
};

/* Every column is a counter unless it is one of the table's fields, describes the launch, or is left from a join. */
int wide_columns_find(struct wide_columns *found, const struct csv *csv, struct counter_names *names,
                      struct error *error);

void wide_columns_free(struct budget *budget, struct wide_columns *found);
