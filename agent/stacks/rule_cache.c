#include "agent/stacks/rule_cache.h"

#include <unistd.h>

#include "agent/stacks/dwarf_rule.h"
#include "agent/stacks/frame_image.h"
#include "agent/symbols/frame_index.h"
#include "base/keyed.h"

#define CACHE_SIZE_MAX (2 * MIB) /* besides one index that had to be built */

/* The dynamic loader's entry point has no rule. Its calls lie within so many bytes. */
enum { ENTRY_CODE_SIZE = 96 };

/* The first rules of the cache, and a value that is no rule's index. */
enum { DAMAGED_INDEX, MISSING_INDEX, ROOT_INDEX, NO_RETURN_ADDRESS = MAP_ABSENT - 1 };

struct row {
    struct address_range range;
    uint32_t rule;
};

struct table {
    bool is_usable, is_loader;
    struct elf_file file;
    struct recent_reads reads;
    struct frame_index index;
    ARRAY(struct row) rows; /* sorted and disjoint */
};

struct rule_cache {
    struct budget budget;
    const struct machine *machine;
    size_t size_max;
    KEYED(struct table *) tables; /* by the file's version */
    KEYED(struct rule) rules;     /* by content; few differ */
    struct map returns;           /* from a file's version plus an offset to a rule */
    struct buffer image;
};

static uint32_t intern(struct rule_cache *cache, const struct rule *rule)
{
    uint64_t key = text_hash((struct text){(const char *)&rule->cfa, 2 * sizeof rule->cfa}, rule->kind);
    key = text_hash((struct text){(const char *)rule->saved, rule->saved_count * sizeof *rule->saved}, key);
    if (keyed_index(&cache->rules, key) == MAP_ABSENT)
        *keyed_add(&cache->rules, key) = *rule;
    return keyed_index(&cache->rules, key);
}

static void empty(struct rule_cache *cache)
{
    array_each (table, &cache->tables) {
        frame_index_close(&(*table)->index, &cache->budget);
        array_free(&cache->budget, &(*table)->rows);
        budget_free(&cache->budget, *table);
    }
    keyed_free(&cache->tables);
    keyed_free(&cache->rules);
    map_free(&cache->returns);
    buffer_free(&cache->image);
}

static void restart(struct rule_cache *cache)
{
    empty(cache);
    cache->size_max = CACHE_SIZE_MAX;
    intern(cache, &(struct rule){RULE_DAMAGED});
    intern(cache, &(struct rule){RULE_MISSING});
    intern(cache, &(struct rule){RULE_ROOT});
}

struct rule_cache *rule_cache_create(struct budget *budget, const struct machine *machine)
{
    struct rule_cache *cache = budget_alloc(budget, sizeof *cache);
    *cache = (struct rule_cache){.budget.parent = budget, .machine = machine};
    cache->tables.indices.budget = cache->rules.indices.budget = &cache->budget;
    cache->returns.budget = cache->image.budget = &cache->budget;
    restart(cache);
    return cache;
}

void rule_cache_destroy(struct rule_cache *cache)
{
    empty(cache);
    budget_free(cache->budget.parent, cache);
}

void read_code(struct module_file file, uint64_t offset, uint8_t *code, size_t size)
{
    ssize_t length = pread(file.descriptor, code, size, (off_t)offset);
    memset(code + MAX(length, 0), 0, size - (size_t)MAX(length, 0));
}

static struct table *open_table(struct rule_cache *cache, struct module_file file)
{
    if (cache->budget.used > cache->size_max)
        restart(cache);
    struct table **known = keyed_find(&cache->tables, file.version), *table = known ? *known : NULL;
    if (!table) {
        *keyed_add(&cache->tables, file.version) = table = budget_alloc(&cache->budget, sizeof *table);
        table->is_usable = elf_file_open(&table->file, file.descriptor) && table->file.is_64_bit &&
                           table->file.machine == cache->machine->elf_machine;
        table->file.recent = &table->reads;
        if (table->is_usable)
            frame_index_open(&table->index, &cache->budget, &table->file);
        table->is_loader = elf_file_string(&table->file, SECTION_DYNSTR, table->file.soname, &cache->image) &&
                           text_starts_with(buffer_text(&cache->image), "ld-");
        cache->size_max = MAX(cache->size_max, CACHE_SIZE_MAX + table->index.built.capacity * sizeof(struct index_row));
    }
    table->file.descriptor = file.descriptor; /* the module may have been closed and opened again */
    return table;
}

