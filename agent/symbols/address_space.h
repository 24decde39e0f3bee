/* Which module holds the code at each address of a process.
 *
 * Huge-page tools copy a file's code to anonymous memory at the same address. Such code stays the file's. */
#pragma once

#include "agent/symbols/maps.h"
#include "agent/symbols/modules.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start`, in the module's file */
    struct module *module;
};

/* The executable mappings of one process; all zeros is empty. The kernel reports no unmapping, so a mapping stays until
 * another replaces it. */
struct address_space {
    ARRAY(struct mapping) mappings; /* sorted and disjoint */
    size_t loaded_count;            /* that procfs last showed */
};

/* Adds a mapping, taking over its module reference. */
void address_space_map(struct budget *budget, struct address_space *space, struct mapping mapping);

/* Adds a mapping that process `pid` has just made. */
void address_space_note(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid,
                        const struct kernel_mapping *made);

/* Adds the mappings in /proc/PID/maps. */
void address_space_load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid);

/* `copy` must be empty. */
void address_space_copy(struct budget *budget, struct address_space *copy, const struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

/* Where the process has that code; 0 if nowhere. */
uint64_t address_space_address_of(const struct address_space *space, const struct module *module, uint64_t offset);

/* Where process `pid` has a function that its C library exports; 0 if nowhere. */
uint64_t address_space_find_in_libc(const struct address_space *space, struct modules *modules, uint32_t pid,
                                    const char *name);

void address_space_clear(struct budget *budget, struct address_space *space);
