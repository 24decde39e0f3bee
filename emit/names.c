/* Names, in a hash table that all the program's processes fill without a lock. */
#include <string.h>

#include "emit/attachment.h"

enum { PROBES_MAX = 256 };

struct name {
    struct name_head head;
    const void *bytes;
};

/* FNV-1a, folded. */
static uint32_t hash_of(struct name name)
{
    uint32_t hash = 2166136261U + name.head.use;
    for (size_t i = 0; i < name.head.length; i++)
        hash = (hash ^ ((const unsigned char *)name.bytes)[i]) * 16777619U;
    return hash ^ hash >> SLOT_BITS;
}

static bool is_stored_at(const char *stored, struct name name)
{
    return stored && memcmp(stored, &name.head, sizeof name.head) == 0 &&
           memcmp(stored + sizeof name.head, name.bytes, name.head.length) == 0;
}

/* Copies the name into the segment; returns its offset + 1, or 0 if full. */
static uint32_t store(struct segment *segment, struct name name)
{
    if (segment->names_size >= NAME_SPACE)
        return 0;
    uint32_t offset = atomic_fetch_add(&segment->names_size, (uint32_t)sizeof name.head + name.head.length);
    if (offset >= NAME_SPACE)
        return 0;
    memcpy(segment->names + offset, &name.head, sizeof name.head);
    memcpy(segment->names + offset + sizeof name.head, name.bytes, name.head.length);
    return offset + 1;
}

static uint32_t intern(struct segment *segment, struct name name)
{
    uint32_t hash = hash_of(name), entry = 0;
    for (uint32_t probe = 1; probe <= PROBES_MAX; hash += probe++) {
        uint32_t slot = slot_of(hash);
        if (slot == 0)
            continue;
        if (!segment_name(segment, slot)) {
            entry = entry ? entry : store(segment, name);
            if (!entry)
                return 0;
            if (atomic_compare_exchange_strong(&segment->slots[slot], &(uint32_t){0}, entry))
                return slot;
        }
        if (is_stored_at(segment_name(segment, slot), name))
            return slot;
    }
    return 0;
}

uint32_t perfweir_intern(enum name_use use, const char *name)
{
    struct segment *segment = own_segment();
    name = name ? name : "";
    return segment ? intern(segment, (struct name){{(uint16_t)use, (uint16_t)strnlen(name, UINT16_MAX)}, name}) : 0;
}

perfweir_id perfweir_region(const char *name)
{
    return perfweir_intern(USE_REGION, name);
}

perfweir_id perfweir_waiting_region(const char *name)
{
    uint32_t slot = perfweir_intern(USE_WAITING_REGION, name);
    if (!slot)
        return 0;
    struct segment *segment = perfweir_attach();
    if (!segment->has_waiting_regions)
        segment->has_waiting_regions = true;
    return slot | ID_IS_WAITING;
}

perfweir_id perfweir_counter(const char *name)
{
    return perfweir_intern(USE_COUNTER, name);
}

perfweir_id perfweir_device(const char *name)
{
    return perfweir_intern(USE_DEVICE, name);
}

perfweir_id perfweir_kernel(const char *name)
{
    return perfweir_intern(USE_KERNEL, name);
}

perfweir_id perfweir_counter_set(const struct perfweir_gpu_counter *counters, size_t count)
{
    struct segment *segment = own_segment();
    if (!segment || count == 0 || count > PERFWEIR_SET_COUNTERS_MAX)
        return 0;
    struct set_member members[PERFWEIR_SET_COUNTERS_MAX];
    uint32_t width = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = counters[i].name ? strlen(counters[i].name) : 0;
        if (length == 0 || length >= sizeof members[i].name || counters[i].channels > PERFWEIR_CHANNELS_MAX)
            return 0;
        members[i] = (struct set_member){.channels = counters[i].channels};
        memcpy(members[i].name, counters[i].name, length);
        width += counters[i].channels ? counters[i].channels : 1;
    }
    if (width > PERFWEIR_SET_VALUES_MAX)
        return 0;
    uint32_t slot = intern(segment, (struct name){{USE_SET, (uint16_t)(count * sizeof *members)}, members});
    return slot ? slot | width << ID_WIDTH_SHIFT : 0;
}
