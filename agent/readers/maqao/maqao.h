/* What MAQAO's tables share. They give rounded shares and rounded seconds but no totals, so the totals are worked out
 * from the row with the largest share, where rounding matters least. */
#pragma once

#include "agent/readers/profiles.h"
#include "agent/readers/text/csv.h"

enum maqao_figure {
    MAQAO_COVERAGE_PCT,
    MAQAO_WALL_S,
    MAQAO_MEAN_S, /* over the threads that ran the site */
    MAQAO_MAX_S,
    MAQAO_DEVIATION_S,
    MAQAO_SHARE_DEVIATION_PCT,
    MAQAO_THREADS,
    MAQAO_FIGURE_COUNT
};

/* One site in one run; what the table lacks is 0. */
struct maqao_row {
    double figures[MAQAO_FIGURE_COUNT];
};

/* Fills `row`; false if rejected. */
bool maqao_row_read(const struct csv *csv, struct input *input, const size_t columns[MAQAO_FIGURE_COUNT],
                    struct maqao_row *row);

/* One run, or one thread of it. Start it as all zeros, and set `workers` if that is known. */
struct maqao_run {
    uint32_t workers;
    double largest_pct;
    double longest_s, total_s; /* of the longest thread, and of all together */
    double listed_s;
};

/* The row's nanoseconds over all threads. A function's time is added to `listed_s`. */
uint64_t maqao_run_weigh(struct maqao_run *run, const struct maqao_row *row, enum site_kind kind);

/* The total time less the listed functions'. */
uint64_t maqao_run_rest_ns(const struct maqao_run *run);

void maqao_add_summary(struct input *input, uint32_t site, uint64_t weight_ns, const struct maqao_row *row);

/* Adds unlisted time as (other), and reports the run's workers and longest thread. */
void maqao_end_summary(struct input *input, const struct maqao_run *run);

/* Strips the tree's expand markers, such as "►", from a row's name. */
struct text maqao_without_marker(struct text name, bool *is_marked);
