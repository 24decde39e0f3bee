#include "proto/column.h"

#include <lz4.h>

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

VECTORISED void column_widen(struct column column, size_t count, uint64_t *restrict values)
{
    WITH_FIXED_WIDTH(column, for (size_t i = 0; i < count; i++) values[i] = column_at(column, i));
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

void column_pack(struct packer *packer, const char *key, const uint64_t *values, size_t count, bool compress,
                 struct buffer *scratch)
{
    enum { WORTH_COMPRESSING = 512 };
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= values[i];
    unsigned width = column_width_for(bits);
    size_t size = count * width;
    size_t room = compress && size >= WORTH_COMPRESSING ? size - size / 4 : 0;
    scratch->length = 0;
    char *plain = buffer_reserve(scratch, size + room);
    column_narrow(values, count, width, (uint8_t *)plain);

    int packed_size = room ? LZ4_compress_default(plain, plain + size, (int)size, (int)room) : 0;
    if (packed_size <= 0) {
        pack_bytes(packer, key, (struct text){plain, size});
        return;
    }
    pack_map(packer, key);
    pack_uint(packer, "width", width);
    pack_bytes(packer, "lz4", (struct text){plain + size, (size_t)packed_size});
    pack_end(packer);
}

static struct text decompress(struct column_reader *reader, struct checker *checker, const msgpack_object *value,
                              size_t count)
{
    size_t width = (size_t)check_int(checker, value, "width", 1, 8, REQUIRED);
    struct text packed = as_text(field(value, "lz4"));
    /* All at once, so that earlier columns stay where they are. Pages that are never written cost nothing. */
    if (!reader->space.length)
        buffer_reserve(&reader->space, BATCH_UNPACKED_MAX);
    if (count > (BATCH_UNPACKED_MAX - reader->space.length) / width) {
        check_fail(checker, "its compressed columns unpack to more than %zu bytes", BATCH_UNPACKED_MAX);
        return TEXT("");
    }
    char *plain = reader->space.bytes + reader->space.length;
    int size = LZ4_decompress_safe(packed.bytes, plain, (int)packed.length, (int)(count * width));
    if (size != (int)(count * width))
        return TEXT("");
    reader->space.length += count * width;
    return (struct text){plain, count * width};
}

struct column column_read(struct column_reader *reader, struct checker *checker, const msgpack_object *map,
                          const char *key, size_t count)
{
    const msgpack_object *value = field(map, key);
    if (!value || count == 0)
        return (struct column){0};
    struct text plain = value->type == MSGPACK_OBJECT_MAP ? decompress(reader, checker, value, count) : as_text(value);
    size_t width = plain.length / count;
    if (plain.length % count == 0 && (width == 1 || width == 2 || width == 4 || width == 8))
        return (struct column){(const uint8_t *)plain.bytes, (unsigned)width};
    check_fail(checker, "column `%s` must hold %zu integers of 1, 2, 4 or 8 bytes each", key, count);
    return (struct column){0};
}
