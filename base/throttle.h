/* Holds recurring work to a share of the time, by resting after each round in proportion to what that cost. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

struct throttle {
    int64_t finished_ns, cost_ns; /* of the last round */
};

/* A rest of `factor` times the cost, within these bounds. A `most_ns` of 0 is no bound. */
struct rest {
    int64_t factor, least_ns, most_ns;
};

/* When the next round may begin. */
static inline int64_t throttle_due_ns(struct throttle throttle, struct rest rest)
{
    int64_t rest_ns = MAX(rest.factor * throttle.cost_ns, rest.least_ns);
    return throttle.finished_ns + (rest.most_ns ? MIN(rest_ns, rest.most_ns) : rest_ns);
}
