#include <assert.h>
#include <endian.h>
#include <math.h>

#include "proto/message.h"

enum { MAP_32 = 0xdf, ARRAY_32 = 0xdd, FIXED_MAP = 0x80, FIXED_ARRAY = 0x90, FIXED_COUNT_MAX = 15 };

static inline int append(void *buffer, const char *bytes, size_t size)
{
    buffer_append(buffer, bytes, size);
    return 0;
}

/* Counts a value in its container and writes its key. */
static inline msgpack_packer begin_value(struct packer *packer, const char *key)
{
    if (packer->depth)
        packer->open[packer->depth - 1].count++;
    pack_key(packer, key);
    return (msgpack_packer){packer->out, append};
}

static inline void begin_container(struct packer *packer, const char *key, uint8_t tag)
{
    assert(packer->depth < MESSAGE_DEPTH_MAX);
    begin_value(packer, key);
    packer->open[packer->depth].header = packer->out->length;
    packer->open[packer->depth++].count = 0;
    buffer_append(packer->out, &tag, 1);
}

void pack_map(struct packer *packer, const char *key)
{
    begin_container(packer, key, FIXED_MAP);
}

void pack_array(struct packer *packer, const char *key)
{
    begin_container(packer, key, FIXED_ARRAY);
}

/* Most containers are small enough for their count to stand in their tag. The others move to make room for it. */
void pack_end(struct packer *packer)
{
    assert(packer->depth > 0);
    struct buffer *out = packer->out;
    uint32_t count = packer->open[--packer->depth].count;
    size_t start = packer->open[packer->depth].header;
    if (count <= FIXED_COUNT_MAX) {
        ((uint8_t *)out->bytes)[start] |= (uint8_t)count;
        return;
    }
    buffer_reserve(out, sizeof count);
    uint8_t *header = (uint8_t *)out->bytes + start;
    memmove(header + 1 + sizeof count, header + 1, out->length - start - 1);
    out->length += sizeof count;
    header[0] = header[0] == FIXED_MAP ? MAP_32 : ARRAY_32;
    memcpy(header + 1, &(uint32_t){htobe32(count)}, sizeof count);
}

void pack_message(struct packer *packer, const char *type)
{
    pack_map(packer, NULL);
    pack_uint(packer, "v", PROTOCOL_VERSION);
    pack_string(packer, "type", type);
}

void pack_nil(struct packer *packer, const char *key)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_nil(&writer);
}

void pack_bool(struct packer *packer, const char *key, bool value)
{
    msgpack_packer writer = begin_value(packer, key);
    (value ? msgpack_pack_true : msgpack_pack_false)(&writer);
}

void pack_int(struct packer *packer, const char *key, int64_t value)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_int64(&writer, value);
}

__attribute__((flatten)) void pack_uint_alone(struct packer *packer, uint64_t value)
{
    msgpack_packer writer = begin_value(packer, NULL);
    msgpack_pack_uint64(&writer, value);
}

void pack_wide(struct packer *packer, const char *key, struct wide value)
{
    if (!value.high) {
        pack_uint(packer, key, value.low);
        return;
    }
    msgpack_packer writer = begin_value(packer, key);
    uint64_t halves[] = {htole64(value.low), htole64(value.high)};
    msgpack_pack_ext_with_body(&writer, halves, sizeof halves, MESSAGE_EXT_WIDE);
}

void pack_long_text(struct buffer *out, struct text text)
{
    msgpack_pack_str_with_body(&(msgpack_packer){out, append}, text.bytes, text.length);
}

void pack_bytes(struct packer *packer, const char *key, struct text value)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_bin_with_body(&writer, value.bytes, value.length);
}

void pack_items(struct packer *packer, struct text items, uint32_t count)
{
    packer->open[packer->depth - 1].count += count;
    buffer_append(packer->out, items.bytes, items.length);
}

void pack_double(struct packer *packer, const char *key, double value)
{
    if (!isfinite(value)) {
        pack_nil(packer, key);
        return;
    }
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_double(&writer, value);
}

void pack_rounded(struct packer *packer, const char *key, double value)
{
    if (isfinite(value))
        pack_wide(packer, key, wide_from_double(value));
    else
        pack_nil(packer, key);
}

void pack_copy(struct packer *packer, const char *key, const msgpack_object *value)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_object(&writer, value ? *value : (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}

void pack_if_true(struct packer *packer, const char *key, bool value)
{
    if (value)
        pack_bool(packer, key, true);
}
