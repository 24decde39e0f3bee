/* Maps the name slots of segments to a batcher's ids.
 *
 * A lookup is false if the slot holds no name of that use. Its result lasts until the batcher is next sealed. */
#pragma once

#include "agent/delivery/batcher.h"
#include "agent/shm/segment.h"
#include "base/map.h"

struct named_set {
    struct counter_set *set;
    size_t width, count;
    uint16_t channels[PERFWEIR_SET_COUNTERS_MAX];
};

struct name_table {
    struct budget *budget;
    struct batcher *batcher;
    uint64_t generation;
    struct map known; /* an id, or an index in `sets` */
    ARRAY(struct named_set) sets;
    size_t sets_size;
    struct buffer name;
};

void name_table_free(struct name_table *names);

/* The site of a region, a waiting region or a kernel. In a full batch, a new region gets SITE_NONE. */
bool name_table_site(struct name_table *names, struct segment_view *from, enum name_use use, uint32_t slot,
                     uint32_t *id);

/* The function that stands for the CPU time in a waiting region. */
bool name_table_waiting_site(struct name_table *names, struct segment_view *from, uint32_t slot, uint32_t *id);

/* A new device gets the rank of `user`. */
bool name_table_device(struct name_table *names, struct segment_view *from, uint32_t slot, const struct thread *user,
                       uint32_t *id);

/* The set of a USE_SET or USE_COUNTER, and the text of a USE_CAUSE. Both last until the next lookup, or are NULL. */
const struct named_set *name_table_set(struct name_table *names, struct segment_view *from, enum name_use use,
                                       uint32_t slot);
const char *name_table_cause(struct name_table *names, struct segment_view *from, uint32_t slot);
