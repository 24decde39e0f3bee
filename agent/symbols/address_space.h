/* The executable mappings of one process. All zeros is an empty one. */
#ifndef AGENT_SYMBOLS_ADDRESS_SPACE_H
#define AGENT_SYMBOLS_ADDRESS_SPACE_H

#include "agent/symbols/modules.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start`, in the module's file */
    struct module *module;
};

/* The kernel reports no unmapping, so a mapping stays until another replaces it. */
struct address_space {
    ARRAY(struct mapping) mappings; /* sorted and disjoint */
};

/* Takes over the caller's hold on the module. */
void address_space_map(struct budget *budget, struct address_space *space, struct mapping mapping);

/* Adds what procfs lists. */
void address_space_load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid);

/* `copy` is empty. */
void address_space_copy(struct budget *budget, struct address_space *copy, const struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
void address_space_clear(struct budget *budget, struct address_space *space);

#endif
