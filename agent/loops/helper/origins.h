/* Where a function's instructions came from, by its DWARF debug information. */
#ifndef AGENT_LOOPS_HELPER_ORIGINS_H
#define AGENT_LOOPS_HELPER_ORIGINS_H

#include <elfutils/libdw.h>

#include "agent/loops/helper/binary.h"

/* Texts last as long as the Dwarf. */
struct position {
    const char *file; /* without its directory; NULL if the position is unknown */
    unsigned line;
};

/* The function itself, which is scope 0, or one that was inlined. Each comes after the one that it was inlined into. */
struct scope {
    uint32_t parent;
    const char *symbol;
    struct position call; /* in the parent; of scope 0, its declaration */
};

struct origin {
    uint32_t scope;
    struct position position;
};

struct origins {
    ARRAY(struct scope) scopes;
    struct origin *of; /* each instruction */
};

/* False, with nothing to free, if the function is not described. */
bool origins_read(Dwarf *dwarf, const struct code *code, struct origins *origins);
void origins_free(struct origins *origins);

/* The line of `scope` that an instruction carries out, perhaps by way of a call. Unknown if it lies outside. */
struct position origins_within(const struct origins *origins, uint32_t instruction, uint32_t scope);

#endif
