#include "agent/shm/name_table.h"

#include "agent/readers/amd/counters.h"

#define SETS_SIZE_MAX (256 * KIB)
enum { KNOWN_COUNT_MAX = 8192, MEANING_WAITING_SITE = 0 };

static void forget(struct name_table *names)
{
    array_each (entry, &names->sets)
        counter_set_destroy(entry->set);
    array_free(names->budget, &names->sets);
    map_free(&names->known);
    names->sets_size = 0;
    names->generation = batcher_generation(names->batcher);
}

void name_table_free(struct name_table *names)
{
    forget(names);
    buffer_free(&names->name);
}

/* A meaning is a name_use, or MEANING_WAITING_SITE. */
static uint64_t key_of(const struct segment_view *from, unsigned meaning, uint32_t slot)
{
    return (uint64_t)from->serial << 32 | meaning << SLOT_BITS | slot;
}

static bool recall(struct name_table *names, uint64_t key, uint32_t *value)
{
    if (names->generation != batcher_generation(names->batcher) || names->known.count > KNOWN_COUNT_MAX ||
        names->sets_size > SETS_SIZE_MAX)
        forget(names);
    *value = map_get(&names->known, key);
    return *value != MAP_ABSENT;
}

/* Copies a slot's name into `names->name`, where the program cannot change it. */
static bool copy_name(struct name_table *names, struct segment_view *from, enum name_use use, uint32_t slot)
{
    const char *stored = segment_name(from->segment, slot);
    struct name_head head = {0};
    names->name.length = 0;
    if (stored)
        memcpy(&head, stored, sizeof head);
    if (head.use == use)
        buffer_append(&names->name, stored + sizeof head, head.length);
    segment_view_touch(from, stored, names->name.length);
    if (names->name.length == 0)
        buffer_printf(&names->name, UNNAMED_SITE_NAME);
    return head.use == use;
}

bool name_table_site(struct name_table *names, struct segment_view *from, enum name_use use, uint32_t slot,
                     uint32_t *id)
{
    uint64_t key = key_of(from, use, slot);
    if (recall(names, key, id))
        return true;
    if (!copy_name(names, from, use, slot))
        return false;
    struct site region = {.kind = SITE_REGION,
                          .category = use == USE_WAITING_REGION ? CATEGORY_PTHREAD : CATEGORY_APP,
                          .name = buffer_text(&names->name)};
    if (use == USE_KERNEL)
        *id = batcher_kernel(names->batcher, region.name);
    else if (!batcher_find_site(names->batcher, site_default_key(&region), id))
        *id = batcher_is_full(names->batcher) ? SITE_NONE : batcher_site(names->batcher, &region);
    if (*id != SITE_NONE)
        map_put(&names->known, key, *id);
    return true;
}

bool name_table_waiting_site(struct name_table *names, struct segment_view *from, uint32_t slot, uint32_t *id)
{
    uint64_t key = key_of(from, MEANING_WAITING_SITE, slot);
    if (recall(names, key, id))
        return true;
    if (!copy_name(names, from, USE_WAITING_REGION, slot))
        return false;
    struct buffer name = {.budget = names->budget};
    buffer_printf(&name, "(waiting in %s)", buffer_string(&names->name));
    *id = batcher_site(names->batcher, &(struct site){.category = CATEGORY_PTHREAD, .name = buffer_text(&name)});
    buffer_free(&name);
    map_put(&names->known, key, *id);
    return true;
}

bool name_table_device(struct name_table *names, struct segment_view *from, uint32_t slot, const struct thread *user,
                       uint32_t *id)
{
    uint64_t key = key_of(from, USE_DEVICE, slot);
    if (recall(names, key, id))
        return true;
    if (!copy_name(names, from, USE_DEVICE, slot))
        return false;
    *id = batcher_device(names->batcher, buffer_text(&names->name), user->has_rank ? &user->rank : NULL);
    map_put(&names->known, key, *id);
    return true;
}

/* Parses `names->name`. The entry has no `set` if that is malformed. */
static struct named_set parse_set(struct name_table *names)
{
    struct set_member members[PERFWEIR_SET_COUNTERS_MAX];
    struct counter counters[PERFWEIR_SET_COUNTERS_MAX];
    struct named_set entry = {.count = names->name.length / sizeof *members};
    if (names->name.length % sizeof *members || entry.count > COUNT_OF(members))
        return entry;
    memcpy(members, names->name.bytes, names->name.length);
    for (size_t i = 0; i < entry.count; i++) {
        char *name = members[i].name;
        if (!*name || name[sizeof members->name - 1] || members[i].channels > PERFWEIR_CHANNELS_MAX)
            return entry;
        bool is_mean = counter_is_known(text_of(name)) && counter_respell(name);
        counters[i] = (struct counter){text_of(name), is_mean && !members[i].channels, members[i].channels};
        entry.channels[i] = (uint16_t)members[i].channels;
        entry.width += MAX(members[i].channels, 1);
    }
    if (entry.width <= PERFWEIR_SET_VALUES_MAX)
        entry.set = counter_set_create(names->budget, counters, entry.count);
    return entry;
}

const struct named_set *name_table_set(struct name_table *names, struct segment_view *from, enum name_use use,
                                       uint32_t slot)
{
    uint64_t key = key_of(from, use, slot);
    uint32_t index;
    if (recall(names, key, &index))
        return &names->sets.items[index];
    if (!copy_name(names, from, use, slot))
        return NULL;
    struct counter single = {.name = buffer_text(&names->name)};
    struct named_set entry =
        use == USE_SET ? parse_set(names)
                       : (struct named_set){counter_set_create(names->budget, &single, 1), .width = 1, .count = 1};
    if (!entry.set)
        return NULL;
    names->sets_size += 2 * (sizeof entry + names->name.length);
    map_put(&names->known, key, (uint32_t)names->sets.count);
    struct named_set *kept = array_push(names->budget, &names->sets);
    *kept = entry;
    return kept;
}

const char *name_table_cause(struct name_table *names, struct segment_view *from, uint32_t slot)
{
    return copy_name(names, from, USE_CAUSE, slot) ? buffer_string(&names->name) : NULL;
}
