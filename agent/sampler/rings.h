/* The kernel's rings of perf records. There is one for each CPU in use, shared by the clocks of all that is watched
 * because a user may lock little memory, and one for each group of counters, since those are bound to no CPU. */
#pragma once

#include <linux/perf_event.h>

#include "agent/stacks/stack_copy.h"
#include "base/budget.h"
#include "base/text.h"

enum { GROUP_SIZE_MAX = 3 };

enum event_kind {
    EVENT_SAMPLE,
    EVENT_COUNTS,
    EVENT_MAP,
    EVENT_NAME,
    EVENT_EXEC,
    EVENT_FORK,
    EVENT_EXIT,
    EVENT_LOST,
    EVENT_PAUSE, /* in a long drain; only then may a visitor open or close events */
};

struct event {
    enum event_kind kind;
    int64_t time_ns;
    uint64_t source; /* the kernel's id of the perf event that wrote it, or that it was inherited from */
    uint32_t pid, tid, cpu;
    uint64_t address; /* EVENT_SAMPLE, EVENT_COUNTS */
    union {
        struct stack_copy stack; /* EVENT_SAMPLE; its ring is NULL if there is none */
        const char *name;        /* EVENT_NAME, EVENT_EXEC */
        uint32_t parent_tid;     /* EVENT_FORK */
        uint64_t lost_count;
        struct {
            uint64_t start, size, offset, device, inode;
            const char *path;
        } map;
        struct {
            int leader; /* its descriptor */
            uint64_t totals[GROUP_SIZE_MAX];
        } counts;
    };
};

struct rings;

struct rings *rings_create(struct budget *budget);
void rings_destroy(struct rings *rings);

/* Becomes readable when a ring is filling up, until the next drain. */
int rings_descriptor(const struct rings *rings);

/* Has rings_descriptor become readable at that time too. A later call replaces the time. */
void rings_wake_at(struct rings *rings, int64_t time_ns);

/* Opens a perf event that new threads and processes inherit and that writes to the ring of `cpu`, and returns its
 * descriptor or a negative errno. -ENOBUFS says that no more memory may be locked while the groups have theirs. */
int rings_open_event(struct rings *rings, struct perf_event_attr attributes, uint32_t tid, uint32_t cpu,
                     bool takes_stacks);

/* How much of a stack a sample at that period would copy now; 0 if none. */
size_t rings_stack_copy_size(struct rings *rings, uint64_t period_ns);

/* How many samples with stacks the smallest ring holds; SIZE_MAX if none takes stacks. */
size_t rings_stack_capacity(const struct rings *rings);

/* Perf events that count one thread at the same times. Each sample of the first is an EVENT_COUNTS. */
struct event_group {
    int descriptors[GROUP_SIZE_MAX];
    size_t count;
};

/* Has the CPUs' rings, if they are yet to be opened, leave locked memory for so many groups. */
void rings_expect_groups(struct rings *rings, size_t count);

/* Opens a group with its own ring. Returns 0 or a negative errno. */
int rings_open_group(struct rings *rings, const struct perf_event_attr *attributes, size_t count, uint32_t tid,
                     struct event_group *group);

/* Drops the records that have not been drained. */
void rings_close_group(struct rings *rings, const struct event_group *group);

struct group_counts {
    uint64_t enabled_ns, counting_ns; /* the thread's CPU time since the opening, and the part that was counted */
    uint64_t totals[GROUP_SIZE_MAX];
};

/* Leaves `counts` unchanged on failure. */
void rings_read_group(const struct event_group *group, struct group_counts *counts);

/* Whether this process could still open what it needs besides perf events: connections, procfs and modules. */
bool rings_has_spare_descriptors(const struct rings *rings);

size_t rings_cpu_count(const struct rings *rings);

/* Opens a disabled event on one thread that writes to no ring, and returns its descriptor or a negative errno. */
int rings_open_unwritten(struct perf_event_attr attributes, uint32_t tid);

/* 0 if the user may open such an event here, or else a negative errno. */
int rings_try_event(struct perf_event_attr attributes);

/* rings_drain visits all CPUs' pending events in time order. An event's strings and stack last for the visit. It
 * returns whether a descriptor that another owner has added to rings_descriptor is ready. */
typedef void event_visitor(void *context, const struct event *event);
bool rings_drain(struct rings *rings, event_visitor *visit, void *context);
