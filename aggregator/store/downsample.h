/* Ways to make a sorted run smaller. Each keeps the totals of the job, the categories, the threads and the devices. */
#pragma once

#include "aggregator/store/catalog.h"
#include "aggregator/store/sorted_run.h"
#include "base/tally.h"

struct downsample_rule {
    /* A cold site keeps its total, but not its time by thread; a cold kernel loses its counters. */
    uint8_t *is_hot; /* by site, up to `site_count`. With NULL no site is cold, and none is safe from merging. */
    size_t site_count;
    bool drop_all_detail; /* hot sites lose that detail too */

    /* Sites that are not hot merge into (other), as far as every site's error stays within 2 / `error_divisor` of the
     * sorted run's weight however often this is done. 0 merges none. */
    unsigned error_divisor;
    size_t listed_max; /* merges all but so many CPU sites and so many kernels, whatever the error; 0 for no limit */

    /* The rule is also applied to later slices, so a site with over 2% of the sorted run counts as hot too. To save
     * rows, marked sites get no TOTAL_SPARED, which only widens their error should they ever be merged. */
    bool is_standing;

    bool drop_placement, drop_thread_counters;
    bool is_history; /* drops the rows whose kind has a `history_fact` */
};

/* `total` is the weight of all functions, or of all kernels, among which the site has `weight`. */
bool rule_finds_hot(const struct downsample_rule *rule, uint64_t site, uint64_t weight, double total);

/* Applies the rule; returns how many sites lost detail or were merged. */
size_t downsample_sites(struct catalog *catalog, struct sorted_run **sorted_run, const struct downsample_rule *rule);

/* The time of pooled threads at a site stays the site's. */
void renumber_threads(struct budget *budget, struct sorted_run **sorted_run, const struct renumbering *renumbering);

/* Moves the rows of each function that is a key of `targets` to the function that is its value. */
void merge_sites(struct budget *budget, struct sorted_run **sorted_run, const struct map *targets);

/* What a row adds to its site's weight. A call that was not timed weighs as one nanosecond. */
struct wide row_weight(const struct packed_row *packed);

/* Fills an empty tally, of any width, with each site of the sorted run and, in the first cell, its weight. */
void weigh_sites(const struct sorted_run *sorted_run, struct tally *weights);
