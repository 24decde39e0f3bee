/* The processes and threads that are watched, kept up to date from perf records and procfs.
 *
 *   target     what one sampler_attach asked for: a process and its descendants
 *     process  an address space and a rank
 *       task   a thread, with the clock whose samples count for it
 *
 * When a process executes a setuid or unreadable file, the kernel removes its perf events and refuses new ones until it
 * executes an ordinary file. Such a refused task is followed through procfs, as are the children that it starts.
 *
 * A task that has ended stays until tasks_remove, so that its last samples can still be named. */
#pragma once

#include "agent/sampler/perf_clock.h"
#include "agent/sampler/thread_counters.h"
#include "agent/stacks/rule.h"
#include "agent/symbols/address_space.h"
#include "base/keyed.h"
#include "base/procfs.h"

enum task_counter {
    TASK_USER_NS,
    TASK_SYSTEM_NS,
    TASK_RUNQUEUE_NS,
    TASK_CONTEXT_SWITCHES,
    TASK_MIGRATIONS,
    TASK_PAGE_FAULTS,
    TASK_READ_BYTES,
    TASK_WRITTEN_BYTES,
    TASK_RESIDENT_BYTES,
    TASK_COUNTER_COUNT
};

struct target {
    uint32_t pid;
    bool is_sampled, is_released, takes_stacks;
    struct perf_clock *clock;    /* its first clock, kept for descendants whose fork record was lost */
    struct shm_segment *segment; /* NULL unless `perfweir run` started it */
    int lender;                  /* likewise -1; see base/lending.h */
    bool is_at_gate;             /* it is still a copy of the wrapper, which waits to execute the program */
    size_t task_count;

    int transfers_file; /* see procfs_open_transfers */
    uint64_t counted[TASK_COUNTER_COUNT];
    uint64_t counted_ns;    /* like those counters: the CPU time that is in records, or was spent before the target */
    uint64_t reconciled_ns; /* the CPU time spent when missing time was last added */
    uint64_t refused_ns;    /* the part of `counted_ns` that a refusal kept from being sampled */
    bool has_lost_tasks;    /* since it was last checked against procfs */
};

struct process {
    struct target *target;
    uint32_t pid;
    uint32_t index; /* in `processes` */
    size_t task_count;
    bool has_rank, is_rank_stale;
    bool is_mid_exec; /* its last record was that of an exec */
    bool was_refused; /* it, or the parent through which it was discovered */
    uint32_t rank;
    uint32_t program; /* these two are as in `struct lineage` */
    bool is_forked;
    uint32_t parent_program;
    bool is_service;         /* all its threads are helpers, as in a data loader */
    uint64_t resident_bytes; /* the peak recorded so far */
    struct address_space space;
    int64_t space_loaded_ns;
    bool is_memory_refused;      /* to the agent, as by Yama */
    int64_t unreadable_until_ns; /* its sleeping threads are not looked at again before this */
    bool is_foreign;             /* it runs as another user */
    int64_t owner_checked_ns;    /* 0 if that has not been checked */
};

/* What procfs said at the last poll. */
struct task_totals {
    int64_t time_ns;
    bool is_asleep;
    uint64_t run_ns, voluntary_switches, transfer_calls, storage_bytes;
    uint64_t counters[TASK_COUNTER_COUNT];
};

/* A thread's time off the CPU, and what is known of its sleep. */
struct off_cpu {
    int64_t asleep_ns, runqueue_ns; /* in no record yet; negative if too much has been recorded */
    int64_t assumed_ns;             /* since the last poll, and taken to be asleep */
    int64_t slept_ns;               /* when it last both ran and slept much between two polls */
    int64_t sleepy_until_ns;        /* up to then it is expected to do so again */
    int64_t seen_ns;                /* when its last stack was read; 0 if it has run since */
    int64_t changed_ns;             /* when a look last found it otherwise than the one before */
    uint64_t seen_run_ns, seen_turns;
    uint64_t seen_runqueue_ns; /* its total at the last look */
    bool was_seen_asleep;
    bool had_peer; /* when it was last found in a new sleep */
    struct address_range stack;
};

/* Where a sample of a thread's clock group fell. */
struct counted_location {
    bool is_known;
    enum core_kind core_kind;
    uint32_t site;
    uint64_t generation; /* of the batcher, which gave the site's id */
    uint64_t offset;     /* in the module */
};

