/* Tells whether a thread has run one instruction, however briefly. A hardware breakpoint is a perf event like any
 * other: it changes no code, sends no signal, and is disabled by its first hit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros is none. */
struct breakpoint {
    uint64_t address;
    uint32_t tid;
    int descriptor; /* negative if the kernel had none to give */
};

/* For one that is not set. An address of 0 sets none. */
void breakpoint_set(struct breakpoint *breakpoint, uint32_t tid, uint64_t address);

/* Whether it has been hit since it was set or this was last true. */
bool breakpoint_take_hit(struct breakpoint *breakpoint);

void breakpoint_clear(struct breakpoint *breakpoint);
