/* `perfweir agent PATH...`: a scheduler and an uplink on one loop. */
#ifndef CLI_AGENT_FILES_H
#define CLI_AGENT_FILES_H

#include "agent/files/scheduler.h"
#include "cli/agent_link.h"

/* Returns once everything is safe with the aggregator, or after SIGINT or SIGTERM. */
enum exit_status agent_send_files(const struct agent_link *link, const struct file_options *options);

#endif
