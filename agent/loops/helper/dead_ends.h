/* Finds the calls that do not return. A compiler puts unrelated code after one, and running on into that would close
 * loops that do not exist. */
#ifndef AGENT_LOOPS_HELPER_DEAD_ENDS_H
#define AGENT_LOOPS_HELPER_DEAD_ENDS_H

#include "agent/loops/helper/binary.h"

/* Turns those calls into FLOW_STOP. */
void dead_ends_mark(struct binary *binary, struct code *code);

#endif
