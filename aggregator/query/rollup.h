/* Adds up one job over one span. */
#ifndef AGGREGATOR_QUERY_ROLLUP_H
#define AGGREGATOR_QUERY_ROLLUP_H

#include "aggregator/query/figures.h"

/* Is called for each node once its threads are counted, while its sorted runs are still in the cache. */
struct node_visitor {
    void (*visit)(void *context, const struct node_figures *node);
    void *context;
};

/* The job's slices must be closed, and stay unchanged until rollup_free. `visitor` may be NULL. */
void rollup_build(struct rollup *rollup, const struct job *job, const struct query *query, struct span span,
                  const struct node_visitor *visitor);

/* If the query names sites, leaves threads, ranks, nodes and devices with their time in those alone, all of it counted
 * as useful. The figures of the job as a whole are invalid afterwards. */
void rollup_focus(struct rollup *rollup);
void rollup_free(struct rollup *rollup);

/* Scaled useful time, or for a rank or node the mean of its workers'. NAN for one that has no part in the balance. */
double thread_load(const struct rollup *rollup, const struct thread_figures *thread);
double device_load(const struct rollup *rollup, const struct device_figures *device);
double rank_load(const struct rollup *rollup, const struct rank_figures *rank);
double node_load(const struct node_figures *node);

/* NAN if too few threads are known. */
double rollup_load_balance(const struct rollup *rollup);

#endif
