/* A sorted run is packed rows in the order of their keys. It never changes, so a checkpoint can share it. NULL is an
 * empty one. Each row is
 *
 *   varint   the key's kind and site, less those of the row before
 *   varint   its variant and block
 *   byte     bits 0-2: log2 of the width, 4 for two columns of 8; bits 3-4: the mask's form; bit 5: a scale follows
 *   mask     eight bytes; or one, which is how many of the first lanes exist, or which lane alone
 *   varint   the scale, where it differs from that of the row before
 *   values
 */
#pragma once

#include "aggregator/store/row.h"

struct sorted_run {
    size_t references;
    size_t cells, size;
    uint8_t bytes[];
};

struct sorted_run *sorted_run_share(struct sorted_run *sorted_run);
void sorted_run_release(struct budget *budget, struct sorted_run *sorted_run);

static inline size_t sorted_run_size(const struct sorted_run *sorted_run)
{
    return sorted_run ? sorted_run->size : 0;
}

/* Copies stored bytes. NULL unless they are well-formed rows, each of which `accept` agrees to. */
struct sorted_run *sorted_run_load(struct budget *budget, struct text bytes,
                                   bool (*accept)(void *context, const struct packed_row *row), void *context);

/* Adds `other` to `*sorted_run`, and releases both for the result. */
void sorted_run_absorb(struct budget *budget, struct sorted_run **sorted_run, struct sorted_run *other);

struct sorted_run_cursor {
    const uint8_t *at, *end;
    struct packed_row row;
};

/* Starts to bring its first rows into the cache, which is most of what span_prefetch gains. */
void sorted_run_prefetch(const struct sorted_run *sorted_run);

struct sorted_run_cursor sorted_run_begin(const struct sorted_run *sorted_run);

/* Moves to the next row; false after the last. */
bool sorted_run_next(struct sorted_run_cursor *cursor);

/* Reads several sorted runs as their sum. `{.budget = budget}` is a new one, and it can be used again once it has
 * ended. */
struct merge {
    struct budget *budget;
    ARRAY(struct sorted_run_cursor) cursors;
    uint64_t key;
};

void merge_reset(struct merge *merge);
void merge_add(struct merge *merge, const struct sorted_run *sorted_run);

/* Moves `key` on; false after the last. A row that is not asked for is not unpacked. */
bool merge_next(struct merge *merge);
void merge_unpack(const struct merge *merge, struct row *row);

/* Only the first `count` lanes, which is cheaper for a row that has few. Those that do not exist are 0. */
void merge_read_lanes(const struct merge *merge, struct wide *lanes, size_t count);
void merge_free(struct merge *merge);

/* Takes rows in the order of their keys. `{.spilled.budget = budget}` is a new one. */
struct sorted_run_writer {
    struct buffer spilled; /* room for a `struct sorted_run`, and the rows that came before those in `recent` */
    uint8_t recent[8192];  /* most sorted runs fit here, and so need one allocation only */
    size_t recent_size, cells;
    uint64_t key, scale;
    uint64_t divisor, inverse; /* of the divisor's odd part, modulo 2^64 */
};

/* Makes room for `most` bytes at once, of which `least` will be needed. */
void sorted_run_expect(struct sorted_run_writer *writer, size_t least, size_t most);

/* Takes a value for each lane of the mask, which is not empty. */
void sorted_run_write_values(struct sorted_run_writer *writer, uint64_t key, uint64_t mask, const uint64_t *values);
void sorted_run_write(struct sorted_run_writer *writer, const struct row *row);
void sorted_run_write_packed(struct sorted_run_writer *writer, const struct packed_row *row);
struct sorted_run *sorted_run_finish(struct sorted_run_writer *writer);
