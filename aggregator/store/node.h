/* One node of a job: its threads, its devices and its slices of time. Times count from the job's origin. */
#pragma once

#include <math.h>

#include "aggregator/store/dispatch_sums.h"
#include "aggregator/store/positions.h"
#include "aggregator/store/processes.h"
#include "proto/records.h"

#define NEVER_NS INT64_MIN
#define FOREVER_NS INT64_MAX
#define UNPLACED_CPU UINT32_MAX

struct thread_entry {
    const char *name; /* NULL where an older release left a number free */
    uint32_t pid, tid, rank;
    bool has_rank;
    uint8_t role;
    bool promoted;    /* has once met the rule for workers */
    bool runs_openmp; /* has been seen in OpenMP code */
    int64_t began_ns, ended_ns;
    int64_t worked_until_ns, ran_until_ns; /* when it last had more than a trace of work, or of any time */
    double lifetime[USAGE_CLASS_COUNT], lifetime_off_cpu;
    double lifetime_runqueue, lifetime_blocked; /* parts of that; the latter has only sleep with a known stack */
    struct lineage lineage;
};

static inline bool thread_is_other(const struct thread_entry *thread)
{
    return thread->tid == OTHER_THREADS_TID && thread->pid == 0;
}

/* Equal for threads of one process and rank. */
static inline uint64_t thread_process_key(const struct thread_entry *thread)
{
    return (uint64_t)thread->pid << 32 | (thread->has_rank ? thread->rank : UINT32_MAX);
}

static inline double thread_lifetime(const struct thread_entry *thread)
{
    return thread->lifetime[CLASS_WORK] + thread->lifetime[CLASS_SYSTEM] + thread->lifetime[CLASS_WAIT];
}

/* On the clock of its lineage; a living thread's is that of its latest record. */
static inline int64_t thread_last_ns(const struct thread_entry *thread)
{
    double life_ns = fmin(thread_lifetime(thread) + thread->lifetime_off_cpu, 1e18);
    return thread->lineage.died_ns ? thread->lineage.died_ns : thread->lineage.born_ns + (int64_t)life_ns;
}

static inline double thread_life_ns(const struct thread_entry *thread)
{
    return (double)(thread_last_ns(thread) - thread->lineage.born_ns);
}

static inline bool thread_lives_in(const struct thread_entry *thread, int64_t from_ns, int64_t to_ns)
{
    return thread->began_ns < to_ns && thread->ended_ns >= from_ns;
}

struct device_entry {
    char *name;
    bool has_rank, is_withdrawn;
    bool is_other; /* stands for all that there was no room to tell apart */
    uint32_t rank;
    uint64_t draft; /* the only one that has named it, or 0 */
};

/* A slice's unflushed data. */
struct intake {
    struct write_buffer write_buffer;
    struct dispatch_sums dispatches;
};

struct slice {
    /* The first and the last step of the timeline that its batches touch. They differ only for merged batches, and a
     * span holds the slice if it holds both. */
    int64_t start_ns, reach_ns;
    uint64_t draft;  /* unless 0, the number by which a batch can withdraw it; it then merges with no other */
    bool is_history; /* has been downsampled, and is also counted in `older` */
    bool fresh;      /* has been added to since job_close_slice */
    struct sorted_run *sorted_run;
    struct intake *intake; /* while there is one, its write buffer owns the sorted run */
};

/* Rows over time. All zeros is an empty one. */
struct series {
    ARRAY(struct slice) slices; /* in the order of slice_compare */
    struct sorted_run *older;   /* the sum of the history's slices before they were downsampled */
};

/* Best first. */
/* Unknown is what a viewer makes of an agent that was live when the checkpoint was saved. */
enum agent_state { AGENT_LIVE, AGENT_UNKNOWN, AGENT_LATE, AGENT_GONE, AGENT_ENDED, AGENT_STATE_COUNT };
extern const char *const agent_state_names[AGENT_STATE_COUNT];

