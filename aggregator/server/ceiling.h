/* Divides --memory, which caps the resident size of the whole process:
 *
 *   code and libraries | one message being decoded | strangers | credit | peers | the model | replies, slack
 *
 * All but the model are bounded by counting. The model gets what is left, and less when the measured size says so. */
#ifndef AGGREGATOR_SERVER_CEILING_H
#define AGGREGATOR_SERVER_CEILING_H

#include "base/budget.h"

#define MEMORY_MIN (16 * MIB)

struct ceiling {
    size_t cap;
    size_t fixed_size;  /* whatever the number of peers */
    size_t credit_size; /* that peers may hold without asking */
    size_t stranger_count_max, peer_count_max;
    bool is_short_of_descriptors; /* they set peer_count_max, and not memory */

    int gauge;
    size_t excess, room; /* of the resident size, over and under its mark, at the last look */
    bool is_reached;
    unsigned looks_until_trim;
};

/* Enough for a job of this many nodes. */
size_t ceiling_default(size_t node_count);

/* Before any other thread starts. Also tunes malloc, and raises the limit on descriptors. */
void ceiling_init(struct ceiling *ceiling, size_t cap);
void ceiling_free(struct ceiling *ceiling);

/* Looks at the resident size. A few times a second. */
void ceiling_measure(struct ceiling *ceiling);

/* Those who have yet to shake hands may also take the places that no peer has, so that a crowd of agents gets in. */
size_t ceiling_stranger_limit(const struct ceiling *ceiling, size_t peer_count);

size_t ceiling_model_limit(const struct ceiling *ceiling, size_t peer_count);

#endif
