/* A bar on standard error, for a file that takes more than a second. */
#ifndef AGENT_FILES_PROGRESS_H
#define AGENT_FILES_PROGRESS_H

#include "agent/files/transfer.h"

/* Start it as all zeros. */
struct progress {
    uint64_t file; /* which one is being read */
    int64_t due_ns;
    bool is_drawn;
};

/* Of a file that is being parsed. */
void progress_show(struct progress *progress, const struct file *file);
void progress_clear(struct progress *progress);

#endif
