/* `perfweir agent PATH...`: a scheduler and an uplink on one loop. */
#ifndef AGENT_FILES_SENDER_H
#define AGENT_FILES_SENDER_H

#include "agent/delivery/settings.h"
#include "agent/files/scheduler.h"

/* Returns once everything is safe with the aggregator, or after SIGINT or SIGTERM. */
enum exit_status agent_send_files(const struct agent_link *link, const struct file_options *options);

#endif
