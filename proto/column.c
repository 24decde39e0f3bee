#include "proto/column.h"

#include <lz4.h>

#include "base/number.h"
#include "base/vector.h"
#include "proto/batch.h"

/* Compares at the column's own width, which fills the vectors. */
#define LARGEST(type)                                \
    do {                                             \
        type largest = 0;                            \
        for (size_t i = 0; i < count; i++) {         \
            type value = (type)column_at(column, i); \
            largest = MAX(largest, value);           \
        }                                            \
        return largest;                              \
    } while (0)

VECTORISED uint64_t column_max(struct column column, size_t count)
{
    switch (column.width) {
    case 0:
        return 0;
    case 1:
        LARGEST(uint8_t);
    case 2:
        LARGEST(uint16_t);
    case 4:
        LARGEST(uint32_t);
    default:
        LARGEST(uint64_t);
    }
}

VECTORISED void column_add_to(struct column column, size_t count, uint64_t *restrict sums)
{
    WITH_FIXED_WIDTH(column, for (size_t i = 0; i < count; i++) sums[i] += column_at(column, i));
}

#define NARROW(type, to_little_endian)                          \
    for (size_t i = 0; i < count; i++) {                        \
        type value = to_little_endian((type)values[i]);         \
        memcpy(bytes + i * sizeof value, &value, sizeof value); \
    }

/* On many virtual machines no load may pass a store whose address is still unknown, so a few keys are read at a time.
 */
static inline void sum_by(struct column keys, struct column values, size_t count, uint64_t scale,
                          uint64_t *restrict sums)
{
    enum { GROUP = 4 };
    size_t at = 0;
    for (; at + GROUP <= count; at += GROUP) {
        uint64_t indices[GROUP], addends[GROUP];
        for (size_t i = 0; i < GROUP; i++) {
            indices[i] = column_at(keys, at + i);
            addends[i] = column_at(values, at + i) * scale;
        }
        for (size_t i = 0; i < GROUP; i++)
            sums[indices[i]] += addends[i];
    }
    for (; at < count; at++)
        sums[column_at(keys, at)] += column_at(values, at) * scale;
}

void column_sum_by(struct column keys, struct column values, size_t count, uint64_t scale, uint64_t *restrict sums)
{
    WITH_FIXED_WIDTH(keys, WITH_FIXED_WIDTH(values, sum_by(keys, values, count, scale, sums)));
}

VECTORISED void column_narrow(const uint64_t *restrict values, size_t count, unsigned width, uint8_t *restrict bytes)
{
    if (width == 1)
        NARROW(uint8_t, )
    else if (width == 2)
        NARROW(uint16_t, htole16)
    else if (width == 4)
        NARROW(uint32_t, htole32)
    else
        NARROW(uint64_t, htole64)
}

/* A bit for each value, and then those that are not 0. Dispatches whose counters are 44% zeros cost the aggregator 46%
 * more without this encoding, and 23% more if it is decoded value by value instead of with shuffles. `space` has eight
 * bytes to spare. */
static void pack_sparse(struct packer *packer, const uint64_t *values, size_t count, size_t width, char *space)
{
    size_t mask_size = (count + 7) / 8;
    char *at = space + mask_size;
    memset(space, 0, mask_size);
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = htole64(values[i]);
        memcpy(at, &bytes, sizeof bytes);
        at += bytes ? width : 0;
        ((uint8_t *)space)[i / 8] |= (uint8_t)((bytes != 0) << i % 8);
    }
    pack_uint(packer, "width", width);
    pack_bytes(packer, "mask", (struct text){space, mask_size});
    pack_bytes(packer, "nonzero", (struct text){space + mask_size, (size_t)(at - space) - mask_size});
}

void column_pack(struct packer *packer, const char *key, const uint64_t *values, size_t count, bool compress,
                 struct buffer *scratch)
{
    enum { WORTH_COMPRESSING = 512 };
    uint64_t bits = 0;
    size_t nonzero_count = 0;
    for (size_t i = 0; i < count; i++) {
        bits |= values[i];
        nonzero_count += values[i] != 0;
    }
    unsigned width = column_width_for(bits);
    size_t size = count * width, sparse_width = (size_t)(71 - __builtin_clzll(bits | 1)) / 8;
    size_t sparse_size = (count + 7) / 8 + nonzero_count * sparse_width;
    size_t room = compress && size >= WORTH_COMPRESSING ? MIN(size - size / 4, sparse_size) : 0;
    scratch->length = 0;
    char *plain = buffer_reserve(scratch, size + room + sizeof bits);
    column_narrow(values, count, width, (uint8_t *)plain);

    int packed_size = room ? LZ4_compress_default(plain, plain + size, (int)size, (int)room) : 0;
    if (packed_size <= 0 && (!room || room < sparse_size)) {
        pack_bytes(packer, key, (struct text){plain, size});
        return;
    }
    pack_map(packer, key);
    if (packed_size > 0) {
        pack_uint(packer, "width", width);
        pack_bytes(packer, "lz4", (struct text){plain + size, (size_t)packed_size});
    } else {
        pack_sparse(packer, values, count, sparse_width, plain + size);
    }
    pack_end(packer);
}

