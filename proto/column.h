/* Runs of unsigned little-endian integers, all of one width: 1, 2, 4 or 8 bytes. */
#pragma once

#include <endian.h>

#include "proto/message.h"

struct column {
    const uint8_t *bytes;
    unsigned width; /* 0 if the column is absent */
};

static inline uint64_t column_at(struct column column, size_t index)
{
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (column.width) {
    case 1:
        return column.bytes[index];
    case 2:
        memcpy(&two, column.bytes + 2 * index, sizeof two);
        return le16toh(two);
    case 4:
        memcpy(&four, column.bytes + 4 * index, sizeof four);
        return le32toh(four);
    default:
        memcpy(&eight, column.bytes + 8 * index, sizeof eight);
        return le64toh(eight);
    }
}

static inline uint64_t column_at_or(struct column column, size_t index, uint64_t fallback)
{
    return column.width ? column_at(column, index) : fallback;
}

static inline struct column column_from(struct column column, size_t index)
{
    return (struct column){column.bytes + index * column.width, column.width};
}

/* The narrowest width that holds `value`. */
static inline unsigned column_width_for(uint64_t value)
{
    return value >> 32 ? 8 : value >> 16 ? 4 : value >> 8 ? 2 : 1;
}

/* Runs a statement with `column`'s width known to the compiler, so that a loop over it becomes vector code. */
#define WITH_FIXED_WIDTH(column, ...)     \
    do {                                  \
        if ((column).width == 1) {        \
            (column).width = 1;           \
            __VA_ARGS__;                  \
        } else if ((column).width == 2) { \
            (column).width = 2;           \
            __VA_ARGS__;                  \
        } else if ((column).width == 4) { \
            (column).width = 4;           \
            __VA_ARGS__;                  \
        } else {                          \
            (column).width = 8;           \
            __VA_ARGS__;                  \
        }                                 \
    } while (0)

uint64_t column_max(struct column column, size_t count);
void column_add_to(struct column column, size_t count, uint64_t *restrict sums);

/* Adds each value, times `scale`, to the sum that its key indexes. */
void column_sum_by(struct column keys, struct column values, size_t count, uint64_t scale, uint64_t *restrict sums);

void column_narrow(const uint64_t *restrict values, size_t count, unsigned width, uint8_t *restrict bytes);

/* Writes the values at their narrowest width and, with `compress`, through LZ4 or without the zeros if that makes them
 * smaller. */
void column_pack(struct packer *packer, const char *key, const uint64_t *values, size_t count, bool compress,
                 struct buffer *scratch);

/* Packs one column after another, each from values that the caller fills in. Start it as
 * `{packer, compress, .scratch.budget = budget}`. */
struct column_writer {
    struct packer *packer;
    bool compress;
    ARRAY(uint64_t) values;
    struct buffer scratch;
};

uint64_t *column_begin(struct column_writer *writer, size_t count);

/* Divides the values by their common factor and packs that as `scale`, so that samples travel as small counts. */
void column_factor_out_scale(struct column_writer *writer);
void column_end(struct column_writer *writer, const char *key);
void column_writer_free(struct column_writer *writer);

/* A column of `count` values; an absent one if the map lacks it, or if it is wrong. The compressed columns of one batch
 * unpack into `space`, and last until that is emptied. */
struct column column_read(struct buffer *space, struct checker *checker, const msgpack_object *map, const char *key,
                          size_t count);
