#include "agent/symbols/address_space.h"

#include <unistd.h>

#include "agent/symbols/module_file.h"
#include "agent/symbols/symbols.h"

/* The kernel reports no unmapping, so a JIT compiler's old mappings pile up. At so many more than twice what procfs
 * last showed, the address space is emptied, and filled again from there. */
enum { STALE_MAPPINGS_MAX = 8192 };

/* The first mapping that ends after `address`. */
static size_t mapping_index(const struct address_space *space, uint64_t address)
{
    return array_bisect(mapping, &space->mappings, mapping->end <= address);
}

void address_space_map(struct budget *budget, struct address_space *space, struct mapping mapping)
{
    bool has_room = !budget || !budget->limit || budget->used < budget->limit;
    if (space->mappings.count >= STALE_MAPPINGS_MAX + (has_room ? 2 * space->loaded_count : 0))
        address_space_clear(budget, space);
    array_reserve(budget, &space->mappings, space->mappings.count + 2);
    struct mapping *first = space->mappings.items + mapping_index(space, mapping.start), *after = first;
    const struct mapping *end = space->mappings.items + space->mappings.count;
    while (after < end && after->start < mapping.end)
        after++;

    /* Replace the overlapped mappings, `first` up to `after`, but keep their ends outside the new one. */
    struct mapping pieces[3];
    size_t count = 0;
    if (first < after && first->start < mapping.start) {
        pieces[count++] = (struct mapping){first->start, mapping.start, first->offset, first->module};
        module_hold(first->module);
    }
    pieces[count++] = mapping;
    if (first < after && after[-1].end > mapping.end) {
        const struct mapping *last = after - 1;
        pieces[count++] =
            (struct mapping){mapping.end, last->end, last->offset + mapping.end - last->start, last->module};
        module_hold(last->module);
    }
    for (const struct mapping *old = first; old < after; old++)
        module_release(old->module);
    memmove(first + count, after, (size_t)(end - after) * sizeof *after);
    memcpy(first, pieces, count * sizeof *pieces);
    space->mappings.count += count - (size_t)(after - first);
}

static bool is_anonymous(const struct kernel_mapping *mapping)
{
    return mapping->inode ? text_starts_with(text_of(mapping->path), "/anon_hugepage")
                          : strcmp(mapping->path, VDSO_PATH) != 0;
}

static void add(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid,
                const struct kernel_mapping *mapping)
{
    struct module *module =
        modules_get(modules, pid, mapping->path, mapping->device, is_anonymous(mapping) ? 0 : mapping->inode);
    uint64_t offset = is_anonymous(mapping) ? mapping->start : mapping->offset;
    address_space_map(budget, space, (struct mapping){mapping->start, mapping->end, offset, module});
}

/* If `code` is anonymous and lies where the file that follows it in memory had its code, makes it a mapping of that
 * file. The file's last mapping, which is its data, tells where it was loaded. */
static void restore_moved_code(const struct modules *modules, uint32_t pid, const struct maps *maps,
                               struct kernel_mapping *code)
{
    const struct kernel_mapping *end = maps->mappings.items + maps->mappings.count, *data = code + 1;
    if (!code->is_code || !is_anonymous(code) || data == end || !data->inode || is_anonymous(data))
        return;
    while (data + 1 < end && data[1].inode == data->inode && data[1].offset >= data->offset)
        data++;

    struct elf_file file;
    int descriptor = modules_open_file(modules, pid, data->path, data->inode);
    if (descriptor < 0)
        return;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0, count = elf_file_open(&file, descriptor) ? file.code_count : 0; i < count; i++) {
        uint64_t start = data->end - (file.loaded_end + page - 1) / page * page + file.code[i].address;
        if (code->start + page > start && code->end < start + file.code[i].size + page)
            *code = (struct kernel_mapping){code->start,  code->end,   file.code[i].offset + code->start - start,
                                            data->device, data->inode, data->path,
                                            true};
    }
    close(descriptor);
}

/* Adds `made`, unless it is NULL or the process has gone, and then what procfs shows. */
static void load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid,
                 const struct kernel_mapping *made)
{
    struct maps maps;
    maps_read(budget, pid, &maps);
    space->loaded_count = 0;
    array_each (mapping, &maps.mappings)
        space->loaded_count += mapping->is_code;
    if (made && maps.mappings.count)
        add(budget, space, modules, pid, made);
    for (size_t index = maps.mappings.count; index-- > 0;) /* backwards, since moved code may be in several pieces */
        restore_moved_code(modules, pid, &maps, &maps.mappings.items[index]);
    array_each (mapping, &maps.mappings)
        if (mapping->is_code)
            add(budget, space, modules, pid, mapping);
    maps_free(budget, &maps);
}

void address_space_load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid)
{
    load(budget, space, modules, pid, NULL);
}

void address_space_note(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid,
                        const struct kernel_mapping *made)
{
    /* Either the file's code was moved, or the file was unloaded and its addresses reused. procfs tells which. */
    const struct mapping *old = is_anonymous(made) ? address_space_find(space, made->start) : NULL;
    if (old && made->end <= old->end && module_has_file(old->module))
        load(budget, space, modules, pid, made);
    else
        add(budget, space, modules, pid, made);
}

void address_space_copy(struct budget *budget, struct address_space *copy, const struct address_space *space)
{
    copy->loaded_count = space->loaded_count;
    array_reserve(budget, &copy->mappings, space->mappings.count);
    array_each (mapping, &space->mappings) {
        module_hold(mapping->module);
        copy->mappings.items[copy->mappings.count++] = *mapping;
    }
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    size_t index = mapping_index(space, address);
    bool is_found = index < space->mappings.count && space->mappings.items[index].start <= address;
    return is_found ? &space->mappings.items[index] : NULL;
}

uint64_t address_space_address_of(const struct address_space *space, const struct module *module, uint64_t offset)
{
    array_each (mapping, &space->mappings)
        if (mapping->module == module && offset - mapping->offset < mapping->end - mapping->start)
            return mapping->start + offset - mapping->offset;
    return 0;
}

struct named_address {
    const char *name;
    uint64_t address;
};

static void note_if_named(void *context, const Elf64_Sym *symbol, struct text name)
{
    struct named_address *wanted = context;
    if (text_is(name, wanted->name))
        wanted->address = symbol->st_value;
}

uint64_t address_space_find_in_libc(const struct address_space *space, struct modules *modules, uint32_t pid,
                                    const char *name)
{
    array_each (mapping, &space->mappings) {
        struct named_address wanted = {name};
        struct elf_file file;
        if (!text_starts_with(module_name(mapping->module), "libc.so") ||
            !elf_file_open(&file, module_open(modules, mapping->module, pid).descriptor) || !file.is_64_bit)
            continue;
        symbols_walk(&file, SECTION_DYNSYM, SECTION_DYNSTR, note_if_named, &wanted);
        return wanted.address ? address_space_address_of(space, mapping->module,
                                                         wanted.address - file.code[0].address + file.code[0].offset)
                              : 0;
    }
    return 0;
}

void address_space_clear(struct budget *budget, struct address_space *space)
{
    array_each (mapping, &space->mappings)
        module_release(mapping->module);
    array_free(budget, &space->mappings);
}
