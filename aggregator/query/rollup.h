/* One job over one span, added up: all that the snapshot and the findings draw on.
 *
 * Balance compares nodes that may have covered different parts of the span, so it is taken on `scaled` time: what a
 * node would have shown had it covered as much as the node that covered most. */
#ifndef AGGREGATOR_QUERY_ROLLUP_H
#define AGGREGATOR_QUERY_ROLLUP_H

#include "aggregator/query/counter_sums.h"
#include "aggregator/query/noise.h"
#include "aggregator/query/ranking.h"
#include "aggregator/query/span.h"
#include "aggregator/query/spread.h"

/* The rest of the weight is waiting. */
struct usage {
    struct wide weight, useful;
};

static inline void usage_add(struct usage *to, struct usage usage)
{
    wide_add(&to->weight, usage.weight);
    wide_add(&to->useful, usage.useful);
}

static inline struct wide usage_wait(struct usage usage)
{
    return wide_difference(usage.weight, usage.useful);
}

struct thread_figures {
    struct usage usage;
    uint32_t node, rank; /* places in the rollup; the second only if it is shown and has one */
    bool shown, worker;
};

struct rank_figures {
    uint32_t rank, node;
    size_t workers;
    struct usage usage;
    double workers_useful;
    struct wide gpu_ns;
};

struct device_work {
    struct wide calls, timed_calls;
    struct usage usage; /* waiting is the time in collectives */
};

static inline void device_work_add(struct device_work *to, const struct device_work *work)
{
    wide_add(&to->calls, work->calls);
    wide_add(&to->timed_calls, work->timed_calls);
    usage_add(&to->usage, work->usage);
}

struct device_figures {
    uint32_t node;
    bool shown;
    struct device_work work, matched; /* the second in the kernels that the query names */
};

struct node_figures {
    const struct node *node;
    size_t first_thread, first_device; /* its own numbers count from these places in the rollup's lists */
    size_t workers;
    struct usage usage;
    double workers_useful;
    struct wide gpu_ns;
    uint64_t covered_ns;
    double scale; /* 0 for a live node that covered none of the span, which then has no part in any balance */
    bool incomplete;
    int64_t all_worked_until_ns; /* the earliest of its workers' */
    unsigned row_kinds;          /* a bit for each that it has */
};

/* Of a function, a loop, a region or a kernel. */
struct site_figures {
    uint32_t site;
    bool matches;       /* the query */
    bool has_records;   /* on the threads and devices that the query wants */
    bool lacks_threads; /* some of its weight is on no known thread */
    bool lacks_counters;
    struct wide weight, max;
    struct wide spared, unplaced; /* the last is weight that the query's rank or thread may or may not have */
    union {
        struct {
            size_t slowest; /* in `threads` */
            double scaled_sum, scaled_max;
            struct spread times, shares;
            uint64_t stated_count, stated[STATED_LANE_COUNT];
        };
        struct {
            struct wide calls, timed_calls;
            uint64_t inverted_min_ns;
        };
    };
};

struct kernel_on_device {
    uint32_t kernel, device;
    double calls, time_ns;
};

struct rollup {
    struct budget *budget;
    const struct job *job;
    const struct query *query;
    struct span span;
    bool is_time;    /* weights are nanoseconds */
    bool is_weighed; /* the job was watched, or its files gave weights; if not, 0 is no sign of idle CPUs */

    ARRAY(struct node_figures) nodes;
    ARRAY(struct thread_figures) threads;
    ARRAY(struct rank_figures) ranks;
    ARRAY(struct device_figures) devices;
    struct wide *matched_weights; /* by thread, if the query names sites */
    bool is_focused;

    ARRAY(struct site_figures) sites; /* all that have a row in the span or, if they are too many, the heaviest */
    uint32_t *site_places;            /* by site: its place in `sites`, and 1 */
    size_t site_counts[FAMILY_COUNT]; /* of those that could be listed, whether they have figures or not */
    struct ranking heaviest_pairs;    /* a few, by their places in `pairs` */
    ARRAY(struct kernel_on_device) pairs;

    struct usage usage, helpers_usage;
    struct wide categories[CATEGORY_COUNT], longest;
    struct wide facts[FACT_COUNT];
    struct device_work gpu;
    struct counter_sums counters[JOB_COUNTER_COUNT];

    size_t worker_count, listed_worker_count, helper_count, process_count, device_count;
    double elapsed_ns; /* NAN if unknown */
    double ceiling;    /* the weight that a thread had the chance of */
    struct peers among_threads, among_ranks, among_nodes, among_devices;
    struct noise noise;
};

/* Sees each node once its threads are counted, while its sorted runs are still in the cache. */
struct node_visitor {
    void (*visit)(void *context, const struct node_figures *node);
    void *context;
};

/* The job's slices must be closed, and stay unchanged until rollup_free. `visitor` may be NULL. */
void rollup_take(struct rollup *rollup, const struct job *job, const struct query *query, struct span span,
                 const struct node_visitor *visitor);

/* If the query names sites, leaves threads, ranks, nodes and devices with their time in those alone, all of it counted
 * as useful. What was said of the job as a whole holds no longer. */
void rollup_focus(struct rollup *rollup);
void rollup_free(struct rollup *rollup);

/* Names a site, a place in `threads` or `devices`, or a site on a device. */
static inline uint64_t counter_owner(uint32_t site, size_t place)
{
    return (uint64_t)site << 32 | place;
}

static inline bool rollup_is_by_thread(const struct rollup *rollup)
{
    return rollup->query->has_rank || rollup->query->has_tid;
}

/* What takes another pass over a node is looked for on an even sample of a large job's nodes, and on its slowest. */
static inline bool rollup_examines(const struct rollup *rollup, size_t node)
{
    enum { SAMPLE_SIZE = 128 };
    return node % (rollup->nodes.count / SAMPLE_SIZE + 1) == 0 || node == rollup->among_nodes.heaviest;
}

static inline const struct site_entry *rollup_site(const struct rollup *rollup, const struct site_figures *figures)
{
    return rollup->job->catalog.sites.items[figures->site];
}

static inline const struct thread_entry *rollup_thread(const struct rollup *rollup, size_t place)
{
    const struct node_figures *node = &rollup->nodes.items[rollup->threads.items[place].node];
    return &node->node->threads.items[place - node->first_thread];
}

static inline const struct device_entry *rollup_device(const struct rollup *rollup, size_t place)
{
    const struct node_figures *node = &rollup->nodes.items[rollup->devices.items[place].node];
    return &node->node->devices.items[place - node->first_device];
}

/* NULL for a site that has none. */
static inline const struct site_figures *rollup_figures(const struct rollup *rollup, uint32_t site)
{
    uint32_t place = rollup->site_places[site];
    return place && place != MAP_ABSENT ? &rollup->sites.items[place - 1] : NULL;
}

/* The scaled useful time on which balance is taken: of a thread or device, or the mean of a rank's or node's workers.
 */
double thread_load(const struct rollup *rollup, const struct thread_figures *thread);
double device_load(const struct rollup *rollup, const struct device_figures *device);
double rank_load(const struct rollup *rollup, const struct rank_figures *rank);
double node_load(const struct node_figures *node);

/* NAN where the threads that are known cannot tell. */
double rollup_load_balance(const struct rollup *rollup);

#endif
