/* How much of the CPUs that a job may use it keeps busy. */
#ifndef AGGREGATOR_QUERY_CORE_USE_H
#define AGGREGATOR_QUERY_CORE_USE_H

#include "aggregator/query/figures.h"

/* Over the live nodes that have said which CPUs they have; all zeros if there are none. */
struct core_use {
    double cpus, cores;           /* logical and physical */
    double busy_cpus, busy_cores; /* on average; `busy_cores` is NAN once the placement has been evicted */
};

struct core_use core_use_of(const struct rollup *rollup);

#endif