struct task {
    struct process *process;
    struct perf_clock *clock; /* NULL if it is not sampled */
    uint32_t tid;
    char name[TASK_NAME_SIZE];
    int64_t born_ns;   /* or when it was first seen */
    int64_t exited_ns; /* from the perf exit record, or 0 */
    bool has_ended;
    bool has_execed;     /* it has ended only in name, and goes on as the main thread */
    bool is_polled;      /* ever */
    bool is_service;     /* its stacks show that it works for a runtime */
    bool is_thread_rank; /* it calls MPI in a process without a rank, as under GROMACS's thread-MPI */
    bool has_service_name;
    bool is_refused;   /* it has no clock because the kernel does not allow one at present */
    bool is_hidden;    /* it is refused, and procfs does not show it either */
    bool is_announced; /* to the batcher */
    bool is_busy;      /* enough to be polled every time */
    bool was_unseen;   /* it ran where no clock saw it, since the last poll */

    struct task_totals totals;
    struct off_cpu off_cpu;
    struct last_position *position;   /* see positions.h; NULL until it has one */
    uint64_t sampled_ns;              /* since `totals` was read */
    uint64_t unread_ns;               /* sampled since all its counters were last read */
    uint64_t kernel_ns, unsampled_ns; /* the remainders, less than a period each, that are in no record yet */
    int64_t unexplained_ns;           /* CPU time that is neither sampled nor put down to the kernel */

    struct thread_counters *counters; /* NULL if it has none */
    struct counted_location counted_at;
    int64_t active_ns;         /* the time of its last sample */
    int64_t counters_retry_ns; /* counters are not opened again before this */
    bool has_lacked_counters;  /* and the ledger has been told */

    enum category waits_in;   /* the waiting category that it was last seen in, if any */
    const char *polling_call; /* the last polling call seen */
    uint64_t polling_ns;      /* how much kernel time its samples in such calls account for */
    uint64_t io_ns;           /* likewise its transfers to and from files */
};

static inline bool task_is_service(const struct task *task)
{
    return task->is_service || task->has_service_name || task->process->is_service;
}

/* Whether the stack of the last look still holds, as far as is known without a read. */
static inline bool task_sleeps_on(const struct task *task)
{
    return task->off_cpu.seen_ns > task->active_ns && task->totals.run_ns <= task->off_cpu.seen_run_ns;
}

struct tasks {
    struct budget *budget;
    struct tasks *next_job; /* a circular list of the agent's jobs, which share its descriptors and locked memory */
    struct clock_plan plan;
    struct counters counters;
    size_t counted_count; /* how many tasks have counters */
    struct modules *modules;
    bool is_root, reads_own_stacks, reads_others;
    uint64_t new_refusals; /* how many processes were first refused since the owner last set it to 0 */

    /* If set, it is called after each thread that discovery has looked at. */
    struct discovery_hook {
        void (*call)(void *context);
        void *context;
    } after_discovery;

    ARRAY(struct target *) targets;
    KEYED(struct task *) all; /* by tid; ids are reused, so a newer task may take over the key of an older one */
    KEYED(struct process *) processes; /* by pid, likewise */
};

/* Initialises all but `counters`, and joins the `next_job` list of `sibling`, which may be NULL. */
void tasks_open(struct tasks *tasks, struct budget *budget, uint64_t period_ns, struct tasks *sibling);
/* After every task has been removed. */
void tasks_close(struct tasks *tasks);

/* Adds the threads and descendants of `pid` that are not known yet, each with a clock if the target is sampled. Returns
 * 0, or the negative errno of the first clock that failed. */
int tasks_discover(struct tasks *tasks, struct target *target, uint32_t pid);

/* As tasks_discover, for one thread's children. */
void tasks_discover_children(struct tasks *tasks, const struct task *task);

/* Adds the children of refused processes that procfs hides, as it does when mounted with hidepid. */
void tasks_discover_behind_hidden(struct tasks *tasks);

/* Gives a refused task a clock if the kernel allows one by now. */
void tasks_retry_refused(struct tasks *tasks, struct task *task);

/* If a task may now run outside its clock, gives it a wider one and catches up on what it did there. */
void tasks_follow_affinity(struct tasks *tasks, struct task *task);

struct task *tasks_find(const struct tasks *tasks, uint32_t tid);
struct process *tasks_find_process(const struct tasks *tasks, uint32_t pid);

/* Applies a perf event, and returns the task that it counts for, or NULL. */
struct task *tasks_apply(struct tasks *tasks, const struct event *event);

/* The mapping of the sample's address, from procfs if need be, or NULL. */
const struct mapping *tasks_find_mapping(struct tasks *tasks, struct process *process, const struct event *sample);

/* Whether the user allows what the process had in its memory at that time to be read. */
bool tasks_may_read(const struct tasks *tasks, struct process *process, int64_t time_ns);

void task_set_name(struct task *task, const char *name);

/* Reads the rank from the process's environment. The old rank stays if that names none, or cannot be read. */
void process_read_rank(struct process *process);

/* Makes a process and its threads unknown, so that another target can discover them. */
void tasks_end_process(struct tasks *tasks, uint32_t pid);

/* Removes `all.items[index]`, which has no counters, and moves the last task there. */
void tasks_remove(struct tasks *tasks, size_t index);
