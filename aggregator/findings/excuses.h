/* Differences between workers that are no imbalance, because evening them out would gain nothing. */
#pragma once

#include "aggregator/findings/findings.h"
#include "base/clock.h"

#define START_NS (SECOND_NS / 4) /* of I/O or sleep: what a program's start and end may take */

enum excuse excuse_find(const struct rollup *rollup);

/* Whether the heaviest worker has much more time in the state than the mean one. */
bool state_is_heaviests_alone(const struct rollup *rollup, enum thread_state state);

/* How far the heaviest worker is above the mean in file I/O that all take part in. That is the file system's doing. */
double shared_io_excess(const struct rollup *rollup);
