/* The inside of a counter set. */
#ifndef AGENT_DELIVERY_COUNTER_SET_H
#define AGENT_DELIVERY_COUNTER_SET_H

#include "agent/delivery/batcher.h"

struct counter_set {
    struct budget *budget;
    uint64_t hash; /* equal for equal sets */
    size_t width;
    size_t count;
    struct counter counters[];
};

static inline size_t counter_width(const struct counter *counter)
{
    return counter->channel_count ? counter->channel_count : 2;
}

#endif
