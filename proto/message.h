/* Writing and reading msgpack documents: batches, replies, snapshots and checkpoints. */
#pragma once

#include <msgpack.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/wide.h"

enum {
    PROTOCOL_VERSION = 1,
    MESSAGE_DEPTH_MAX = 24,
    MESSAGE_EXT_WIDE = 1, /* an integer past 64 bits: 16 bytes, little-endian */
};

/* Appends one document to a buffer, and counts the items of maps and arrays itself. Start it as `{.out = buffer}`.
 * Each function takes the key of its value, which is NULL in an array and at the top. */
struct packer {
    struct buffer *out;
    unsigned depth;
    struct {
        size_t header;
        uint32_t count;
    } open[MESSAGE_DEPTH_MAX];
};

void pack_map(struct packer *packer, const char *key);
void pack_array(struct packer *packer, const char *key);
void pack_end(struct packer *packer);

/* Opens the map of a message and writes its version and type. */
void pack_message(struct packer *packer, const char *type);

void pack_nil(struct packer *packer, const char *key);
void pack_bool(struct packer *packer, const char *key, bool value);
void pack_if_true(struct packer *packer, const char *key, bool value);
void pack_int(struct packer *packer, const char *key, int64_t value);
void pack_wide(struct packer *packer, const char *key, struct wide value);
void pack_bytes(struct packer *packer, const char *key, struct text value);

/* Most values are numbers and short texts. Their functions are inline, so that a key is copied at a known length:
 * without that, a snapshot that lists every thread takes about 10% longer. */
void pack_long_text(struct buffer *out, struct text text);
void pack_uint_alone(struct packer *packer, uint64_t value);

static inline void pack_uncounted_text(struct buffer *out, struct text text)
{
    enum { SHORT_TAG = 0xa0, SHORT_LENGTH_MAX = 31 };
    if (text.length == 0 || text.length > SHORT_LENGTH_MAX) {
        pack_long_text(out, text);
        return;
    }
    char *at = buffer_reserve(out, 1 + text.length);
    out->length += 1 + text.length;
    at[0] = (char)(SHORT_TAG | text.length);
    memcpy(at + 1, text.bytes, text.length);
}

static inline void pack_key(struct packer *packer, const char *key)
{
    if (key)
        pack_uncounted_text(packer->out, text_of(key));
}

static inline void pack_uint(struct packer *packer, const char *key, uint64_t value)
{
    pack_key(packer, key);
    pack_uint_alone(packer, value);
}

/* Writes `bin` if the text is not UTF-8: names can hold any bytes, but other decoders refuse such a `str`. */
static inline void pack_text(struct packer *packer, const char *key, struct text value)
{
    if (!text_is_utf8(value)) {
        pack_bytes(packer, key, value);
        return;
    }
    pack_key(packer, key);
    pack_uncounted_text(packer->out, value);
    if (packer->depth)
        packer->open[packer->depth - 1].count++;
}

/* Writes nothing for the empty text. */
static inline void pack_if_given(struct packer *packer, const char *key, struct text value)
{
    if (value.length)
        pack_text(packer, key, value);
}

/* Adds `count` values that were packed beforehand to the open array. */
void pack_items(struct packer *packer, struct text items, uint32_t count);

/* These write nil for what is unknown: NULL, or a number that is not finite. */
static inline void pack_string(struct packer *packer, const char *key, const char *value)
{
    if (value)
        pack_text(packer, key, text_of(value));
    else
        pack_nil(packer, key);
}

void pack_double(struct packer *packer, const char *key, double value);
void pack_rounded(struct packer *packer, const char *key, double value);
void pack_copy(struct packer *packer, const char *key, const msgpack_object *value);

/* Holds one parsed document at a time, reusing its memory. Zero-initialize. */
struct unpacker {
    msgpack_zone *zone;
    msgpack_object root;
};

/* The tree borrows from `bytes`, and lasts until the next call. It takes 24 bytes a value, so a document of more than
 * `values_max` is refused before anything is allocated. */
const msgpack_object *unpack(struct unpacker *unpacker, struct text bytes, size_t values_max, struct error *error);
void unpacker_free(struct unpacker *unpacker);

/* All that follows takes NULL, so that look-ups chain: `as_double(field(field(job, "summary"), "cpu_ns"))`. */

/* NULL if the key is absent or nil, or if `map` is not one. */
const msgpack_object *field(const msgpack_object *map, const char *key);

size_t item_count(const msgpack_object *array);
const msgpack_object *item_at(const msgpack_object *array, size_t index);
size_t entry_count(const msgpack_object *map);
const msgpack_object_kv *entry_at(const msgpack_object *map, size_t index);

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot stand in parentheses */
#define each_item(item, array)                                                               \
    for (const msgpack_object *item##_list = (array), *item = item_at(item##_list, 0); item; \
         item = item_at(item##_list, (size_t)(item - item_at(item##_list, 0)) + 1))
#define each_entry(entry, map)                                     \
    for (const msgpack_object_kv *entry = entry_at(map, 0); entry; \
         entry = entry_at(map, (size_t)(entry - entry_at(map, 0)) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A value of another type gives the fallback: false, NAN, 0 or the empty text where none is passed. */
bool as_bool(const msgpack_object *value);
int64_t as_int(const msgpack_object *value, int64_t fallback);
uint64_t as_uint(const msgpack_object *value, uint64_t fallback);
struct wide as_wide(const msgpack_object *value);
double as_double(const msgpack_object *value);    /* any kind of number */
struct text as_text(const msgpack_object *value); /* str or bin */

/* Reads the fields of a document that came from outside, and remembers the first that was wrong, so that the caller
 * checks `status` once. An absent field gives the fallback; a wrong one gives a value within the bounds. */
struct checker {
    struct error *error;
    int status;
};

/* As a fallback: the field must be there. */
#define REQUIRED INT64_MIN

void check_fail(struct checker *checker, const char *format, ...) __attribute__((format(printf, 2, 3)));
int64_t check_int(struct checker *checker, const msgpack_object *map, const char *key, int64_t min, int64_t max,
                  int64_t fallback);
uint64_t check_uint(struct checker *checker, const msgpack_object *map, const char *key, uint64_t fallback);
bool check_bool(struct checker *checker, const msgpack_object *map, const char *key);
struct text check_text(struct checker *checker, const msgpack_object *map, const char *key, size_t length_max);
const msgpack_object *check_array(struct checker *checker, const msgpack_object *map, const char *key);

/* The index in `names` of the field's text. */
unsigned check_choice(struct checker *checker, const msgpack_object *map, const char *key, const char *const *names,
                      size_t name_count, int64_t fallback);
