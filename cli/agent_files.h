/* `perfweir agent PATH...`: a feeder and an uplink on one loop. */
#ifndef CLI_AGENT_FILES_H
#define CLI_AGENT_FILES_H

#include "agent/feeder.h"

struct agent_link {
    const char *endpoint_path;
    int64_t patience_ns;
    size_t memory; /* the ceiling on the whole process */
    struct word_list rules;
};

/* Returns once everything is safe with the aggregator, or after SIGINT or SIGTERM. */
enum exit_status agent_send_files(const struct agent_link *link, const struct feeder_options *options);

#endif
