/* One job: its nodes, its names, and the passing of its time. */
#ifndef AGGREGATOR_STORE_JOB_H
#define AGGREGATOR_STORE_JOB_H

#include "aggregator/store/downsample.h"
#include "aggregator/store/node.h"
#include "aggregator/store/timeline.h"

/* Eight days of whole hours. */
enum { HISTORY_SLICES_MAX = 192 };

struct job {
    struct budget *budget;
    char *name;
    struct catalog catalog;
    ARRAY(struct node *) nodes;
    struct map node_numbers;

    char *unit;             /* NULL until a weight has come */
    struct run_facts facts; /* but for the unit */
    bool has_ranks;

    int64_t origin_ns;         /* on the model's clock; the other times count from it */
    int64_t first_ns, last_ns; /* what its batches cover */
    struct windows windows;    /* that its slices are cut for */
    int64_t windows_from_ns;   /* they were other windows before this */
    int64_t history_step_ns;
    int64_t aged_ns; /* the step in which the slices were last aged */

    /* What the memory ceiling has left it. */
    unsigned evict_level;
    unsigned history_slices_max;
    bool history_is_lean;  /* has no site's time by thread */
    struct fold_rule rule; /* for each new slice, if it has `is_hot`, which the job owns */
    size_t unswept_nodes;  /* the first so many have old slices that the rule has yet to reach */
    uint64_t unreported_folds;

    size_t link_count; /* it has ended when no stream reports on it */
};

struct job *job_create(struct budget *budget, struct text name, const struct windows *windows, int64_t origin_ns);
void job_destroy(struct job *job);

/* Jobs and nodes are found by their names as they are shown, which are valid UTF-8. */
uint64_t shown_name_key(struct text name);

struct node *job_find_node(const struct job *job, struct text name);
struct node *job_node(struct job *job, struct text name);

void job_take_facts(struct job *job, const struct run_facts *facts);

/* These take the model's clock. */
struct timeline job_timeline(const struct job *job, int64_t now_ns);
void job_age(struct job *job, int64_t now_ns);

/* If they are not the windows that it has, they start empty, and all before is history. */
void job_change_windows(struct job *job, const struct windows *windows, int64_t now_ns);

/* Closes the slice, and applies the rule to what is fresh. */
void job_settle_slice(struct job *job, struct slice *slice);

/* The job takes the rule's `is_hot`. All zeros is none. */
void job_set_rule(struct job *job, struct fold_rule rule);

/* Applies the rule to up to so many of the unswept nodes. */
void job_sweep(struct job *job, size_t node_count);

void job_close_slices(struct job *job);

size_t job_size(const struct job *job);

#endif
