/* A bar on standard error, for a file that takes more than a second. */
#ifndef AGENT_FEED_PROGRESS_H
#define AGENT_FEED_PROGRESS_H

#include "agent/feed/feed.h"

/* Start it as all zeros. */
struct progress {
    uint64_t file; /* which one is being read */
    int64_t due_ns;
    bool is_drawn;
};

void progress_show(struct progress *progress, const struct feed *feed);
void progress_clear(struct progress *progress);

#endif
