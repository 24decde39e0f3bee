/* Ways to make a sorted run smaller. Each keeps the totals of the job, the categories, the threads and the devices. */
#ifndef AGGREGATOR_STORE_DOWNSAMPLE_H
#define AGGREGATOR_STORE_DOWNSAMPLE_H

#include "aggregator/store/catalog.h"
#include "aggregator/store/sorted_run.h"
#include "base/tally.h"

struct fold_rule {
    /* A site that is stripped keeps its total, but not its time by thread; a kernel, not its counters. */
    uint8_t *is_hot; /* by site, up to `site_count`: the others are stripped. NULL strips and shields none. */
    size_t site_count;
    bool strip_all;

    /* Sites that are not hot fold into (other), as many as keeps every site's error within 2 / `error_divisor` of the
     * sorted run's weight however often this is done. 0 folds none. */
    unsigned error_divisor;
    size_t listed_max; /* folds all but this many of each family, whatever the error; 0 for no limit */

    /* For a rule that outlives its marks: a site with over 2% of the sorted run counts as hot too. To save rows, marked
     * sites get no SPARED, which only widens their error should they ever be folded. */
    bool is_standing;

    bool drop_placement;
    bool thin; /* drops placement, and all counters but the job's */
};

/* Returns how many sites it folded or stripped. */
size_t fold_sites(struct catalog *catalog, struct sorted_run **sorted_run, const struct fold_rule *rule);

/* Moves the threads in `victims`, a mask for each block, to the pool thread. Their sites are stripped of them. */
void fold_threads(struct budget *budget, struct sorted_run **sorted_run, const uint64_t *victims, uint32_t pool);

/* What a row adds to its site's weight. A call that was not timed weighs as one nanosecond. */
struct wide row_weight(const struct packed_row *packed);

/* Fills an empty tally, of any width, with each site of the sorted run and, in the first cell, its weight. */
void weigh_sites(const struct sorted_run *sorted_run, struct tally *weights);

/* Whether the site field of a row of this kind is a site. */
bool kind_has_site(enum row_kind kind);

#endif
