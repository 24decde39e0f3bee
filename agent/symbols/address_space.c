#include "agent/symbols/address_space.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/paths.h"

/* Only a JIT compiler reaches this limit. The space is then emptied, and filled again from procfs. */
enum { MAPPINGS_MAX = 8192 };

/* The first mapping that ends after `address`. */
static size_t index_of(const struct address_space *space, uint64_t address)
{
    return array_bisect(mapping, &space->mappings, mapping->end <= address);
}

void address_space_map(struct budget *budget, struct address_space *space, struct mapping mapping)
{
    if (space->mappings.count >= MAPPINGS_MAX)
        address_space_clear(budget, space);
    array_reserve(budget, &space->mappings, space->mappings.count + 2);
    struct mapping *first = space->mappings.items + index_of(space, mapping.start), *after = first;
    const struct mapping *end = space->mappings.items + space->mappings.count;
    while (after < end && after->start < mapping.end)
        after++;

    /* Those from `first` up to `after` are overlapped. What sticks out on either side stays. */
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

void address_space_load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid)
{
    char path[PATH_MAX], line[PATH_MAX + 128], access[5];
    FILE *maps = path_format(path, "/proc/%u/maps", pid) ? fopen(path, "re") : NULL;
    if (!maps)
        return;
    while (fgets(line, sizeof line, maps)) {
        struct mapping mapping;
        unsigned major_number, minor_number;
        uint64_t inode;
        int path_at = 0;
        line[strcspn(line, "\n")] = '\0';
        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start, &mapping.end,
                   access, &mapping.offset, &major_number, &minor_number, &inode, &path_at) < 7 ||
            !strchr(access, 'x'))
            continue;
        mapping.module = modules_get(modules, pid, line + path_at, makedev(major_number, minor_number), inode);
        address_space_map(budget, space, mapping);
    }
    fclose(maps);
}

void address_space_copy(struct budget *budget, struct address_space *copy, const struct address_space *space)
{
    array_reserve(budget, &copy->mappings, space->mappings.count);
    array_each (mapping, &space->mappings) {
        module_hold(mapping->module);
        copy->mappings.items[copy->mappings.count++] = *mapping;
    }
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    size_t index = index_of(space, address);
    bool is_found = index < space->mappings.count && space->mappings.items[index].start <= address;
    return is_found ? &space->mappings.items[index] : NULL;
}

void address_space_clear(struct budget *budget, struct address_space *space)
{
    array_each (mapping, &space->mappings)
        module_release(mapping->module);
    array_free(budget, &space->mappings);
}
