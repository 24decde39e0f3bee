/* Tells a thread that repeats one blocking call from one that stays in it. Where the kernel or the network moves the
 * data, both are always sampled inside the call. So a hardware breakpoint, which is a perf event like any other, counts
 * the thread's next return to the caller. It changes no code, sends no signal, and is disabled by its first hit. */
#pragma once

#include "agent/sampler/tasks.h"
#include "agent/stacks/unwinder.h"

/* All zeros watches nothing. */
struct return_watch {
    bool is_open;
    int descriptor;
};

/* `caller` is a frame of the thread's stack. The watch stays closed if the kernel has no breakpoint to give. */
void return_watch_open(struct return_watch *watch, const struct task *task, struct code_location caller);

bool return_watch_has_seen(const struct return_watch *watch);
void return_watch_close(struct return_watch *watch);
