/* What every kind of agent needs in order to reach its aggregator. */
#ifndef AGENT_DELIVERY_SETTINGS_H
#define AGENT_DELIVERY_SETTINGS_H

#include "agent/delivery/outbox.h"

#define UNCOUNTED_SIZE (10 * MIB) /* the libraries, the stacks and ZeroMQ's buffers */

struct agent_link {
    const char *endpoint_path;
    int64_t patience_ns;
    size_t memory; /* the ceiling on the whole process */
    struct word_list rules;
};

static inline struct budget agent_budget(const struct agent_link *link)
{
    return (struct budget){.limit = link->memory - UNCOUNTED_SIZE};
}

static inline struct outbox *agent_outbox(const struct agent_link *link, struct budget *budget)
{
    struct outbox *outbox = outbox_create(budget, budget->limit / 4);
    outbox_set_rules(outbox, link->rules);
    return outbox;
}

#endif
