/* Numbers the runs that a rank's script starts, so that the nth runs of all ranks belong together.
 *
 * The count must outlast a wrapper and vanish with the rank, and must not wait for a file system. So the first wrapper
 * leaves a process behind, which answers on an abstract socket until the rank has ended. */
#pragma once

#include "agent/host/identity.h"

/* 1 for this rank's first run, and one more with each call in any of its processes. */
uint32_t ordinal_next(const struct launch *launch);
