/* Arrays whose elements are also found by a 64-bit key. `{.indices.budget = budget}` is an empty one. The macros of
 * array.h that only read work on them too. Those here evaluate their arguments more than once. */
#pragma once

#include "base/array.h"
#include "base/map.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define KEYED(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
        struct map indices;     \
    }

/* The index of the key's element, or MAP_ABSENT. */
#define keyed_index(keyed, key) map_get(&(keyed)->indices, key)

/* Points at the key's element, or is NULL. */
#define keyed_find(keyed, key)                                           \
    __extension__({                                                      \
        uint32_t keyed_found = keyed_index(keyed, key);                  \
        keyed_found == MAP_ABSENT ? NULL : &(keyed)->items[keyed_found]; \
    })

/* Points at a new last element, which the caller fills, and which the key finds from now on. */
#define keyed_add(keyed, key) \
    (map_put(&(keyed)->indices, key, (uint32_t)(keyed)->count), array_push((keyed)->indices.budget, keyed))

/* Removes the element at `index`, whose key is `key`, and moves the last, whose key is `last_key`, there. A key that
 * now maps to a newer element is left alone. */
#define keyed_remove(keyed, index, key, last_key)                                         \
    __extension__({                                                                       \
        size_t keyed_gap = (index);                                                       \
        keyed_move_keys(&(keyed)->indices, key, keyed_gap, last_key, (keyed)->count - 1); \
        (void)((keyed)->items[keyed_gap] = (keyed)->items[--(keyed)->count]);             \
    })

/* The array stays usable. */
#define keyed_free(keyed) (array_free((keyed)->indices.budget, keyed), map_free(&(keyed)->indices))

static inline void keyed_move_keys(struct map *indices, uint64_t key, size_t index, uint64_t last_key, size_t last)
{
    if (map_get(indices, key) == index)
        map_remove(indices, key);
    if (map_get(indices, last_key) == last)
        map_put(indices, last_key, (uint32_t)index);
}
