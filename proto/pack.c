#include <assert.h>
#include <endian.h>
#include <math.h>

#include "proto/message.h"

enum { MAP_32 = 0xdf, ARRAY_32 = 0xdd, FIXED_MAP = 0x80, FIXED_ARRAY = 0x90, FIXED_COUNT_MAX = 15, HEADER_32_SIZE = 5 };

static int append(void *buffer, const char *bytes, size_t size)
{
    buffer_append(buffer, bytes, size);
    return 0;
}

/* Counts a value in its container and writes its key. */
static msgpack_packer begin_value(struct packer *packer, const char *key)
{
    msgpack_packer writer = {packer->out, append};
    if (packer->depth)
        packer->open[packer->depth - 1].count++;
    if (key)
        msgpack_pack_str_with_body(&writer, key, strlen(key));
    return writer;
}

static void begin_container(struct packer *packer, const char *key, uint8_t tag)
{
    assert(packer->depth < MESSAGE_DEPTH_MAX);
    begin_value(packer, key);
    packer->open[packer->depth].header = packer->out->length;
    packer->open[packer->depth++].count = 0;
    buffer_append(packer->out, (uint8_t[HEADER_32_SIZE]){tag}, HEADER_32_SIZE);
}

void pack_map(struct packer *packer, const char *key)
{
    begin_container(packer, key, MAP_32);
}

void pack_array(struct packer *packer, const char *key)
{
    begin_container(packer, key, ARRAY_32);
}

void pack_end(struct packer *packer)
{
    enum { CHEAP_TO_MOVE = 256 };
    assert(packer->depth > 0);
    uint32_t count = packer->open[--packer->depth].count;
    uint8_t *header = (uint8_t *)packer->out->bytes + packer->open[packer->depth].header;
    size_t size = packer->out->length - packer->open[packer->depth].header - HEADER_32_SIZE;
    if (count <= FIXED_COUNT_MAX && size <= CHEAP_TO_MOVE) {
        header[0] = (uint8_t)((header[0] == MAP_32 ? FIXED_MAP : FIXED_ARRAY) | count);
        memmove(header + 1, header + HEADER_32_SIZE, size);
        packer->out->length -= HEADER_32_SIZE - 1;
    } else {
        count = htobe32(count);
        memcpy(header + 1, &count, sizeof count);
    }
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

void pack_uint(struct packer *packer, const char *key, uint64_t value)
{
    msgpack_packer writer = begin_value(packer, key);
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

void pack_text(struct packer *packer, const char *key, struct text value)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_str_with_body(&writer, value.bytes, value.length);
}

void pack_bytes(struct packer *packer, const char *key, struct text value)
{
    msgpack_packer writer = begin_value(packer, key);
    msgpack_pack_bin_with_body(&writer, value.bytes, value.length);
}

void pack_if_given(struct packer *packer, const char *key, struct text value)
{
    if (value.length)
        pack_text(packer, key, value);
}

void pack_items(struct packer *packer, struct text items, uint32_t count)
{
    packer->open[packer->depth - 1].count += count;
    buffer_append(packer->out, items.bytes, items.length);
}

void pack_string(struct packer *packer, const char *key, const char *value)
{
    if (value)
        pack_text(packer, key, text_of(value));
    else
        pack_nil(packer, key);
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
