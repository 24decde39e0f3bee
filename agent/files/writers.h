/* Which files this host's processes have open for writing, as far as /proc shows. A file lease would tell at less cost,
 * but could hold up the profiler's `open`. */
#ifndef AGENT_FILES_WRITERS_H
#define AGENT_FILES_WRITERS_H

#include "agent/files/byte_stream.h"

/* `{.inodes.budget = budget}` is a new one, and map_free frees it. */
struct writers {
    struct map inodes;
    int64_t expiry_ns;
};

/* The answer may be a second old, so that one search serves many files. */
bool writers_have(struct writers *writers, const struct stat *file);

#endif
