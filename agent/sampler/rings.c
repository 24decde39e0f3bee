/* Opens the rings, and the events that write to them. */
#include "agent/sampler/ring_state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "agent/sampler/ring_sizes.h"
#include "agent/stacks/machine.h"
#include "base/clock.h"

#define GROUP_RING_SIZE (32 * KIB)
#define WATERMARK_MAX (512 * KIB)
enum { SPARE_DESCRIPTORS = 64 };
#define DUMMY_EVENT ((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY})

struct rings *rings_create(struct budget *budget)
{
    struct rings *rings = budget_alloc(budget, sizeof *rings);
    *rings = (struct rings){.budget = budget,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .timer = -1,
                            .page_size = (size_t)sysconf(_SC_PAGESIZE),
                            .cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN)};
    return rings;
}

void rings_destroy(struct rings *rings)
{
    if (!rings)
        return;
    array_each (ring, &rings->all) {
        munmap(ring->control, rings->page_size + ring->size);
        close(ring->descriptor);
        if (ring->is_charged)
            rings->budget->used -= ring->size;
    }
    array_free(rings->budget, &rings->all);
    close(rings->epoll);
    if (rings->timer >= 0)
        close(rings->timer);
    budget_free(rings->budget, rings);
}

int rings_descriptor(const struct rings *rings)
{
    return rings->epoll;
}

void rings_wake_at(struct rings *rings, int64_t time_ns)
{
    if (rings->timer < 0 && (rings->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0)
        epoll_ctl(rings->epoll, EPOLL_CTL_ADD, rings->timer,
                  &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = RING_MARK}});
    struct itimerspec once = {.it_value = {(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)}};
    timerfd_settime(rings->timer, TFD_TIMER_ABSTIME, &once, NULL);
}

size_t rings_cpu_count(const struct rings *rings)
{
    return rings->cpu_count;
}

void rings_expect_groups(struct rings *rings, size_t count)
{
    rings->expected_group_count = count;
}

