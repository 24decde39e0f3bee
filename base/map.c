#include "base/map.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

/* Reads the value at some distance from the key's home, and returns whether it is another key's. */
static inline bool collides(const struct map *map, uint64_t key, uint32_t distance, uint32_t *value)
{
    const struct map_slot *slot = &map->slots[(map_home(map, key) + distance) & (map->capacity - 1)];
    return ((*value = slot->value) != MAP_ABSENT) & (slot->key != key);
}

void map_get_many(const struct map *map, const uint64_t *keys, size_t count, uint32_t *values)
{
    assert(count <= MAP_MANY_MAX);
    const struct map copy = *map; /* which no value can alias */
    if (!copy.count) {
        memset(values, 0xff, count * sizeof *values);
        return;
    }
    /* Each round tries one more slot for the keys that have met only other keys. */
    uint32_t pending[MAP_MANY_MAX];
    size_t left = 0;
    for (uint32_t i = 0; i < count; i++) {
        pending[left] = i;
        left += collides(&copy, keys[i], 0, &values[i]);
    }
    for (uint32_t distance = 1; (count = left); distance++) {
        left = 0;
        for (size_t at = 0; at < count; at++) {
            uint32_t i = pending[left] = pending[at];
            left += collides(&copy, keys[i], distance, &values[i]);
        }
    }
}

void map_expect(struct map *map, size_t count)
{
    struct map old = *map;
    while (count > (size_t)map->capacity / 8 * 5)
        map->capacity = MAX(2 * map->capacity, 8);
    if (map->capacity == old.capacity)
        return;
    map->slots = budget_resize(map->budget, NULL, map->capacity * sizeof *map->slots);
    memset(map->slots, 0xff, map->capacity * sizeof *map->slots);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value != MAP_ABSENT)
            *map_probe(map, old.slots[i].key) = old.slots[i];
    budget_free(map->budget, old.slots);
}

void map_put(struct map *map, uint64_t key, uint32_t value)
{
    assert(value != MAP_ABSENT);
    if (map->count >= map->capacity / 8 * 5)
        map_expect(map, map->count + 1);
    struct map_slot *slot = map_probe(map, key);
    map->count += slot->value == MAP_ABSENT;
    *slot = (struct map_slot){key, value};
}

void map_remove(struct map *map, uint64_t key)
{
    if (map_get(map, key) == MAP_ABSENT)
        return;
    uint32_t mask = map->capacity - 1;
    uint32_t hole = (uint32_t)(map_probe(map, key) - map->slots);
    /* Pull back each later entry whose search would otherwise stop at the hole. */
    for (uint32_t at = (hole + 1) & mask; map->slots[at].value != MAP_ABSENT; at = (at + 1) & mask) {
        if (((at - map_home(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = MAP_ABSENT;
    map->count--;
}

void map_free(struct map *map)
{
    budget_free(map->budget, map->slots);
    *map = (struct map){.budget = map->budget};
}
