/* Makes the sampler poll procfs between its regular updates while tasks are changing: after attaching, and behind a
 * program that cannot be sampled, where no perf record would wake it. The interval grows with the time since the last
 * change, and the extra polls stop after some seconds. */
#ifndef AGENT_SAMPLER_POLL_TIMER_H
#define AGENT_SAMPLER_POLL_TIMER_H

#include <stdbool.h>
#include <stdint.h>

struct poll_timer {
    int descriptor;
    int64_t changed_ns;
    int64_t due_ns; /* 0 if no poll is due */
};

/* `poller` is the epoll descriptor that is to become readable when a poll is due. */
void poll_timer_open(struct poll_timer *timer, int poller);
void poll_timer_close(struct poll_timer *timer);

void poll_timer_note_change(struct poll_timer *timer);
bool poll_timer_is_due(const struct poll_timer *timer);

/* After a poll, schedules the next within `interval_max_ns`. The regular updates serve intervals of a second or more.
 */
void poll_timer_schedule(struct poll_timer *timer, int64_t interval_max_ns);

#endif
