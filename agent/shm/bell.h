/* Wakes the agent when a process first attaches a segment, so that segments which nobody uses need no polling.
 *
 * It is a futex in shared memory of its own, which reaches exactly the processes that can reach a segment, in whatever
 * other namespaces. A thread waits on it, and passes each ring on to a descriptor. */
#pragma once

#include "base/budget.h"

struct bell;

/* NULL on failure. */
struct bell *bell_create(struct budget *budget);

/* Takes NULL. */
void bell_destroy(struct bell *bell);

/* Of its shared memory. */
int bell_id(const struct bell *bell);

/* It is readable from a ring until bell_clear. */
int bell_descriptor(const struct bell *bell);
void bell_clear(const struct bell *bell);
