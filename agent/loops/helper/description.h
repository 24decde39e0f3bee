/* Writes the answers of agent/loops/loop_answer.h. */
#ifndef AGENT_LOOPS_HELPER_DESCRIPTION_H
#define AGENT_LOOPS_HELPER_DESCRIPTION_H

#include "agent/loops/helper/analysis.h"
#include "proto/message.h"

/* Adds all but `function` to the open map. Without `origins`, loops are named by address. */
void description_pack(struct packer *packer, const struct analysis *analysis, const struct origins *origins);

#endif