uint64_t *column_begin(struct column_writer *writer, size_t count)
{
    writer->values.count = count;
    return array_reserve(writer->scratch.budget, &writer->values, count);
}

void column_factor_out_scale(struct column_writer *writer)
{
    uint64_t scale = 0;
    for (size_t i = 0; i < writer->values.count && scale != 1; i++)
        scale = greatest_common_divisor(writer->values.items[i], scale);
    if (scale <= 1)
        return;
    pack_uint(writer->packer, "scale", scale);
    array_each (weight, &writer->values)
        *weight /= scale;
}

void column_end(struct column_writer *writer, const char *key)
{
    column_pack(writer->packer, key, writer->values.items, writer->values.count, writer->compress, &writer->scratch);
}

void column_writer_free(struct column_writer *writer)
{
    array_free(writer->scratch.budget, &writer->values);
    buffer_free(&writer->scratch);
}

enum { SPREAD_OVERRUN = 64 };

static inline sixteen_bytes load_up_to_16(struct text bytes, size_t offset)
{
    sixteen_bytes loaded;
    if (offset + sizeof loaded <= bytes.length) {
        memcpy(&loaded, bytes.bytes + offset, sizeof loaded);
        return loaded;
    }
    sixteen_bytes last = {0};
    if (offset < bytes.length)
        memcpy(&last, bytes.bytes + offset, bytes.length - offset);
    return last;
}

/* Expands a sparse column into `plain`, with 0 for each clear mask bit. Returns the bytes of `nonzero` needed. */
__attribute__((always_inline)) static inline size_t spread_groups(struct text mask, struct text nonzero, size_t width,
                                                                  size_t plain_width, unsigned group_size, char *plain)
{
    struct expansion expansions[1 << 4];
    for (unsigned bits = 0; bits < 1U << group_size; bits++)
        expansions[bits] = expansion_of(bits, width, plain_width);
    size_t offset = 0;
    for (size_t i = 0; i < mask.length; i++) {
        unsigned byte = (uint8_t)mask.bytes[i];
        for (unsigned shift = 0; shift < 8; shift += group_size, plain += group_size * plain_width) {
            unsigned bits = byte >> shift & ((1U << group_size) - 1);
            sixteen_bytes values = bytes_expand(load_up_to_16(nonzero, offset), &expansions[bits]);
            memcpy(plain, &values, sizeof values);
            offset += (size_t)__builtin_popcount(bits) * width;
        }
    }
    return offset;
}

/* Expands a sparse column; false if malformed. May write SPREAD_OVERRUN bytes past the end. */
VECTORISED static bool spread_sparse(struct text mask, struct text nonzero, size_t count, size_t width,
                                     size_t plain_width, char *plain)
{
    if (mask.length != (count + 7) / 8 || (count % 8 && (uint8_t)mask.bytes[count / 8] >> count % 8))
        return false;
    return nonzero.length == (plain_width == 8 ? spread_groups(mask, nonzero, width, 8, 2, plain)
                                               : spread_groups(mask, nonzero, width, plain_width, 4, plain));
}

static struct text decompress(struct buffer *space, struct checker *checker, const msgpack_object *value, size_t count)
{
    size_t packed_width = (size_t)check_int(checker, value, "width", 1, 8, REQUIRED);
    size_t width = column_width_for(UINT64_MAX >> (64 - 8 * packed_width));
    /* Reserve once, so that earlier columns never move. Untouched pages cost nothing. */
    if (!space->length)
        buffer_reserve(space, BATCH_UNPACKED_MAX + SPREAD_OVERRUN);
    if (count > (BATCH_UNPACKED_MAX - space->length) / width) {
        check_fail(checker, "its compressed columns unpack to more than %zu bytes", BATCH_UNPACKED_MAX);
        return TEXT("");
    }
    char *plain = space->bytes + space->length;
    struct text mask = as_text(field(value, "mask")), lz4 = as_text(field(value, "lz4"));
    int size = (int)(count * width);
    if (mask.length ? !spread_sparse(mask, as_text(field(value, "nonzero")), count, packed_width, width, plain)
                    : width != packed_width || LZ4_decompress_safe(lz4.bytes, plain, (int)lz4.length, size) != size)
        return TEXT("");
    space->length += count * width;
    return (struct text){plain, count * width};
}

struct column column_read(struct buffer *space, struct checker *checker, const msgpack_object *map, const char *key,
                          size_t count)
{
    const msgpack_object *value = field(map, key);
    if (!value || count == 0)
        return (struct column){0};
    struct text plain = value->type == MSGPACK_OBJECT_MAP ? decompress(space, checker, value, count) : as_text(value);
    size_t width = plain.length / count;
    if (plain.length % count == 0 && (width == 1 || width == 2 || width == 4 || width == 8))
        return (struct column){(const uint8_t *)plain.bytes, (unsigned)width};
    check_fail(checker, "column `%s` must hold %zu integers of 1, 2, 4 or 8 bytes each", key, count);
    return (struct column){0};
}
