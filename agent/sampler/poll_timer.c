#include "agent/sampler/poll_timer.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"

/* The interval between polls is the time since the last change, divided by this. */
enum { DELAY_DIVISOR = 8 };
#define INTERVAL_MIN_NS (20 * MILLISECOND_NS)

void poll_timer_open(struct poll_timer *timer, int poller)
{
    *timer = (struct poll_timer){.descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    epoll_ctl(poller, EPOLL_CTL_ADD, timer->descriptor, &(struct epoll_event){.events = EPOLLIN});
}

void poll_timer_close(struct poll_timer *timer)
{
    close(timer->descriptor);
}

/* Setting a timer also clears its expiry, so it is never read. */
static void set_due(struct poll_timer *timer, int64_t due_ns)
{
    struct itimerspec setting = {.it_value = {(time_t)(due_ns / SECOND_NS), (long)(due_ns % SECOND_NS)}};
    timerfd_settime(timer->descriptor, TFD_TIMER_ABSTIME, &setting, NULL);
    timer->due_ns = due_ns;
}

void poll_timer_note_change(struct poll_timer *timer)
{
    timer->changed_ns = clock_monotonic_ns();
    if (!timer->due_ns || timer->due_ns > timer->changed_ns + INTERVAL_MIN_NS)
        set_due(timer, timer->changed_ns + INTERVAL_MIN_NS);
}

bool poll_timer_is_due(const struct poll_timer *timer)
{
    return timer->due_ns && clock_monotonic_ns() >= timer->due_ns;
}

void poll_timer_schedule(struct poll_timer *timer, int64_t interval_max_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    int64_t interval_ns = MIN(MAX((now_ns - timer->changed_ns) / DELAY_DIVISOR, INTERVAL_MIN_NS), interval_max_ns);
    set_due(timer, interval_ns < SECOND_NS ? now_ns + interval_ns : 0);
}
