#include "agent/sampler/breakpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/sampler/rings.h"

void breakpoint_set(struct breakpoint *breakpoint, uint32_t tid, uint64_t address)
{
    if (!address)
        return;
    struct perf_event_attr attributes = {.type = PERF_TYPE_BREAKPOINT,
                                         .bp_type = HW_BREAKPOINT_X,
                                         .bp_addr = address,
                                         .bp_len = sizeof(long),
                                         .sample_period = 1};
    *breakpoint = (struct breakpoint){address, tid, rings_open_unwritten(attributes, tid)};
    ioctl(breakpoint->descriptor, PERF_EVENT_IOC_REFRESH, 1);
}

/* Linux 6.18 does not start a breakpoint again at a second refresh, so it is replaced. */
bool breakpoint_take_hit(struct breakpoint *breakpoint)
{
    uint64_t count;
    if (!breakpoint->address || read(breakpoint->descriptor, &count, sizeof count) != sizeof count || !count)
        return false;
    close(breakpoint->descriptor);
    breakpoint_set(breakpoint, breakpoint->tid, breakpoint->address);
    return true;
}

void breakpoint_clear(struct breakpoint *breakpoint)
{
    if (breakpoint->address && breakpoint->descriptor >= 0)
        close(breakpoint->descriptor);
    *breakpoint = (struct breakpoint){0};
}
