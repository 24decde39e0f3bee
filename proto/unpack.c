#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "proto/message.h"

/* What follows each tag from 0xc0 on: a big-endian length, fixed bytes, and what the length counts. */
static const struct tag {
    uint8_t length_size, fixed_size, values_each;
} tags[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0}, [0x07] = {1, 1, 0}, [0x08] = {2, 1, 0},
    [0x09] = {4, 1, 0},  [0x0a] = {0, 4, 0}, [0x0b] = {0, 8, 0}, [0x0c] = {0, 1, 0}, [0x0d] = {0, 2, 0},
    [0x0e] = {0, 4, 0},  [0x0f] = {0, 8, 0}, [0x10] = {0, 1, 0}, [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0},
    [0x13] = {0, 8, 0},  [0x14] = {0, 2, 0}, [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0},
    [0x18] = {0, 17, 0}, [0x19] = {1, 0, 0}, [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0}, [0x1c] = {2, 0, 1},
    [0x1d] = {4, 0, 1},  [0x1e] = {2, 0, 2}, [0x1f] = {4, 0, 2},
};

/* msgpack-c reserves memory for as many elements as a header declares, so five bytes could take 8 GiB. This walk finds
 * how many values there really are; UINT64_MAX if the bytes are not exactly one document. */
static uint64_t count_values(struct text text)
{
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    uint64_t at = 0, seen = 0;
    for (uint64_t expected = 1; seen < expected; seen++) {
        if (at >= text.length)
            return UINT64_MAX;
        uint8_t first = bytes[at++];
        if (first >= 0x80 && first < 0xa0) {
            expected += (first & 0x0fU) << (first < 0x90);
        } else if (first >= 0xa0 && first < 0xc0) {
            at += first & 0x1fU;
        } else if (first >= 0xc0 && first < 0xe0) {
            struct tag tag = tags[first - 0xc0];
            uint64_t length = 0;
            for (unsigned i = 0; i < tag.length_size; i++, at++)
                length = length << 8 | (at < text.length ? bytes[at] : 0);
            at += tag.fixed_size + (tag.values_each ? 0 : length);
            expected += length * tag.values_each;
        }
    }
    return at == text.length ? seen : UINT64_MAX;
}

const msgpack_object *unpack(struct unpacker *unpacker, struct text bytes, size_t values_max, struct error *error)
{
    uint64_t values = count_values(bytes);
    if (values != UINT64_MAX && values > values_max) {
        error_format(error, "it holds %" PRIu64 " values, and the limit is %zu", values, values_max);
        return NULL;
    }
    if (unpacker->zone)
        msgpack_zone_clear(unpacker->zone);
    else
        unpacker->zone = msgpack_zone_new(32 * KIB);
    if (values == UINT64_MAX || !unpacker->zone ||
        msgpack_unpack(bytes.bytes, bytes.length, NULL, unpacker->zone, &unpacker->root) != MSGPACK_UNPACK_SUCCESS) {
        error_format(error, "it is not one whole msgpack document");
        return NULL;
    }
    return &unpacker->root;
}

void unpacker_free(struct unpacker *unpacker)
{
    msgpack_zone_free(unpacker->zone);
    unpacker->zone = NULL;
}

static bool has_type(const msgpack_object *value, msgpack_object_type type)
{
    return value && value->type == type;
}

inline struct text as_text(const msgpack_object *value)
{
    if (has_type(value, MSGPACK_OBJECT_STR))
        return (struct text){value->via.str.ptr, value->via.str.size};
    if (has_type(value, MSGPACK_OBJECT_BIN))
        return (struct text){value->via.bin.ptr, value->via.bin.size};
    return TEXT("");
}

/* Most keys differ in their length or their first byte, which are seen before memcmp is called. */
const msgpack_object *field(const msgpack_object *map, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = 0, count = entry_count(map); i < count; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        struct text name = as_text(&entry->key);
        if (name.length == length && (!length || (*name.bytes == *key && memcmp(name.bytes, key, length) == 0)))
            return entry->val.type == MSGPACK_OBJECT_NIL ? NULL : &entry->val;
    }
    return NULL;
}

size_t item_count(const msgpack_object *array)
{
    return has_type(array, MSGPACK_OBJECT_ARRAY) ? array->via.array.size : 0;
}

const msgpack_object *item_at(const msgpack_object *array, size_t index)
{
    return index < item_count(array) ? &array->via.array.ptr[index] : NULL;
}

