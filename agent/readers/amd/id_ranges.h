/* The dispatches that a file has named so far. A process numbers them nearly in order, so few ranges hold them all. */
#ifndef AGENT_READERS_AMD_ID_RANGES_H
#define AGENT_READERS_AMD_ID_RANGES_H

#include <stdint.h>

#include "base/array.h"

enum { ID_RANGES_MAX = 32768 };

struct id_range {
    uint64_t process, first, last;
};

/* `{.budget = budget}` is an empty set. */
struct id_ranges {
    struct budget *budget;
    ARRAY(struct id_range) ranges; /* in order */
};

/* 1 if the id is new, else 0. When there are too many ranges, the gaps far behind a process's highest id are closed:
 * ids that it skipped so long ago are not expected any more. If that makes too little room: -E2BIG. */
int id_ranges_add(struct id_ranges *set, uint64_t process, uint64_t id);

void id_ranges_free(struct id_ranges *set);

#endif
