/* The segment of a program that is about to start. */
#ifndef AGENT_SHM_SEGMENT_H
#define AGENT_SHM_SEGMENT_H

#include "base/error.h"
#include "emit/ring.h"

/* Creates a segment, and names it in the environment. It lasts as long as any process has it attached, as this process
 * does until it ends or execs. On failure the id is -1, and the environment names none. */
int segment_offer(struct segment_address *address, struct error *error);

#endif
