/* Tells the batcher of a job's processes: who they are, their memory, and how they end. One that comes and goes between
 * two updates is passed over, unless it is a target's own. */
#pragma once

#include "agent/host/memory.h"
#include "agent/live/supervision.h"
#include "agent/sampler/proc_stats.h"
#include "base/throttle.h"

/* A gauge is sent again when it has changed a little, or before it would lapse. */
struct sent_gauge {
    uint64_t value;
    int64_t time_ns;
};

struct watched_process {
    struct process_facts facts; /* without the name */
    char name[TASK_NAME_SIZE];
    const struct target *target; /* NULL once that has ended */
    uint64_t generation;         /* of the batcher when it took the facts; 0 if they have changed since */
    int exit_watch;
    char *cgroup;
    int64_t cgroup_kills; /* when it was first seen */

    struct memory_use use;
    uint64_t peak;
    struct limit limit;
    struct sent_gauge sent, sent_of_rank;

    /* From the last whole round of reading shares, and from the one under way. */
    struct memory_share {
        uint64_t size;
        struct memory_use use;
    } share, next_share;
};

struct process_watch {
    struct proc_stats *stats;
    KEYED(struct watched_process) all;
    size_t next_turn;

    struct sent_gauge sent_of_node;
    size_t next_shared;  /* the index of the process whose share is read next */
    size_t shared_count; /* of the processes in the last whole round */
    int64_t shares_read_ns;
    struct throttle share_throttle;

    /* The node's count of kills for want of memory. Those up to `old_kills` are stale, or put down to a process. */
    int64_t old_kills, kills, kills_read_ns;
};

void process_watch_open(struct process_watch *watch, struct proc_stats *stats);
void process_watch_close(struct process_watch *watch);

void process_watch_add_target(struct process_watch *watch, const struct target *target);

/* Call after the tasks have been polled. */
void process_watch_update(struct process_watch *watch);

/* Call before a process's last task is removed. */
void process_watch_note_exit(struct process_watch *watch, const struct task *task);

/* Whether a program has only just exited and has children that still run. Some, such as Python's resource tracker, end
 * because it has. */
bool process_watch_awaits_children(struct process_watch *watch, const struct target *target,
                                   const struct program_end *end);

/* Call after the last drain, and before the target's tasks are removed. `end` is NULL unless its wrapper has told. */
void process_watch_end_target(struct process_watch *watch, const struct target *target, const struct program_end *end);

/* The part of an update that is in process_memory.c. */
void process_memory_update(struct process_watch *watch, int64_t now_ns);
