/* Has the sampler look at its tasks more often than its regular updates while they are changing: after a watch has
 * begun, and behind a program that cannot be sampled. No perf record wakes it for what it waits for then. The looks
 * thin out as the last change recedes, and stop after some seconds. */
#ifndef AGENT_SAMPLER_POLL_TIMER_H
#define AGENT_SAMPLER_POLL_TIMER_H

#include <stdbool.h>
#include <stdint.h>

struct poll_timer {
    int descriptor;
    int64_t changed_ns;
    int64_t due_ns; /* 0 if no look is due */
};

/* `poller` is the epoll descriptor that is to become readable when a look is due. */
void poll_timer_open(struct poll_timer *timer, int poller);
void poll_timer_close(struct poll_timer *timer);

void poll_timer_note_change(struct poll_timer *timer);
bool poll_timer_is_due(const struct poll_timer *timer);

/* After a look. The next comes within `interval_max_ns`, unless that is as long as between regular updates. */
void poll_timer_schedule(struct poll_timer *timer, int64_t interval_max_ns);

#endif