bool rings_has_spare_descriptors(const struct rings *rings)
{
    int copies[SPARE_DESCRIPTORS];
    size_t count = 0;
    while (count < SPARE_DESCRIPTORS && (copies[count] = fcntl(rings->epoll, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(copies[i]);
    return count == SPARE_DESCRIPTORS;
}

/* `leader` is the descriptor of the group to join, or -1. */
static int open_event(struct perf_event_attr attributes, uint32_t tid, uint32_t cpu, int leader)
{
    attributes.size = sizeof attributes;
    attributes.sample_type |= SAMPLE_TYPE;
    attributes.sample_id_all = attributes.use_clockid = attributes.exclude_kernel = attributes.exclude_hv = true;
    attributes.clockid = CLOCK_MONOTONIC;
    long descriptor =
        syscall(SYS_perf_event_open, &attributes, tid, cpu == ANY_CPU ? -1 : (int)cpu, leader, PERF_FLAG_FD_CLOEXEC);
    return descriptor < 0 ? -errno : (int)descriptor;
}

/* Opens a disabled event with a ring of its own, and returns its descriptor. */
static int add_ring(struct rings *rings, struct perf_event_attr attributes, uint32_t tid, uint32_t cpu, size_t size)
{
    attributes.disabled = attributes.watermark = true;
    attributes.wakeup_watermark = (uint32_t)MIN(size / (cpu == ANY_CPU ? 2 : 4), WATERMARK_MAX);
    int descriptor = open_event(attributes, tid, cpu, -1);
    if (descriptor < 0)
        return descriptor;
    void *control = mmap(NULL, rings->page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (control == MAP_FAILED) {
        close(descriptor);
        return -ENOBUFS;
    }
    /* The event of a thread that has ended reports a hang-up for ever, so only changes may wake the agent. */
    epoll_ctl(rings->epoll, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = RING_MARK}});
    *array_push(rings->budget, &rings->all) = (struct ring){
        .cpu = cpu, .descriptor = descriptor, .control = control, .size = size, .next.time_ns = UINT64_MAX};
    return descriptor;
}

/* The kernel does not say how much of the user's allowance is left, so this maps rings that add up to `size`. */
static bool can_lock(void *context, size_t size)
{
    const struct rings *rings = context;
    if (size < 2 * rings->page_size)
        return true;
    size_t data_size = rings->page_size;
    while (rings->page_size + 2 * data_size <= size)
        data_size *= 2;
    size_t mapped_size = rings->page_size + data_size;
    int descriptor = open_event(DUMMY_EVENT, 0, ANY_CPU, -1);
    void *memory = mmap(NULL, mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (descriptor >= 0)
        close(descriptor);
    if (memory == MAP_FAILED)
        return false;
    bool is_locked = can_lock(context, size - mapped_size);
    munmap(memory, mapped_size);
    return is_locked;
}

static size_t planned_size(struct rings *rings, uint64_t period_ns, bool takes_stacks)
{
    struct rlimit own = {0};
    getrlimit(RLIMIT_MEMLOCK, &own);
    struct lock_limits limits = {rings->cpu_count,
                                 rings->page_size,
                                 own.rlim_cur,
                                 can_lock,
                                 rings,
                                 rings->expected_group_count * (GROUP_RING_SIZE + rings->page_size)};
    if (takes_stacks && !rings->size_with_stacks)
        rings->size_with_stacks = ring_size_with_stacks(&limits, period_ns);
    return takes_stacks ? rings->size_with_stacks : ring_size_without_stacks(&limits);
}

size_t rings_stack_copy_size(struct rings *rings, uint64_t period_ns)
{
    return stack_copy_size(planned_size(rings, period_ns, true), period_ns);
}

size_t rings_stack_capacity(const struct rings *rings)
{
    size_t capacity = SIZE_MAX;
    array_each (ring, &rings->all)
        if (ring->copy_size)
            capacity = MIN(capacity, ring->size / ring->copy_size);
    return capacity;
}

/* Sets `found` to the CPU's ring, which is opened if need be. */
static int find_ring(struct rings *rings, uint32_t cpu, size_t size, struct ring **found)
{
    array_each (ring, &rings->all)
        if (ring->cpu == cpu) {
            *found = ring;
            return 0;
        }
    int status;
    while ((status = add_ring(rings, DUMMY_EVENT, 0, cpu, size)) == -ENOBUFS && size > rings->page_size &&
           !rings->group_count)
        size /= 2;
    *found = status < 0 ? NULL : &rings->all.items[rings->all.count - 1];
    return MIN(status, 0);
}

/* On a wide node the rings are larger than the agent's --memory. */
static void prepare_for_stacks(struct rings *rings, struct ring *ring, size_t copy_size)
{
    struct budget *budget = rings->budget;
    ring->copy_size = copy_size;
    ring->is_charged = budget && budget->used + ring->size <= budget->limit / 3;
    ring->drops_pages = !ring->is_charged;
    if (ring->is_charged)
        budget->used += ring->size;
}

int rings_open_event(struct rings *rings, struct perf_event_attr attributes, uint32_t tid, uint32_t cpu,
                     bool takes_stacks)
{
    attributes.inherit = true;
    struct ring *ring;
    int status = find_ring(rings, cpu, planned_size(rings, attributes.sample_period, takes_stacks), &ring);
    if (!ring)
        return status;
    size_t copy_size = takes_stacks ? stack_copy_size(ring->size, attributes.sample_period) : 0;
    if (copy_size) {
        attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attributes.sample_regs_user = machine_native()->perf_mask;
        attributes.sample_stack_user = (uint32_t)copy_size;
    }
    if (copy_size && !ring->copy_size)
        prepare_for_stacks(rings, ring, copy_size);
    int descriptor = open_event(attributes, tid, cpu, -1);
    if (descriptor < 0 || ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) == 0)
        return descriptor;
    status = -errno;
    close(descriptor);
    return status;
}

int rings_open_group(struct rings *rings, const struct perf_event_attr *attributes, size_t count, uint32_t tid,
                     struct event_group *group)
{
    struct perf_event_attr leading = attributes[0];
    leading.sample_type = PERF_SAMPLE_READ;
    leading.read_format = GROUP_READ_FORMAT;
    int leader = add_ring(rings, leading, tid, ANY_CPU, MAX(GROUP_RING_SIZE, rings->page_size));
    if (leader < 0)
        return leader;
    rings->group_count++;
    for (*group = (struct event_group){{leader}, 1}; group->count < count; group->count++) {
        struct perf_event_attr member = attributes[group->count];
        member.sample_period = 0;
        int descriptor = open_event(member, tid, ANY_CPU, leader);
        if (descriptor < 0) {
            rings_close_group(rings, group);
            return descriptor;
        }
        group->descriptors[group->count] = descriptor;
    }
    ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
    return 0;
}

void rings_close_group(struct rings *rings, const struct event_group *group)
{
    struct ring *ring = rings->all.items;
    while (ring->descriptor != group->descriptors[0])
        ring++;
    epoll_ctl(rings->epoll, EPOLL_CTL_DEL, ring->descriptor, NULL);
    munmap(ring->control, rings->page_size + ring->size);
    *ring = rings->all.items[--rings->all.count];
    rings->group_count--;
    for (size_t i = 0; i < group->count; i++)
        close(group->descriptors[i]);
}

void rings_read_group(const struct event_group *group, struct group_counts *counts)
{
    struct group_values values = {0};
    if (read(group->descriptors[0], &values, sizeof values) > 0 && values.count == group->count)
        *counts = values.counts;
}

int rings_open_unwritten(struct perf_event_attr attributes, uint32_t tid)
{
    attributes.disabled = true;
    return open_event(attributes, tid, ANY_CPU, -1);
}

int rings_try_event(struct perf_event_attr attributes)
{
    int descriptor = rings_open_unwritten(attributes, 0);
    return descriptor < 0 ? descriptor : close(descriptor);
}
