/* Finds the files under the user's paths, each once however often it looks and by whatever names it meets them. */
#ifndef AGENT_FEED_LISTING_H
#define AGENT_FEED_LISTING_H

#include "agent/feed/feed.h"

typedef ARRAY(struct feed *) feed_list;

struct listing {
    struct feeding *feeding;
    struct map seen; /* the hashes of paths, as they were met and absolute */
    uint64_t file_count, pipe_count;
    bool is_full;
};

static inline struct listing listing_make(struct feeding *feeding)
{
    return (struct listing){.feeding = feeding, .seen.budget = feeding->budget};
}

void listing_free(struct listing *listing);

/* Appends a feed for each new file under the path with this index, and returns whether the path is a directory. */
bool listing_scan(struct listing *listing, size_t root, feed_list *found);

#endif
