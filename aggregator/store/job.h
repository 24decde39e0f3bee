/* One job: its nodes, its catalog, and the ageing of its slices. */
#pragma once

#include "aggregator/store/downsample.h"
#include "aggregator/store/event_log.h"
#include "aggregator/store/node.h"
#include "aggregator/store/timeline.h"

/* Eight days of whole hours. */
enum { HISTORY_SLICES_MAX = 192 };

struct job {
    struct budget *budget;
    char *name;
    struct catalog catalog;
    struct intern_pool pool; /* of its nodes */
    KEYED(struct node *) nodes;

    struct call_tree tree;       /* its frames name sites of the catalog */
    struct series stacks;        /* the frames' weights, over all nodes */
    bool lacks_node_stacks;      /* the job is too large for its nodes to keep theirs */
    bool has_pruned_node_stacks; /* they may lack frames that the job has */

    char *unit;             /* NULL until a weight has come */
    struct run_facts facts; /* except their `unit`, which is above */
    bool has_ranks;
    struct event_log log;

    int64_t origin_ns;         /* on the model's clock; the other times count from it */
    int64_t first_ns, last_ns; /* what its batches cover */
    struct windows windows;    /* that its slices are aligned to */
    int64_t windows_from_ns;   /* before this, the job had other windows */
    int64_t history_step_ns;
    bool is_young;   /* small and short enough to keep finer slices than its windows need */
    int64_t aged_ns; /* the step in which the slices were last aged */

    /* Eviction state. */
    unsigned evict_level;
    unsigned history_slices_max;
    bool history_lacks_detail;   /* has no site's time by thread */
    struct downsample_rule rule; /* for each new slice, if it has `is_hot`, which the job owns */
    size_t unswept_nodes;        /* the rule has yet to be applied to the first so many nodes */
    uint64_t unreported_sites;   /* sites that lost detail and are not yet in the ledger */

    size_t stream_count;              /* it has ended when no stream reports on it */
    KEYED(struct job_stream) streams; /* those, which the model's stream table keeps */
};

struct job *job_create(struct budget *budget, struct text name, const struct windows *windows, int64_t origin_ns);
void job_destroy(struct job *job);

/* Jobs and nodes are found by their names as they are shown, which are valid UTF-8. */
uint64_t shown_name_key(struct text name);

struct node *job_find_node(const struct job *job, struct text name);
struct node *job_node(struct job *job, struct text name);

void job_merge_facts(struct job *job, const struct run_facts *facts);

/* These take the model's clock. */
struct timeline job_timeline(const struct job *job, int64_t now_ns);
void job_age(struct job *job, int64_t now_ns);

struct step_rule job_step_rule(const struct job *job, const struct timeline *timeline);

/* Unless the job has these windows already, all that it holds becomes history, and they start empty. */
void job_change_windows(struct job *job, const struct windows *windows, int64_t now_ns);

/* Closes the slice and, if it has new data, downsamples it. */
void job_close_slice(struct job *job, struct slice *slice);

/* The job owns the rule's `is_hot` from then on. All zeros is no rule. */
void job_set_rule(struct job *job, struct downsample_rule rule);

/* Downsamples up to `node_count` unswept nodes. */
void job_sweep(struct job *job, size_t node_count);

/* The number of a node's draft in the job's own series, which the drafts of all nodes share. */
static inline uint64_t job_draft(const struct node *node, uint64_t draft)
{
    return draft ? text_hash(text_of(node->name), draft) | 1 : 0;
}

void job_withdraw(struct job *job, struct node *node, uint64_t draft);
void job_close_slices(struct job *job);

/* A large job is weighed by every so many nodes. */
static inline size_t job_sampling_stride(const struct job *job)
{
    enum { WEIGHED_NODES = 256 };
    return (job->nodes.count / WEIGHED_NODES) | 1;
}

/* Approximate bytes, without those of its stacks: of the job, and of its nodes that are at most so large. */
size_t job_size(const struct job *job);
size_t job_nodes_size(const struct job *job, size_t size_max);

/* The most frames that a query has room to add up. */
static inline size_t job_frame_count_max(const struct job *job)
{
    enum { BUDGET_PER_FRAME = 256 };
    return job->budget->limit / BUDGET_PER_FRAME;
}

/* Sorted by origin. It owns the jobs. All zeros is empty. */
typedef struct {
    struct job **items;
    size_t count, capacity;
    KEYED(struct job *) by_name;
} job_list;

struct job *jobs_find(const job_list *jobs, struct text name);
void jobs_add(job_list *jobs, struct job *job);
void jobs_free(job_list *jobs);

/* Asks about each job, oldest first, and destroys it at once if the answer is true. Returns how many it destroyed. */
size_t jobs_remove_if(job_list *jobs, bool (*is_unwanted)(void *context, struct job *job), void *context);
