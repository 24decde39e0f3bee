/* What the readers of CPU profiles share: threads, sites and counters. */
#pragma once

#include "agent/readers/reader.h"
#include "agent/readers/text/number.h"

enum { RUN_COUNT_MAX = 1024 }; /* in one file */
#define TOO_MANY_RUNS "the file holds more than 1024 runs; split it"

/* The thread's id. Every thread in a file is a worker. */
uint32_t profile_thread(struct input *input, uint32_t pid, uint32_t tid, struct text name);

/* "OMP #1" of "OMP #1 (TID 42)". */
struct text profile_thread_name(struct text label);

/* The id of the site (other), for unlisted time. */
uint32_t profile_other_site(struct input *input);

/* Functions and loops as a table lists them. Rows that print alike are kept apart by their keys. */
struct listed_site {
    uint64_t key;
    struct text module, name, source;
};

uint32_t profile_function(struct input *input, const struct listed_site *function);

/* A loop has the module and the category of its function, which need not have been listed. */
uint32_t profile_loop(struct input *input, const struct listed_site *function, const struct listed_site *loop);

/* Builds a function's site once, for several runs. Its name lasts until the batcher names another. */
struct site profile_describe(struct input *input, const struct listed_site *function);
uint32_t profile_loop_of(struct input *input, const struct site *function, const struct listed_site *loop);

/* Collects scalar counters for one record at a time. Each record may have any subset of the defined counters. */
enum { SCALAR_COUNT_MAX = 512 };
#define NO_SCALAR UINT32_MAX

struct scalars {
    struct budget *budget;
    KEYED(struct counter) counters;   /* by the hash of a name */
    KEYED(struct counter_set *) sets; /* by `shape`, the hash of a choice of counters */
    uint64_t shape;
    size_t noted_count;
    uint32_t noted[SCALAR_COUNT_MAX];
    uint64_t values[2 * SCALAR_COUNT_MAX];
};

void scalars_init(struct scalars *scalars, struct budget *budget);

void scalars_free(struct scalars *scalars);

/* Returns the new counter's index; NO_SCALAR if the name is taken or the table full. */
uint32_t scalars_define(struct scalars *scalars, struct text name, bool is_mean);

/* Notes a value, at most once per record and counter. Ignores NO_SCALAR. */
static inline void scalars_note(struct scalars *scalars, uint32_t counter, struct number value)
{
    if (counter == NO_SCALAR)
        return;
    scalars->shape = (scalars->shape + counter + 1) * 0x9e3779b97f4a7c15U;
    scalars->shape ^= scalars->shape >> 32;
    scalars->values[2 * scalars->noted_count] = value.whole;
    scalars->values[2 * scalars->noted_count + 1] = value.billionths;
    scalars->noted[scalars->noted_count++] = counter;
}

/* The values noted since the last call, valid until the next note. Means are weighted by `weight` (1 to 2^32 - 1). */
struct counter_values scalars_collect(struct scalars *scalars, uint64_t weight);
