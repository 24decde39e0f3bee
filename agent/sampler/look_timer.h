/* Has the sampler look at its tasks more often than its regular updates while they are changing: after a watch has
 * begun, and behind a program that cannot be sampled. No perf record wakes it for what it waits for then. The looks
 * thin out as the last change recedes, and stop after some seconds. */
#ifndef AGENT_SAMPLER_LOOK_TIMER_H
#define AGENT_SAMPLER_LOOK_TIMER_H

#include <stdbool.h>
#include <stdint.h>

struct look_timer {
    int descriptor;
    int64_t changed_ns;
    int64_t due_ns; /* 0 if no look is due */
};

/* `poller` is the epoll descriptor that is to become readable when a look is due. */
void look_timer_open(struct look_timer *timer, int poller);
void look_timer_close(struct look_timer *timer);

void look_timer_note_change(struct look_timer *timer);
bool look_timer_is_due(const struct look_timer *timer);

/* After a look. The next comes within `interval_max_ns`, unless that is as long as between regular updates. */
void look_timer_schedule(struct look_timer *timer, int64_t interval_max_ns);

#endif
