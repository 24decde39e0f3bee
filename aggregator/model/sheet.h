/* A sheet is packed rows in the order of their keys. It never changes, so a checkpoint can share it. NULL is an empty
 * one. Each row is
 *
 *   varint   the key's kind and site, less those of the row before
 *   varint   its column and block
 *   byte     bits 0-2: log2 of the width, 4 for two columns of 8; bits 3-4: the mask's form; bit 5: a scale follows
 *   mask     eight bytes; or one, which is how many of the first lanes exist, or which lane alone
 *   varint   the scale, where it differs from that of the row before
 *   values
 */
#ifndef AGGREGATOR_MODEL_SHEET_H
#define AGGREGATOR_MODEL_SHEET_H

#include "aggregator/model/row.h"

struct sheet {
    size_t references;
    size_t cells, size;
    uint8_t bytes[];
};

struct sheet *sheet_share(struct sheet *sheet);
void sheet_release(struct budget *budget, struct sheet *sheet);

static inline size_t sheet_size(const struct sheet *sheet)
{
    return sheet ? sheet->size : 0;
}

/* Copies stored bytes. NULL unless they are well-formed rows, each of which `accept` agrees to. */
struct sheet *sheet_load(struct budget *budget, struct text bytes,
                         bool (*accept)(const void *context, const struct packed_row *row), const void *context);

/* Adds `other` to `*sheet`, and releases both for the result. */
void sheet_absorb(struct budget *budget, struct sheet **sheet, struct sheet *other);

struct sheet_cursor {
    const uint8_t *at, *end;
    struct packed_row row;
};

/* Starts to bring its first rows into the cache. */
void sheet_prefetch(const struct sheet *sheet);

struct sheet_cursor sheet_begin(const struct sheet *sheet);

/* Moves to the next row; false after the last. */
bool sheet_next(struct sheet_cursor *cursor);

/* Reads several sheets as their sum. `{.budget = budget}` is a new one, and it can be used again once it has ended. */
struct merge {
    struct budget *budget;
    ARRAY(struct sheet_cursor) cursors;
    uint64_t key;
};

void merge_reset(struct merge *merge);
void merge_add(struct merge *merge, const struct sheet *sheet);

/* Moves `key` on; false after the last. A row that is not asked for is not unpacked. */
bool merge_next(struct merge *merge);
void merge_unpack(const struct merge *merge, struct row *row);
void merge_free(struct merge *merge);

/* Takes rows in the order of their keys. `{.spilled.budget = budget}` is a new one. */
struct sheet_writer {
    struct buffer spilled; /* room for a `struct sheet`, and the rows that came before those in `recent` */
    uint8_t recent[8192];  /* most sheets fit here, and so need one allocation only */
    size_t recent_size, cells;
    uint64_t key, scale;
    uint64_t divisor, inverse; /* of the divisor's odd part, modulo 2^64 */
};

void sheet_write(struct sheet_writer *writer, const struct row *row);
void sheet_write_packed(struct sheet_writer *writer, const struct packed_row *row);
struct sheet *sheet_finish(struct sheet_writer *writer);

#endif
