#include "agent/sampler/rings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"

/* A CPU writes 4 KB of samples a second. The rest is for bursts, as when a program loads its libraries. */
#define ALL_RINGS_SIZE (512 * KIB)
#define RING_SIZE_MIN (32 * KIB)
#define RING_SIZE_MAX (128 * KIB)
#define GROUP_RING_SIZE (32 * KIB)
enum { FULL_RING_ROOM = 96 }; /* less than a sample and a PERF_RECORD_LOST need */
enum { SPARE_DESCRIPTORS = 64, READY_COUNT_MAX = 64 };
#define ANY_CPU UINT32_MAX

/* Follows the address in a sample, and ends every other record. */
#define SAMPLE_TYPE (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)
struct trailer {
    uint32_t pid, tid;
    uint64_t time_ns, source;
};

#define GROUP_READ_FORMAT (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
struct group_values {
    uint64_t count;
    struct group_counts counts;
};

struct record {
    struct perf_event_header header;
    union {
        struct {
            uint64_t address;
            struct trailer trailer;
            struct group_values group; /* only in a group's ring */
        } sample;
        struct {
            uint32_t pid, parent_pid, tid, parent_tid;
        } task;
        struct {
            uint32_t pid, tid;
            char name[16];
        } comm;
        struct {
            uint32_t pid, tid;
            uint64_t start, size, offset;
            uint32_t major_number, minor_number;
            uint64_t inode, inode_generation;
            uint32_t protection, flags;
            char path[PATH_MAX];
        } map;
        struct {
            uint64_t source, count;
        } lost;
    };
};

struct ring {
    uint32_t cpu;   /* ANY_CPU for a group's */
    int descriptor; /* for a CPU, a dummy event on the agent itself, which outlives any target */
    struct perf_event_mmap_page *control;
    size_t size;
    uint64_t head, tail;
    bool has_reported_loss; /* one lost record is reported that the kernel has yet to count */

    /* Of the record at `tail`. */
    uint16_t next_size;
    struct trailer next;
};

struct rings {
    struct budget *budget;
    int epoll;
    size_t page_size, cpu_count, group_count;
    ARRAY(struct ring) all;
};

struct rings *rings_create(struct budget *budget)
{
    struct rings *rings = budget_alloc(budget, sizeof *rings);
    *rings = (struct rings){.budget = budget,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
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
    }
    array_free(rings->budget, &rings->all);
    close(rings->epoll);
    budget_free(rings->budget, rings);
}

int rings_descriptor(const struct rings *rings)
{
    return rings->epoll;
}

