/* The resource limits under which a run is monitored. */
#pragma once

#include "base/error.h"

/* Fails if a ulimit is too low for the daemons, or for them and the program together. */
int limits_check(struct error *error);

/* Call before starting our own processes: raises soft limits, unpins from the rank's CPUs, and disables core files. */
void limits_widen(void);
