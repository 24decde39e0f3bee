/* A table of the open batch: records of one shape, summed by key until they are packed as columns. */
#pragma once

#include "agent/delivery/counter_set.h"
#include "base/tally.h"
#include "proto/table.h"

enum shape {
    SHAPE_THREAD_SITE,
    SHAPE_THREAD_CPU,
    SHAPE_THREAD_ALONE,
    SHAPE_TIMED_DISPATCH,
    SHAPE_UNTIMED_DISPATCH,
    SHAPE_LISTED_DISPATCH, /* a row for each timed dispatch, whose one cell is its duration */
    SHAPE_SITE_SUMMARY,
    SHAPE_SITE_SPREAD,
    SHAPE_JOB_SUMMARY,
    SHAPE_THREAD_CALL, /* call sites have tables of their own, which batch_downgrade can leave out */
    SHAPE_CALL_SUMMARY,
    SHAPE_ASLEEP_IN_CALL,
    SHAPE_ASLEEP,
    SHAPE_RUNQUEUE,
    SHAPE_COUNT
};

/* A row's cells. Each shape has those that it needs, and then the counters' values. */
enum cell {
    CELL_BOUND, /* no cell that is summed exceeds it, so that one comparison rules out overflow */
    CELL_AMOUNT,
    CELL_MEASURED,
    CELL_CALLS,
    CELL_MIN,
    CELL_MAX,
    CELL_THREADS = CELL_CALLS,
    CELL_DEVIATION = CELL_MIN,
    CELL_SHARE_DEVIATION = CELL_MAX + 1,
};

struct open_table {
    enum shape shape;
    struct counter_set *set; /* NULL without counters */
    uint32_t *counter_ids;   /* the caller fills them */
    uint64_t records;
    struct tally rows;
};

struct open_table *open_table_create(struct budget *budget, enum shape shape, const struct counter_set *set);
void open_table_destroy(struct open_table *table);

/* A row's key is its two ids: thread and site, thread and CPU, or device and kernel. */
static inline uint64_t open_table_key(uint32_t first, uint32_t second)
{
    return (uint64_t)first << 32 | second;
}

/* Adds `amount` and `counts` to the key's row, or to a new row if a sum would overflow. Returns the row, so that the
 * caller can set the other cells. */
uint64_t *open_table_add(struct open_table *table, uint64_t key, uint64_t amount, const struct counter_values *counts);

/* Adds calls to a row of SHAPE_TIMED_DISPATCH. */
static inline void open_row_add_timed(uint64_t *row, uint64_t calls, uint64_t min_ns, uint64_t max_ns)
{
    row[CELL_MIN] = row[CELL_CALLS] ? MIN(row[CELL_MIN], min_ns) : min_ns;
    row[CELL_MAX] = MAX(row[CELL_MAX], max_ns);
    row[CELL_CALLS] += calls;
}

/* One dispatch with a duration and nothing else, as a kernel trace has millions. */
struct timed_call {
    uint64_t key, duration_ns;
};

enum { TIMED_CALLS_MAX = MAP_MANY_MAX };

/* For SHAPE_TIMED_DISPATCH without counters. It finds all the rows first, so that the look-ups overlap. */
void open_table_add_calls(struct open_table *table, const struct timed_call *calls, size_t count);

/* For SHAPE_LISTED_DISPATCH. `values` are those of the table's counters, for each call in turn. */
void open_table_list_calls(struct open_table *table, const struct timed_call *calls, size_t count,
                           const uint64_t *values);

void open_table_pack(struct open_table *table, struct packer *packer, bool compress);