size_t entry_count(const msgpack_object *map)
{
    return has_type(map, MSGPACK_OBJECT_MAP) ? map->via.map.size : 0;
}

const msgpack_object_kv *entry_at(const msgpack_object *map, size_t index)
{
    return index < entry_count(map) ? &map->via.map.ptr[index] : NULL;
}

bool as_bool(const msgpack_object *value)
{
    return has_type(value, MSGPACK_OBJECT_BOOLEAN) && value->via.boolean;
}

int64_t as_int(const msgpack_object *value, int64_t fallback)
{
    if (has_type(value, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        return value->via.i64;
    return as_uint(value, UINT64_MAX) <= INT64_MAX ? value->via.i64 : fallback;
}

uint64_t as_uint(const msgpack_object *value, uint64_t fallback)
{
    return has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) ? value->via.u64 : fallback;
}

static bool is_wide(const msgpack_object *value)
{
    return has_type(value, MSGPACK_OBJECT_EXT) && value->via.ext.type == MESSAGE_EXT_WIDE &&
           value->via.ext.size == sizeof(struct wide);
}

struct wide as_wide(const msgpack_object *value)
{
    if (!is_wide(value))
        return wide_of(as_uint(value, 0));
    uint64_t halves[2];
    memcpy(halves, value->via.ext.ptr, sizeof halves);
    return (struct wide){le64toh(halves[0]), le64toh(halves[1])};
}

double as_double(const msgpack_object *value)
{
    if (has_type(value, MSGPACK_OBJECT_FLOAT64) || has_type(value, MSGPACK_OBJECT_FLOAT32))
        return value->via.f64;
    if (has_type(value, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        return (double)value->via.i64;
    return has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) || is_wide(value) ? wide_to_double(as_wide(value)) : NAN;
}

void check_fail(struct checker *checker, const char *format, ...)
{
    if (checker->status)
        return;
    checker->status = -EBADMSG;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(checker->error->text, sizeof checker->error->text, format, arguments);
    va_end(arguments);
}

int64_t check_int(struct checker *checker, const msgpack_object *map, const char *key, int64_t min, int64_t max,
                  int64_t fallback)
{
    const msgpack_object *value = field(map, key);
    if (!value && fallback != REQUIRED)
        return fallback;
    int64_t number = as_int(value, REQUIRED);
    if (number != REQUIRED && number >= min && number <= max)
        return number;
    check_fail(checker, "`%s` must be an integer from %" PRId64 " to %" PRId64, key, min, max);
    return min;
}

uint64_t check_uint(struct checker *checker, const msgpack_object *map, const char *key, uint64_t fallback)
{
    const msgpack_object *value = field(map, key);
    if (value && value->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        check_fail(checker, "`%s` must be an integer, and not negative", key);
    return as_uint(value, fallback);
}

bool check_bool(struct checker *checker, const msgpack_object *map, const char *key)
{
    const msgpack_object *value = field(map, key);
    if (value && value->type != MSGPACK_OBJECT_BOOLEAN)
        check_fail(checker, "`%s` must be true or false", key);
    return as_bool(value);
}

struct text check_text(struct checker *checker, const msgpack_object *map, const char *key, size_t length_max)
{
    const msgpack_object *value = field(map, key);
    struct text text = as_text(value);
    if (text.length > length_max || (value && value->type != MSGPACK_OBJECT_STR && value->type != MSGPACK_OBJECT_BIN))
        check_fail(checker, "`%s` must be a string of at most %zu bytes", key, length_max);
    return text_head(text, length_max);
}

const msgpack_object *check_array(struct checker *checker, const msgpack_object *map, const char *key)
{
    const msgpack_object *value = field(map, key);
    if (value && value->type != MSGPACK_OBJECT_ARRAY)
        check_fail(checker, "`%s` must be an array", key);
    return value;
}

unsigned check_choice(struct checker *checker, const msgpack_object *map, const char *key, const char *const *names,
                      size_t name_count, int64_t fallback)
{
    const msgpack_object *value = field(map, key);
    if (!value && fallback != REQUIRED)
        return (unsigned)fallback;
    for (unsigned i = 0; i < name_count; i++)
        if (text_is(as_text(value), names[i]))
            return i;
    check_fail(checker, "`%s` cannot be \"%.*s\"; use a name such as \"%s\"", key,
               TEXT_ARGS(text_head(as_text(value), 40)), names[0]);
    return 0;
}
