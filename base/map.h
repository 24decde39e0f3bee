/* A hash map from 64-bit keys to 32-bit values, usually array indices. Keyed by text_hash, it interns names. `{.budget
 * = budget}` is an empty map. */
#pragma once

#include <stdint.h>

#include "base/budget.h"

#define MAP_ABSENT UINT32_MAX

struct map_slot {
    uint64_t key;
    uint32_t value; /* MAP_ABSENT in a free slot */
} __attribute__((packed, aligned(4)));

struct map {
    struct budget *budget;
    struct map_slot *slots;
    uint32_t count, capacity; /* the capacity is a power of two */
};

static inline uint32_t map_home(const struct map *map, uint64_t key)
{
    return (uint32_t)(((key ^ key >> 29) * 0x9e3779b97f4a7c15U) >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one that would. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    uint32_t at = map_home(map, key);
    while (map->slots[at].value != MAP_ABSENT && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->value : MAP_ABSENT;
}

enum { MAP_MANY_MAX = 128 };

/* map_get for up to MAP_MANY_MAX keys. Their cache misses overlap, and a collision costs no mispredicted branch. */
void map_get_many(const struct map *map, const uint64_t *keys, size_t count, uint32_t *values);

/* Makes room for so many keys in all. */
void map_expect(struct map *map, size_t count);

void map_put(struct map *map, uint64_t key, uint32_t value);
void map_remove(struct map *map, uint64_t key);

/* Leaves an empty map. */
void map_free(struct map *map);