struct node {
    struct budget *budget;
    struct intern_pool *pool; /* the job's, for positions and the names of threads and processes */
    char *name;
    ARRAY(struct thread_entry) threads;
    ARRAY(struct thread_positions) positions; /* by thread; shorter where the last threads have none */
    struct map thread_numbers;                /* empty from node_trim until a thread is next looked for */
    bool has_lineages;                        /* of any thread, ever */
    KEYED(struct device_entry) devices;       /* by the hash of a name */
    ARRAY(struct cpu_place) places;           /* by CPU */
    size_t cpu_count, core_count;             /* among those */

    struct series rows;
    struct series stacks;               /* see frame_rows.h */
    int64_t covered_until_ns;           /* NEVER_NS for a node whose records all came from files */
    int64_t progressed_ns;              /* when any of its threads or GPUs last got on; NEVER_NS if none has */
    int64_t stood_from_ns, stood_to_ns; /* the last time before that in which none did for HUNG_AFTER_NS */
    bool has_worked;                    /* in the batch that is being applied */
    process_table processes;
    gauge_table gauges;

    unsigned evict_level;   /* the job's, when its threads were last held to that level's limits */
    size_t stream_count;    /* how many streams report on it */
    enum agent_state state; /* the best of those streams, as of the last snapshot */
    int64_t heard_ns;       /* when one of them was last heard, on the model's clock */
};

struct node *node_create(struct budget *budget, struct intern_pool *pool, struct text name);
void node_destroy(struct node *node);

/* Finds or adds a thread, and updates all that is said of it. */
uint32_t node_thread(struct node *node, const struct thread *thread, int64_t from_ns, int64_t to_ns);
uint32_t node_other_thread(struct node *node);      /* (other threads) */
uint32_t node_find_other_thread(struct node *node); /* MAP_ABSENT if no thread was ever evicted */

static inline bool node_has_thread(const struct node *node, uint64_t number)
{
    return number < node->threads.count && node->threads.items[number].name;
}

static inline const struct thread_positions *node_positions(const struct node *node, const struct thread_entry *thread)
{
    static const struct thread_positions none;
    size_t number = (size_t)(thread - node->threads.items);
    return number < node->positions.count ? &node->positions.items[number] : &none;
}

/* The same, to be changed. */
struct thread_positions *node_open_positions(struct node *node, uint32_t number);

/* Drops the threads that `numbers` has as POOLED, moves the rest together, and fills in the renumbering. The caller
 * applies that to all that refers to them. */
void node_pool_threads(struct node *node, struct renumbering *renumbering);

/* Frees what only further definitions would need: the room that its arrays have to grow, and `thread_numbers`. */
void node_trim(struct node *node);

struct thread thread_of(const struct thread_entry *entry);

/* For a loader: false if the number, or the pid and tid, are in use. */
bool node_restore_thread(struct node *node, uint32_t number, const struct thread *thread);

void node_note_progress(struct node *node, int64_t time_ns);

/* Finds or adds the device that the map describes. Past DEVICE_COUNT_MAX, the last device stands for the rest. */
uint32_t node_device(struct node *node, struct checker *checker, const msgpack_object *map);
void node_place_cpu(struct node *node, const struct cpu_place *place);

/* A CPU that no batch has described is a core of its own. */
struct cpu_place node_cpu_place(const struct node *node, uint32_t cpu);

int slice_compare(const void *left, const void *right);

/* Finds or adds the slice, and gives it an intake. */
struct slice *series_open_slice(struct budget *budget, struct series *series, int64_t start_ns, int64_t reach_ns,
                                uint64_t draft);
void series_withdraw(struct budget *budget, struct series *series, uint64_t draft);
void slice_close(struct slice *slice);
void series_close(struct series *series);

/* Leaves it empty. */
void series_free(struct budget *budget, struct series *series);

/* Runs the next statement with `item` pointing at each of the series' pointers to a sorted run. It closes the slices
 * first, so that whoever drops or renumbers threads or sites sees every row that refers to them. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot stand in parentheses */
#define each_sorted_run(item, series)                                                     \
    for (size_t item##_index = 0; item##_index <= (series)->slices.count; item##_index++) \
        for (struct sorted_run **item = series_sorted_run_at(series, item##_index); item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
struct sorted_run **series_sorted_run_at(struct series *series, size_t index);

/* Approximate bytes, for ranking jobs. Those of a node are without its stacks. */
size_t series_size(const struct series *series);
size_t node_size(const struct node *node);
