/* Whether a thread is still in the call into native code in which it was sampled. If so, a walk of its Python frames
 * finds the sample's callers, however late it comes. */
#pragma once

#include "agent/python/state.h"

/* Sets the sample's `native` and `entry`. `first_loop` is the index of the stack's innermost evaluation loop. */
void native_call_capture(struct python_sample *sample, const struct unwinder *unwinder, const struct event *event,
                         const struct unwound_stack *stack, size_t first_loop);

/* Whether the thread's stack still shows the sample's call into native code, or one just like it. */
bool native_call_is_current(const struct python_sample *sample);

/* For a walk that began in the sample's call. Returns `otherwise` if the thread has left that call since. */
enum walk_timing native_call_time_walk(const struct python_sample *sample, const struct python_walk *walk,
                                       enum walk_timing otherwise);
