/* The records of a batch: tables of columns, each of one kind and with one set of counters. */
#pragma once

#include "proto/column.h"

enum table_kind { TABLE_THREADS, TABLE_DISPATCHES, TABLE_SUMMARIES, TABLE_STACKS, TABLE_OFF_CPU, TABLE_KIND_COUNT };
extern const char *const table_kind_names[TABLE_KIND_COUNT];

/* Sites and kernels are numbered apart, so that no record can name the wrong kind. */
enum name_kind { NAME_SITE, NAME_KERNEL, NAME_THREAD, NAME_DEVICE, NAME_COUNTER, NAME_KIND_COUNT };
extern const char *const name_list_keys[NAME_KIND_COUNT];

enum column_name {
    COLUMN_THREAD,
    COLUMN_SITE,
    COLUMN_CPU,
    COLUMN_WEIGHT,
    COLUMN_DEVICE,
    COLUMN_KERNEL,
    COLUMN_DURATION,
    COLUMN_CALLS,
    COLUMN_MIN,
    COLUMN_MAX,
    COLUMN_THREADS,
    COLUMN_DEVIATION,
    COLUMN_SHARE_DEVIATION, /* in billionths of a percentage point */
    COLUMN_MEASURED,
    COLUMN_NAME_COUNT
};
extern const char *const column_keys[COLUMN_NAME_COUNT];

struct channel_counter {
    uint32_t counter;
    size_t count;
    struct column channels; /* absent for 0, 1, 2, ... */
    struct column values;   /* row after row */
};

/* The further columns of a table of stacks. Its frames are numbered from ROOT_COUNT. */
struct stack_columns {
    size_t frame_count;
    struct column parents, sites;  /* for each frame */
    struct column frames, evicted; /* for each row */
};

struct table {
    enum table_kind kind;
    size_t rows;
    uint64_t records;  /* how many of the source's records the rows stand for */
    uint64_t scale;    /* of the weights */
    uint64_t heaviest; /* the largest weight, times the scale */
    struct column columns[COLUMN_NAME_COUNT];

    struct stack_columns stacks;
    bool is_asleep; /* its weights are time asleep. Those of any other table of the kind `off_cpu` are in the run queue
                     */

    size_t scalar_count;
    struct column scalar_counters, scalar_values, scalar_nanos; /* the values row after row */
    ARRAY(struct channel_counter) channel_counters;
};

/* Whether its weights could pass 64 bits together. */
static inline bool table_sum_could_wrap(const struct table *table)
{
    return table->rows && table->heaviest > UINT64_MAX / table->rows;
}

/* The tables of one part. */
struct part_tables {
    const struct table *first, *end;
};

/* Checks all of a table, its ids included, against how many names of each kind are defined. The caller frees
 * `channel_counters`, on the budget of `space`, also on failure. */
struct table table_read(struct buffer *space, struct checker *checker, const msgpack_object *map,
                        const size_t name_counts[NAME_KIND_COUNT]);
