/* Where a thread is. Sites are numbers of the job's catalog, and times count from its origin. */
#pragma once

#include "aggregator/store/catalog.h"
#include "aggregator/store/intern_pool.h"
#include "proto/positions.h"

/* All of a position but its time. It is interned, so threads in the same place have the same pointer. */
struct code_place {
    uint32_t call;
    uint16_t depth;
    uint8_t state, run_state;
    uint32_t frames[]; /* and then the wait channel, with a NUL */
};

struct position_entry {
    const struct code_place *place; /* NULL if none has come */
    int64_t since_ns;
};

/* All zeros is a thread that has sent none. */
struct thread_positions {
    struct position_entry latest;

    /* The last one before that in which the thread stood for long. A program that is told to end may go on to save its
     * work, and this is then where it hung. */
    struct position_entry earlier;
};

void positions_set(struct intern_pool *pool, struct thread_positions *positions,
                   const struct thread_position *position);
void positions_release(struct intern_pool *pool, const struct thread_positions *positions);
void positions_mark_sites(const struct thread_positions *positions, uint8_t *marks);

/* It borrows from the entry's place. */
struct thread_position position_of(const struct position_entry *entry);

/* Write and read a key of a checkpoint's item, which is absent for a thread that has none. */
void positions_pack(struct packer *packer, const char *key, const struct thread_positions *positions);
struct thread_positions positions_load(struct intern_pool *pool, const struct catalog *catalog, struct checker *checker,
                                       const msgpack_object *map, int64_t time_max_ns);
