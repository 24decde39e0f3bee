/* Follows the jumps of a `switch` or a computed goto, by working back from each to the table that it reads. */
#ifndef AGENT_LOOPS_HELPER_JUMP_TABLES_H
#define AGENT_LOOPS_HELPER_JUMP_TABLES_H

#include "agent/loops/helper/graph.h"

/* Adds their edges. A jump with no table in sight leaves the function, as a tail call does. */
void jump_tables_connect(const struct binary *binary, const struct code *code, struct graph *graph);

#endif
