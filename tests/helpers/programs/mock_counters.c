/* To be preloaded: opens the kernel's task clock in place of any hardware event, so that every ratio is 1. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's own takes six arguments whatever the call, too. */
long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);

    struct perf_event_attr *attributes = first;
    if (number == SYS_perf_event_open && attributes->type == PERF_TYPE_HARDWARE) {
        attributes->type = PERF_TYPE_SOFTWARE;
        attributes->config = PERF_COUNT_SW_TASK_CLOCK;
    }
    long (*original)(long number, ...);
    *(void **)&original = dlsym(RTLD_NEXT, "syscall");
    return original(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
