/* The resource limits under which a run is monitored. */
#ifndef CLI_RUN_LIMITS_H
#define CLI_RUN_LIMITS_H

#include "base/error.h"

/* Fails if one is so low that the daemons could not run, or would take from the program what it needs. */
int limits_check(struct error *error);

/* For a process that is to start ours, which belong to no rank: they get the hard limits and any of the job's CPUs,
 * and leave no core file among the program's. */
void limits_widen(void);

#endif
