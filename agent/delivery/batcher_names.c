#include <assert.h>

#include "agent/delivery/batcher_state.h"

bool batcher_find_site(const struct batcher *batcher, uint64_t key, uint32_t *id)
{
    *id = map_get(&batcher->scope->names[NAME_SITE].ids, key);
    if (*id == MAP_ABSENT)
        *id = map_get(&batcher->scope->names[NAME_KERNEL].ids, key);
    return *id != MAP_ABSENT;
}

uint32_t overflow_site(struct batcher *batcher, enum site_kind kind, enum category category)
{
    struct site other = {
        .kind = kind == SITE_KERNEL ? kind : SITE_FUNCTION, .category = category, .name = TEXT(OTHER_SITE_NAME)};
    batcher->renewal_wanted = true; /* so that a source does not keep this id for the real name */
    return scope_define_site(batcher->scope, ~site_default_key(&other), &other, NOTE_IS_OVERFLOW);
}

void batcher_set_rules(struct batcher *batcher, struct word_list rules)
{
    batcher->rules = rules;
}

struct word_list batcher_rules(const struct batcher *batcher)
{
    return batcher->rules;
}

uint32_t batcher_site(struct batcher *batcher, const struct site *site)
{
    uint64_t key = site->key ? site->key : site_default_key(site);
    struct site ruled = *site;
    if (site->kind != SITE_CALL) /* whose category the rules have settled already, through its frames */
        rules_match(batcher->rules, site, &ruled.category);
    site = &ruled;
    batcher->needs_downgrade |= site->kind == SITE_CALL;
    if (exceeds(batcher, OVERFULL_FACTOR) &&
        map_get(&batcher->scope->names[name_kind_of(site->kind)].ids, key) == MAP_ABSENT)
        return site_is_detail(site->kind) ? SITE_NONE : overflow_site(batcher, site->kind, site->category);
    if (site->kind == SITE_LOOP && site->parent == SITE_NONE)
        return SITE_NONE;
    if (site->kind == SITE_LOOP)
        ruled.category = batcher->scope->names[NAME_SITE].notes.items[site->parent] & NOTE_CATEGORY;
    return scope_define_site(batcher->scope, key, site, 0);
}

uint32_t batcher_caller_site(struct batcher *batcher, const struct site *site)
{
    struct scope *scope = batcher->scope;
    size_t count = scope->names[NAME_SITE].notes.count;
    uint32_t id;
    if (exceeds(batcher, OVERFULL_FACTOR - 1))
        return batcher_find_site(batcher, site->key ? site->key : site_default_key(site), &id) ? id : SITE_NONE;
    id = batcher_site(batcher, site);
    /* Callers' names count for an eighth. Those of C++ templates would otherwise be renewed before all were sent. */
    if (scope->names[NAME_SITE].notes.count > count)
        scope->names_size -= MIN(site->name.length, NAME_LENGTH_MAX) / 8 * 7;
    return id;
}

struct site batcher_name_function(struct batcher *batcher, struct text module, struct text symbol)
{
    return naming_function(&batcher->naming, module, symbol);
}

/* Defines a site, and caches its id under the hash of the name as the source wrote it. */
static uint32_t learn_spelling(struct batcher *batcher, uint64_t spelling, struct site site)
{
    enum { NAMES_SIZE_PER_SPELLING = 32 };
    struct scope *scope = batcher->scope;
    site.key = site_default_key(&site);
    uint32_t id = batcher_site(batcher, &site);
    if (scope->spellings.count >= batcher->names_size_max / NAMES_SIZE_PER_SPELLING)
        map_free(&scope->spellings);
    if (!(scope->names[name_kind_of(site.kind)].notes.items[id] & NOTE_IS_OVERFLOW))
        map_put(&scope->spellings, spelling, id);
    return id;
}

uint32_t batcher_function(struct batcher *batcher, struct text module, struct text symbol)
{
    uint64_t spelling = text_hash(symbol, text_hash(module, SITE_FUNCTION));
    uint32_t id = map_get(&batcher->scope->spellings, spelling);
    return id != MAP_ABSENT ? id : learn_spelling(batcher, spelling, naming_function(&batcher->naming, module, symbol));
}

static uint64_t kernel_spelling(struct text raw_name)
{
    return text_hash(raw_name, SITE_KERNEL);
}

uint32_t batcher_kernel(struct batcher *batcher, struct text raw_name)
{
    uint64_t spelling = kernel_spelling(raw_name);
    uint32_t id = map_get(&batcher->scope->spellings, spelling);
    return id != MAP_ABSENT ? id : learn_spelling(batcher, spelling, naming_kernel(&batcher->naming, raw_name));
}

size_t batcher_kernels(struct batcher *batcher, const struct text *raw_names, size_t count, uint32_t *ids)
{
    assert(count > 0);
    uint64_t spellings[MAP_MANY_MAX];
    for (size_t i = 0; i < count; i++)
        spellings[i] = kernel_spelling(raw_names[i]);
    map_get_many(&batcher->scope->spellings, spellings, count, ids);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != MAP_ABSENT)
            continue;
        ids[i] = batcher_kernel(batcher, raw_names[i]);
        if (batcher_is_full(batcher))
            return i + 1;
    }
    return count;
}

void batcher_merge_site(struct batcher *batcher, uint64_t key, uint32_t site)
{
    if (!exceeds(batcher, OVERFULL_FACTOR))
        scope_merge_site(batcher->scope, key, site);
}

uint32_t batcher_thread(struct batcher *batcher, const struct thread *thread)
{
    static const struct thread others = {
        .tid = OTHER_THREADS_TID, .name = {OTHER_THREADS_NAME, sizeof OTHER_THREADS_NAME - 1}, .role = ROLE_HELPER};
    uint64_t key = open_table_key(thread->pid, thread->tid);
    if (thread != &others && exceeds(batcher, OVERFULL_FACTOR)) {
        batcher->renewal_wanted = true;
        uint32_t id = map_get(&batcher->scope->names[NAME_THREAD].ids, key);
        return id != MAP_ABSENT ? id : batcher_thread(batcher, &others);
    }
    return scope_define_thread(batcher->scope, key, thread);
}

uint32_t batcher_device(struct batcher *batcher, struct text name, const uint32_t *rank)
{
    uint64_t key = text_hash(name, 0);
    uint32_t id = map_get(&batcher->scope->names[NAME_DEVICE].ids, key);
    if (id != MAP_ABSENT)
        return id;
    if (exceeds(batcher, OVERFULL_FACTOR) && !text_is(name, OTHER_SITE_NAME))
        return batcher_device(batcher, TEXT(OTHER_SITE_NAME), NULL);
    return scope_define_device(batcher->scope, key, name, rank);
}

enum category batcher_site_category(const struct batcher *batcher, uint32_t site)
{
    return batcher->scope->names[NAME_SITE].notes.items[site] & NOTE_CATEGORY;
}

uint64_t batcher_generation(const struct batcher *batcher)
{
    return batcher->generation;
}
