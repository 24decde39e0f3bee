#include "agent/sampler/return_watch.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

void return_watch_open(struct return_watch *watch, const struct task *task, struct code_location caller)
{
    uint64_t call_end = address_space_address_of(&task->process->space, caller.module, caller.offset);
    if (!call_end)
        return;
    struct perf_event_attr attributes = {.type = PERF_TYPE_BREAKPOINT,
                                         .bp_type = HW_BREAKPOINT_X,
                                         .bp_addr = call_end + 1,
                                         .bp_len = sizeof(long),
                                         .sample_period = 1};
    watch->descriptor = rings_open_unwritten(attributes, task->tid);
    watch->is_open = watch->descriptor >= 0;
    if (watch->is_open)
        ioctl(watch->descriptor, PERF_EVENT_IOC_REFRESH, 1);
}

bool return_watch_has_seen(const struct return_watch *watch)
{
    uint64_t count;
    return watch->is_open && read(watch->descriptor, &count, sizeof count) == sizeof count && count;
}

void return_watch_close(struct return_watch *watch)
{
    if (watch->is_open)
        close(watch->descriptor);
    watch->is_open = false;
}