static struct row read_row(struct rule_cache *cache, struct table *table, uint64_t address)
{
    struct frame_entry entry;
    bool is_covered = frame_index_find(&table->index, &table->file, address, &entry);
    struct row row = {{entry.start, entry.start + MIN(entry.size, UINT64_MAX - entry.start)}, DAMAGED_INDEX};
    uint64_t entry_point = table->file.entry_point;
    if (is_covered && frame_image_build(&table->file, &entry, &cache->image)) {
        struct rule rule = dwarf_rule_find(cache->machine, &cache->image, address, &row.range);
        row.rule = intern(cache, &rule);
    } else if (!is_covered) {
        row.rule = MISSING_INDEX;
        if (table->is_loader && entry_point - entry.start < entry.size) {
            row.range = (struct address_range){address, address + 1};
            row.rule = address - entry_point < ENTRY_CODE_SIZE ? ROOT_INDEX : MISSING_INDEX;
        }
    }
    return row;
}

static uint32_t find_rule(struct rule_cache *cache, struct module_file file, uint64_t offset)
{
    struct table *table = open_table(cache, file);
    uint64_t address;
    if (!table->is_usable || !elf_file_address(&table->file, offset, &address) || address == UINT64_MAX)
        return MISSING_INDEX;
    size_t index = array_bisect(row, &table->rows, row->range.to <= address), after = table->rows.count - index;
    if (after && table->rows.items[index].range.from <= address)
        return table->rows.items[index].rule;

    struct row row = read_row(cache, table, address), *slot = array_push(&cache->budget, &table->rows) - after;
    if (index)
        row.range.from = MAX(row.range.from, slot[-1].range.to);
    if (after)
        row.range.to = MIN(row.range.to, slot->range.from);
    memmove(slot + 1, slot, after * sizeof *slot);
    *slot = row;
    return row.rule;
}

const struct rule *rule_cache_at(struct rule_cache *cache, struct module_file file, uint64_t offset)
{
    uint32_t index = file.descriptor < 0 ? MISSING_INDEX : find_rule(cache, file, offset);
    return &cache->rules.items[index];
}

static uint32_t find_return(struct rule_cache *cache, struct module_file file, uint64_t offset)
{
    const struct machine *machine = cache->machine;
    uint8_t code[CALL_SIZE_MAX + INSTRUCTIONS_AHEAD_SIZE];
    read_code(file, offset - CALL_SIZE_MAX, code, sizeof code);
    /* A call that never returns may be the last instruction of its function. */
    uint32_t index = find_rule(cache, file, offset - 1);
    struct rule rule;
    if (machine->read_signal_return && machine->read_signal_return(code + CALL_SIZE_MAX, &rule))
        return intern(cache, &rule);
    int64_t distance;
    /* A module that was copied from a process's memory has its tables but no code. */
    bool lacks_code = index != MISSING_INDEX && memcmp(code, (uint8_t[sizeof code]){0}, sizeof code) == 0;
    bool is_return =
        lacks_code || cache->rules.items[index].kind == RULE_SIGNAL || machine->call_before(code, &distance);
    return is_return ? index : NO_RETURN_ADDRESS;
}

const struct rule *rule_cache_after_call(struct rule_cache *cache, struct module_file file, uint64_t offset)
{
    if (file.descriptor < 0)
        return NULL;
    uint32_t index = map_get(&cache->returns, file.version + offset);
    if (index == MAP_ABSENT) {
        index = find_return(cache, file, offset);
        map_put(&cache->returns, file.version + offset, index);
    }
    return index == NO_RETURN_ADDRESS ? NULL : &cache->rules.items[index];
}
