/* What a batcher holds for one job and node: the names that it has sent, and its part of the open batch. */
#pragma once

#include "agent/delivery/open_stacks.h"
#include "agent/delivery/open_status.h"
#include "agent/delivery/open_table.h"
#include "base/keyed.h"
#include "proto/batch.h"

/* Upper bounds on a batch's bytes and msgpack values. */
struct batch_size {
    size_t bytes, values;
    size_t listed_bytes;  /* those of `bytes` that are in SHAPE_LISTED_DISPATCH */
    size_t stack_entries; /* see open_stacks_count; their bytes are not among `bytes` */
};

/* The ids of one kind of name, and the definitions that are not sent yet. */
struct names {
    struct map ids;
    ARRAY(uint32_t) notes; /* for each id: a site's or kernel's `site_note`, or a hash of what was said of a thread */
    struct buffer unsent;
    uint32_t unsent_count;
};

enum site_note {
    NOTE_CATEGORY = 0xff,
    NOTE_IS_DETAIL = 0x100,
    NOTE_IS_OVERFLOW = 0x200,
    NOTE_HAS_SOURCE = 0x400,
    NOTE_IS_CALL = 0x800
};

enum { STACK_TABLE_VALUES = 64 };

struct scope {
    struct budget *budget;
    struct batch_size *size; /* shared by the batcher's scopes */
    char *job, *node;
    bool selected; /* since the last seal */
    bool in_use;   /* selected since the batcher last emptied its name tables */

    struct buffer run; /* packed facts */
    ARRAY(struct cpu_place) cpus;
    uint32_t cpu_limit; /* the highest CPU + 1 */
    bool run_unsent, cpus_unsent;

    struct names names[NAME_KIND_COUNT];
    struct map spellings; /* a site's or kernel's id, by the hash of its name as a source wrote it */
    size_t names_size;    /* estimated memory for the names in the aggregator */

    ARRAY(uint64_t) merges; /* pairs of a key and the id of the site that it has turned out to be */

    KEYED(struct open_table *) tables;
    struct open_stacks stacks[STACK_TABLE_COUNT];
    struct open_status status;
    uint64_t unseen_weight, unseen_gpu_ns; /* merged into (other) in an overfull batch */
};

struct scope *scope_create(struct budget *budget, struct batch_size *size, struct text job, struct text node);
void scope_destroy(struct scope *scope);

static inline enum name_kind name_kind_of(enum site_kind kind)
{
    return kind == SITE_KERNEL ? NAME_KERNEL : NAME_SITE;
}

/* Each returns the id for `key`, and queues a definition if the name is new or has changed. */
uint32_t scope_define_site(struct scope *scope, uint64_t key, const struct site *site, uint32_t note);
uint32_t scope_define_thread(struct scope *scope, uint64_t key, const struct thread *thread);
/* For a new `key` only. `rank` may be NULL. */
uint32_t scope_define_device(struct scope *scope, uint64_t key, struct text name, const uint32_t *rank);

void scope_merge_site(struct scope *scope, uint64_t key, uint32_t site);

struct open_table *scope_find_table(const struct scope *scope, enum shape shape, const struct counter_set *set);
struct open_table *scope_add_table(struct scope *scope, enum shape shape, const struct counter_set *set);

/* Whether another batch might run out of ids for some kind of name. */
bool scope_is_short_of_ids(const struct scope *scope);

bool scope_has_news(const struct scope *scope);

/* Packs and empties the scope's part of the batch. */
void scope_seal(struct scope *scope, struct packer *packer, int64_t to_ns, bool compress);

/* Drops all ids and whatever is unsent. */
void scope_forget(struct scope *scope);
