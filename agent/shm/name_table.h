/* What the slots of segments stand for in a batcher. Private to the taps.
 *
 * A lookup is false if the slot holds no name of that use. Its result lasts until the batcher is next sealed. */
#ifndef AGENT_SHM_NAME_TABLE_H
#define AGENT_SHM_NAME_TABLE_H

#include "agent/classify/naming.h"
#include "agent/shm/segment_view.h"
#include "base/map.h"

struct glossary_set {
    struct counter_set *set;
    size_t width, count;
    uint16_t channels[PERFWEIR_SET_COUNTERS_MAX];
};

struct glossary {
    struct budget *budget;
    struct batcher *batcher;
    struct naming *naming;
    uint64_t generation;
    struct map known; /* an id, or a place in `sets` */
    ARRAY(struct glossary_set) sets;
    size_t sets_size;
    struct buffer name;
};

struct glossary glossary_make(struct budget *budget, struct batcher *batcher, struct naming *naming);
void glossary_free(struct glossary *glossary);

/* Of a region, a waiting region or a kernel. A new region gets SITE_NONE in a full batch, whose reserve is for totals.
 */
bool glossary_site(struct glossary *glossary, struct segment_view *from, enum name_use use, uint32_t slot,
                   uint32_t *id);

/* The function that stands for the CPU time in a waiting region. */
bool glossary_waiting_site(struct glossary *glossary, struct segment_view *from, uint32_t slot, uint32_t *id);

/* `user` gives it its rank, unless it has been used before. */
bool glossary_device(struct glossary *glossary, struct segment_view *from, uint32_t slot, const struct thread *user,
                     uint32_t *id);

/* Of a set, or of one counter. These two last until the next lookup, and are NULL for false. */
const struct glossary_set *glossary_set(struct glossary *glossary, struct segment_view *from, enum name_use use,
                                        uint32_t slot);
const char *glossary_cause(struct glossary *glossary, struct segment_view *from, uint32_t slot);

#endif
