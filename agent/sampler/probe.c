#include "agent/sampler/probe.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/procfs.h"
#include "proto/records.h"

struct cpu_mask {
    cpu_set_t sets[CPU_COUNT_MAX / CPU_SETSIZE];
};

struct cpu_event {
    uint32_t cpu;
    int descriptor;
    uint64_t source;
};

struct probe {
    struct budget *budget;
    size_t holders;
    ARRAY(struct cpu_event) events; /* by source. The kernel's ids only grow, so no other probe's lie between */
};

static bool read_affinity(uint32_t tid, struct cpu_mask *mask)
{
    return sched_getaffinity((pid_t)tid, sizeof *mask, mask->sets) == 0;
}

static int add_cpu(struct probe *probe, struct probe_plan *plan, uint32_t tid, uint32_t cpu)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = plan->period_ns,
                                         .task = true,
                                         .comm = true,
                                         .comm_exec = true,
                                         .mmap = true,
                                         .mmap2 = true};
    int clock = rings_open_event(plan->rings, attributes, tid, cpu);
    if (clock < 0)
        return clock;
    struct cpu_event event = {.cpu = cpu, .descriptor = clock};
    ioctl(clock, PERF_EVENT_IOC_ID, &event.source);
    *array_push(probe->budget, &probe->events) = event;
    return 0;
}

int probe_open(struct budget *budget, struct probe_plan *plan, uint32_t tid, const struct probe *narrower,
               struct probe **probe)
{
    struct cpu_mask mask;
    if (!read_affinity(tid, &mask))
        return -errno;
    if (narrower)
        array_each (event, &narrower->events)
            CPU_SET_S(event->cpu, sizeof mask, mask.sets);

    struct probe *opened = budget_alloc(budget, sizeof *opened);
    *opened = (struct probe){.budget = budget, .holders = 1};
    int status = 0;
    for (uint32_t cpu = 0; cpu < CPU_COUNT_MAX && status == 0; cpu++)
        if (CPU_ISSET_S(cpu, sizeof mask, mask.sets))
            status = add_cpu(opened, plan, tid, cpu);
    if (status < 0)
        probe_release(opened);
    else
        *probe = opened;
    return status;
}

void probe_explain(int status, struct error *error)
{
    static const struct {
        int code;
        const char *text;
    } causes[] = {
        {EPERM, "a seccomp filter refuses perf_event_open; in a container, allow that call or add CAP_PERFMON"},
        {ENOSYS, "this kernel or sandbox has no perf_event_open; in a container, allow that call"},
        {EACCES, "perf_event_open is denied; the process must be yours and not setuid, and a security module such as "
                 "SELinux must allow the call"},
        {ENOBUFS,
         "no more memory may be locked; raise ulimit -l or kernel.perf_event_mlock_kb, or end other profilers"},
        {EMFILE, "too many descriptors are open; raise ulimit -Hn, or bind each rank to its CPUs"},
    };
    long paranoia = procfs_read_setting("/proc/sys/kernel/perf_event_paranoid", 0);
    error_format(error, "perf_event_open failed: %s", strerror(-status));
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].code == -status)
            error_format(error, "%s", causes[i].text);
    if (status == -EACCES && paranoia > 2)
        error_format(error,
                     "kernel.perf_event_paranoid is %ld, which forbids perf_event_open; an administrator can "
                     "allow it with 'sysctl kernel.perf_event_paranoid=2'",
                     paranoia);
}

struct probe *probe_hold(struct probe *probe)
{
    if (probe)
        probe->holders++;
    return probe;
}

void probe_release(struct probe *probe)
{
    if (!probe || --probe->holders > 0)
        return;
    array_each (event, &probe->events)
        close(event->descriptor);
    array_free(probe->budget, &probe->events);
    budget_free(probe->budget, probe);
}

bool probe_wrote(const struct probe *probe, const struct event *event)
{
    return probe && event->source >= probe->events.items[0].source &&
           event->source <= probe->events.items[probe->events.count - 1].source;
}

bool probe_covers(const struct probe *probe, uint32_t tid)
{
    struct cpu_mask mask;
    if (!read_affinity(tid, &mask))
        return true;
    array_each (event, &probe->events)
        CPU_CLR_S(event->cpu, sizeof mask, mask.sets);
    return CPU_COUNT_S(sizeof mask, mask.sets) == 0;
}
