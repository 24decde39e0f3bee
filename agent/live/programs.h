/* The agent for the programs that `perfweir run` starts on a node. Its supervisor says which they are. */
#ifndef AGENT_LIVE_PROGRAMS_H
#define AGENT_LIVE_PROGRAMS_H

#include "agent/live/monitor.h"

enum exit_status agent_watch_programs(const struct monitor_options *options, const char *job);

#endif
