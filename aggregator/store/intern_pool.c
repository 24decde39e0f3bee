#include "aggregator/store/intern_pool.h"

#include "proto/records.h"

enum { VALUE_OVERHEAD = 56 }; /* its header, malloc's, and its slots */

struct interned {
    uint32_t references, size;
    char bytes[];
};

static uint64_t key_of(const struct interned *value)
{
    return text_hash((struct text){value->bytes, value->size}, 0);
}

const void *intern(struct intern_pool *pool, struct text bytes)
{
    uint64_t key = text_hash(bytes, 0);
    struct interned **known = keyed_find(&pool->values, key);
    struct interned *value = known ? *known : NULL;
    if (!value) {
        value = budget_alloc(pool->values.indices.budget, sizeof *value + bytes.length + 1);
        value->size = (uint32_t)bytes.length;
        memcpy(value->bytes, bytes.bytes, bytes.length);
        *keyed_add(&pool->values, key) = value;
        pool->size += VALUE_OVERHEAD + bytes.length;
    }
    value->references++;
    return value->bytes;
}

const char *intern_label(struct intern_pool *pool, struct text label)
{
    char valid[LABEL_LENGTH_MAX + 1];
    label = text_head(label, LABEL_LENGTH_MAX);
    text_write_valid(valid, label);
    return intern(pool, (struct text){valid, label.length});
}

void intern_release(struct intern_pool *pool, const void *copy)
{
    if (!copy)
        return;
    struct interned *value = (struct interned *)((const char *)copy - offsetof(struct interned, bytes));
    if (--value->references)
        return;
    uint64_t key = key_of(value), last_key = key_of(pool->values.items[pool->values.count - 1]);
    keyed_remove(&pool->values, keyed_index(&pool->values, key), key, last_key);
    pool->size -= VALUE_OVERHEAD + value->size;
    budget_free(pool->values.indices.budget, value);
    if (!pool->values.count)
        keyed_free(&pool->values);
}
