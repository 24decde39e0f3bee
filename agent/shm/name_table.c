#include "agent/shm/name_table.h"

#include "agent/readers/amd/counters.h"

#define SETS_SIZE_MAX (256 * KIB)
enum { KNOWN_COUNT_MAX = 8192, MEANING_WAITING_SITE = 0 };

struct glossary glossary_make(struct budget *budget, struct batcher *batcher, struct naming *naming)
{
    return (struct glossary){budget, batcher, naming, .known.budget = budget, .name.budget = budget};
}

static void forget(struct glossary *glossary)
{
    array_each (entry, &glossary->sets)
        counter_set_destroy(entry->set);
    array_free(glossary->budget, &glossary->sets);
    map_free(&glossary->known);
    glossary->sets_size = 0;
    glossary->generation = batcher_generation(glossary->batcher);
}

void glossary_free(struct glossary *glossary)
{
    forget(glossary);
    buffer_free(&glossary->name);
}

/* A meaning is a name_use, or MEANING_WAITING_SITE. */
static uint64_t key_of(const struct segment_view *from, unsigned meaning, uint32_t slot)
{
    return (uint64_t)from->serial << 32 | meaning << SLOT_BITS | slot;
}

static bool recall(struct glossary *glossary, uint64_t key, uint32_t *value)
{
    if (glossary->generation != batcher_generation(glossary->batcher) || glossary->known.count > KNOWN_COUNT_MAX ||
        glossary->sets_size > SETS_SIZE_MAX)
        forget(glossary);
    *value = map_get(&glossary->known, key);
    return *value != MAP_ABSENT;
}

/* Into `glossary->name`, where the program cannot change it any more. */
static bool copy_name(struct glossary *glossary, struct segment_view *from, enum name_use use, uint32_t slot)
{
    const char *stored = segment_name(from->segment, slot);
    struct name_head head = {0};
    glossary->name.length = 0;
    if (stored)
        memcpy(&head, stored, sizeof head);
    if (head.use == use)
        buffer_append(&glossary->name, stored + sizeof head, head.length);
    segment_view_touch(from, stored, glossary->name.length);
    if (glossary->name.length == 0)
        buffer_printf(&glossary->name, UNNAMED_SITE_NAME);
    return head.use == use;
}

bool glossary_site(struct glossary *glossary, struct segment_view *from, enum name_use use, uint32_t slot, uint32_t *id)
{
    uint64_t key = key_of(from, use, slot);
    if (recall(glossary, key, id))
        return true;
    if (!copy_name(glossary, from, use, slot))
        return false;
    struct site region = {.kind = SITE_REGION,
                          .category = use == USE_WAITING_REGION ? CATEGORY_PTHREAD : CATEGORY_APP,
                          .name = buffer_text(&glossary->name)};
    if (use == USE_KERNEL)
        *id = naming_kernel(glossary->naming, glossary->batcher, region.name);
    else if (!batcher_find_site(glossary->batcher, site_default_key(&region), id))
        *id = batcher_is_full(glossary->batcher) ? SITE_NONE : batcher_site(glossary->batcher, &region);
    if (*id != SITE_NONE)
        map_put(&glossary->known, key, *id);
    return true;
}

bool glossary_waiting_site(struct glossary *glossary, struct segment_view *from, uint32_t slot, uint32_t *id)
{
    uint64_t key = key_of(from, MEANING_WAITING_SITE, slot);
    if (recall(glossary, key, id))
        return true;
    if (!copy_name(glossary, from, USE_WAITING_REGION, slot))
        return false;
    struct buffer name = {.budget = glossary->budget};
    buffer_printf(&name, "(waiting in %s)", buffer_string(&glossary->name));
    *id = batcher_site(glossary->batcher, &(struct site){.category = CATEGORY_PTHREAD, .name = buffer_text(&name)});
    buffer_free(&name);
    map_put(&glossary->known, key, *id);
    return true;
}

bool glossary_device(struct glossary *glossary, struct segment_view *from, uint32_t slot, const struct thread *user,
                     uint32_t *id)
{
    uint64_t key = key_of(from, USE_DEVICE, slot);
    if (recall(glossary, key, id))
        return true;
    if (!copy_name(glossary, from, USE_DEVICE, slot))
        return false;
    *id = batcher_ranked_device(glossary->batcher, buffer_text(&glossary->name), user->has_rank ? &user->rank : NULL);
    map_put(&glossary->known, key, *id);
    return true;
}

/* From `glossary->name`. The entry has no `set` if that is malformed. */
static struct glossary_set parse_set(struct glossary *glossary)
{
    struct set_member members[PERFWEIR_SET_COUNTERS_MAX];
    struct counter counters[PERFWEIR_SET_COUNTERS_MAX];
    struct glossary_set entry = {.count = glossary->name.length / sizeof *members};
    if (glossary->name.length % sizeof *members || entry.count > COUNT_OF(members))
        return entry;
    memcpy(members, glossary->name.bytes, glossary->name.length);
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
        entry.set = counter_set_create(glossary->budget, counters, entry.count);
    return entry;
}

static struct glossary_set make_single_set(struct glossary *glossary)
{
    struct counter counter = {.name = buffer_text(&glossary->name)};
    return (struct glossary_set){counter_set_create(glossary->budget, &counter, 1), .width = 1, .count = 1};
}

const struct glossary_set *glossary_set(struct glossary *glossary, struct segment_view *from, enum name_use use,
                                        uint32_t slot)
{
    uint64_t key = key_of(from, use, slot);
    uint32_t place;
    if (recall(glossary, key, &place))
        return &glossary->sets.items[place];
    if (!copy_name(glossary, from, use, slot))
        return NULL;
    struct glossary_set entry = use == USE_SET ? parse_set(glossary) : make_single_set(glossary);
    if (!entry.set)
        return NULL;
    glossary->sets_size += 2 * (sizeof entry + glossary->name.length);
    map_put(&glossary->known, key, (uint32_t)glossary->sets.count);
    struct glossary_set *kept = array_push(glossary->budget, &glossary->sets);
    *kept = entry;
    return kept;
}

const char *glossary_cause(struct glossary *glossary, struct segment_view *from, uint32_t slot)
{
    return copy_name(glossary, from, USE_CAUSE, slot) ? buffer_string(&glossary->name) : NULL;
}
