/* The kernel's rings of perf records: one for each CPU in use, shared by all that is watched, because a user may lock
 * little memory. */
#ifndef AGENT_SAMPLER_RINGS_H
#define AGENT_SAMPLER_RINGS_H

#include <linux/perf_event.h>

#include "base/budget.h"
#include "base/text.h"

enum event_kind { EVENT_SAMPLE, EVENT_MAP, EVENT_NAME, EVENT_EXEC, EVENT_FORK, EVENT_EXIT, EVENT_LOST };

struct event {
    enum event_kind kind;
    int64_t time_ns;
    uint64_t source; /* the kernel's id of the perf event that wrote it, or that it was inherited from */
    uint32_t pid, tid, cpu;
    union {
        uint64_t address;    /* EVENT_SAMPLE */
        const char *name;    /* EVENT_NAME, EVENT_EXEC */
        uint32_t parent_tid; /* EVENT_FORK */
        uint64_t lost_count;
        struct {
            uint64_t start, size, offset, device, inode;
            const char *path;
        } map;
    };
};

struct rings;

struct rings *rings_create(struct budget *budget);
void rings_destroy(struct rings *rings);

/* Becomes readable when a ring is filling up, until the next drain. */
int rings_descriptor(const struct rings *rings);

/* Opens a perf event that new threads and processes inherit and that writes to the ring of `cpu`, and returns its
 * descriptor or a negative errno. -ENOBUFS says that no more memory may be locked. */
int rings_open_event(struct rings *rings, struct perf_event_attr attributes, uint32_t tid, uint32_t cpu);

/* For how long such an event and its heirs have been counting; 0 if that cannot be read. */
uint64_t rings_read_counting_ns(int descriptor);

/* 0 if the user may open such an event here, or else a negative errno. */
int rings_try_event(struct perf_event_attr attributes);

/* Hands over what has happened so far, on all CPUs, in order of time. An event's texts last for the call. */
typedef void event_visitor(void *context, const struct event *event);
void rings_drain(struct rings *rings, event_visitor *visit, void *context);

#endif
