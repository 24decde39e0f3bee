/* What the slots of segments stand for in a batcher.
 *
 * A lookup is false if the slot holds no name of that use. Its result lasts until the batcher is next sealed. */
#ifndef AGENT_SHM_NAME_TABLE_H
#define AGENT_SHM_NAME_TABLE_H

#include "agent/delivery/batcher.h"
#include "agent/shm/segment_view.h"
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
    struct map known; /* an id, or a place in `sets` */
    ARRAY(struct named_set) sets;
    size_t sets_size;
    struct buffer name;
};

struct name_table name_table_make(struct budget *budget, struct batcher *batcher);
void name_table_free(struct name_table *names);

/* Of a region, a waiting region or a kernel. A new region gets SITE_NONE in a full batch, whose reserve is for totals.
 */
bool name_table_site(struct name_table *names, struct segment_view *from, enum name_use use, uint32_t slot,
                     uint32_t *id);

/* The function that stands for the CPU time in a waiting region. */
bool name_table_waiting_site(struct name_table *names, struct segment_view *from, uint32_t slot, uint32_t *id);

/* `user` gives it its rank, unless it has been used before. */
bool name_table_device(struct name_table *names, struct segment_view *from, uint32_t slot, const struct thread *user,
                       uint32_t *id);

/* Of a set, or of one counter. These two last until the next lookup, and are NULL for false. */
const struct named_set *name_table_set(struct name_table *names, struct segment_view *from, enum name_use use,
                                       uint32_t slot);
const char *name_table_cause(struct name_table *names, struct segment_view *from, uint32_t slot);

#endif