size_t rings_cpu_count(const struct rings *rings)
{
    return rings->cpu_count;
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
    attributes.wakeup_watermark = (uint32_t)size / (cpu == ANY_CPU ? 2 : 4);
    int descriptor = open_event(attributes, tid, cpu, -1);
    if (descriptor < 0)
        return descriptor;
    void *control = mmap(NULL, rings->page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (control == MAP_FAILED) {
        close(descriptor);
        return -ENOBUFS;
    }
    /* The event of a thread that has ended reports a hang-up for ever, so only changes may wake the agent. */
    epoll_ctl(rings->epoll, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    *array_push(rings->budget, &rings->all) =
        (struct ring){.cpu = cpu, .descriptor = descriptor, .control = control, .size = size};
    return descriptor;
}

static int ring_of_cpu(struct rings *rings, uint32_t cpu)
{
    array_each (ring, &rings->all)
        if (ring->cpu == cpu)
            return ring->descriptor;
    size_t size = RING_SIZE_MAX;
    while (size > MAX(RING_SIZE_MIN, rings->page_size) && size * rings->cpu_count > ALL_RINGS_SIZE)
        size /= 2;
    struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    int status;
    while ((status = add_ring(rings, idle, 0, cpu, size)) == -ENOBUFS && size > rings->page_size && !rings->group_count)
        size /= 2;
    return status;
}

int rings_open_event(struct rings *rings, struct perf_event_attr attributes, uint32_t tid, uint32_t cpu)
{
    attributes.inherit = true;
    int ring = ring_of_cpu(rings, cpu);
    int descriptor = ring < 0 ? ring : open_event(attributes, tid, cpu, -1);
    if (descriptor < 0 || ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring) == 0)
        return descriptor;
    int status = -errno;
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

int rings_try_event(struct perf_event_attr attributes)
{
    attributes.disabled = true;
    int descriptor = open_event(attributes, 0, ANY_CPU, -1);
    return descriptor < 0 ? descriptor : close(descriptor);
}

static void copy_out(const struct rings *rings, const struct ring *ring, uint64_t position, void *bytes, size_t size)
{
    const char *data = (const char *)ring->control + rings->page_size;
    size_t at = (size_t)position & (ring->size - 1), before_wrap = MIN(size, ring->size - at);
    memcpy(bytes, data + at, before_wrap);
    memcpy((char *)bytes + before_wrap, data, size - before_wrap);
}

static void peek(const struct rings *rings, struct ring *ring)
{
    ring->next.time_ns = UINT64_MAX;
    if (ring->tail == ring->head)
        return;
    struct perf_event_header header;
    copy_out(rings, ring, ring->tail, &header, sizeof header);
    ring->next_size = header.size;
    size_t trailer_at =
        header.type == PERF_RECORD_SAMPLE ? offsetof(struct record, sample.trailer) : header.size - sizeof ring->next;
    copy_out(rings, ring, ring->tail + trailer_at, &ring->next, sizeof ring->next);
}

/* Converts a perf record to an event. False for types that we ignore. */
static bool decode(struct ring *ring, const struct record *record, struct event *event)
{
    *event = (struct event){.time_ns = (int64_t)ring->next.time_ns,
                            .source = ring->next.source,
                            .pid = ring->next.pid,
                            .tid = ring->next.tid,
                            .cpu = ring->cpu};
    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        event->kind = ring->cpu == ANY_CPU ? EVENT_COUNTS : EVENT_SAMPLE;
        event->address = record->sample.address;
        if (event->kind == EVENT_COUNTS) {
            event->counts.leader = ring->descriptor;
            memcpy(event->counts.totals, record->sample.group.counts.totals,
                   MIN(record->sample.group.count, GROUP_SIZE_MAX) * sizeof *event->counts.totals);
        }
        return true;
    case PERF_RECORD_MMAP2:
        event->kind = EVENT_MAP;
        event->map.start = record->map.start;
        event->map.size = record->map.size;
        event->map.offset = record->map.offset;
        event->map.device = makedev(record->map.major_number, record->map.minor_number);
        event->map.inode = record->map.inode;
        event->map.path = record->map.path;
        return true;
    case PERF_RECORD_COMM:
        event->kind = record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_NAME;
        event->pid = record->comm.pid;
        event->tid = record->comm.tid;
        event->name = record->comm.name;
        return true;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->kind = record->header.type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
        event->pid = record->task.pid;
        event->tid = record->task.tid;
        event->parent_tid = record->task.parent_tid;
        return true;
    case PERF_RECORD_LOST:
        event->kind = EVENT_LOST;
        event->lost_count = record->lost.count - ring->has_reported_loss;
        ring->has_reported_loss = false;
        return true;
    default:
        return false;
    }
}

static struct ring *ring_with_earliest(const struct rings *rings, uint64_t until_ns)
{
    struct ring *earliest = NULL;
    array_each (ring, &rings->all)
        if (ring->next.time_ns < until_ns) {
            until_ns = ring->next.time_ns;
            earliest = ring;
        }
    return earliest;
}

void rings_drain(struct rings *rings, event_visitor *visit, void *context)
{
    for (struct epoll_event ready[READY_COUNT_MAX];
         epoll_wait(rings->epoll, ready, READY_COUNT_MAX, 0) == READY_COUNT_MAX;)
        continue;

    /* Whatever led to a record from before this instant has been written by now, on whichever CPU. */
    uint64_t until_ns = (uint64_t)clock_monotonic_ns();
    array_each (ring, &rings->all) {
        ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        peek(rings, ring);
    }
    struct record record;
    struct event event;
    for (struct ring *ring; (ring = ring_with_earliest(rings, until_ns));) {
        copy_out(rings, ring, ring->tail, &record, MIN(ring->next_size, sizeof record));
        if (decode(ring, &record, &event))
            visit(context, &event);
        ring->tail += ring->next_size;
        peek(rings, ring);
    }
    array_each (ring, &rings->all) {
        /* The kernel counts its losses in the next record that fits, and there may never be one. */
        if (ring->head - ring->control->data_tail > ring->size - FULL_RING_ROOM && !ring->has_reported_loss) {
            visit(context, &(struct event){.kind = EVENT_LOST, .lost_count = 1});
            ring->has_reported_loss = true;
        }
        __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    }
}
