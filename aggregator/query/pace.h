/* How fast a job progressed, over its whole life. It is read from the nodes that a rollup examines. */
#ifndef AGGREGATOR_QUERY_PACE_H
#define AGGREGATOR_QUERY_PACE_H

#include "aggregator/query/figures.h"

/* One step of the timeline, summed over the nodes. */
struct pace_step {
    int64_t from_ns;
    double amount, covered_ns;
};

struct pace {
    struct budget *budget;
    const char *name; /* of the rate: the best measure that the job has */
    enum processor processor;
    double grain; /* what one event adds to an amount; 0 if amounts are not counts */
    double node_count;
    ARRAY(struct pace_step) steps; /* oldest first */
};

struct pace pace_of(const struct rollup *rollup);
void pace_free(struct pace *pace);

#endif
