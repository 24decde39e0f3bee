/* Private to batcher.c and batcher_names.c. */
#pragma once

#include "agent/delivery/batcher.h"
#include "agent/delivery/scope.h"

/* An overfull batch, with one record of the widest kind on top, is within the protocol's limits. */
#define FULL_BYTES (192 * KIB)
#define FULL_VALUES (8 * KIB)
enum { OVERFULL_FACTOR = 3 };

struct batcher {
    struct budget *budget;
    size_t full_bytes;
    bool local, muted;
    struct word_list rules;

    struct naming naming;
    KEYED(struct scope *) scopes;
    struct scope *scope;

    uint64_t generation;
    bool forgotten; /* ids were dropped, and the next batch must say so */
    bool renewal_wanted;

    struct batch_size size;
    uint64_t record_count;
    ARRAY(struct open_loss) losses;
};

static inline bool exceeds(const struct batcher *batcher, size_t factor)
{
    return batcher->size.bytes >= factor * batcher->full_bytes || batcher->size.values >= factor * FULL_VALUES;
}

/* A second id for (other), which tells records merged for lack of room from those that a source put there. */
uint32_t overflow_site(struct batcher *batcher, enum site_kind kind, enum category category);
