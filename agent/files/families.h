/* Decides, among files that describe the same run, which gives what. Files of one precedence share a turn. Turn 0 is
 * read in full; a later one is passed over, or adds the counters that no earlier turn has claimed. */
#ifndef AGENT_FILES_FAMILIES_H
#define AGENT_FILES_FAMILIES_H

#include "agent/files/transfer.h"

struct family {
    uint32_t order;   /* of its first file */
    struct map turns; /* by precedence */
    uint32_t turn_count;
    struct map claims;
};

/* `{.places.budget = budget}` has none. */
struct families {
    struct map places;
    ARRAY(struct family *) list;
};

/* That of a file which has one. It is made if need be, and stays where it is. */
struct family *families_find(struct families *families, const struct file *file);
void families_free(struct families *families);

/* Gives turns to members, which come in order of precedence and leave in order of turn. A file that an earlier agent
 * sent keeps its turn, even if a better one has appeared since: so all must have been matched, unless they have one
 * precedence. */
void family_arrange(struct family *family, struct file **members, size_t count);

#endif
