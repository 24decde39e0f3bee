/* Who reads each followed file and how far it has been read, by inode, so that one that is renamed carries on under its
 * new name. An inode may since have become another file's; the bookmark's hash then shows that. */
#ifndef AGENT_FEED_TRAIL_H
#define AGENT_FEED_TRAIL_H

#include "agent/feed/bookmark.h"
#include "base/map.h"

struct trail_mark {
    struct feed *holder; /* has a reading of the file, which no other feed may have meanwhile */
    struct bookmark bookmark;
    uint64_t author;          /* the order of the feed that left the bookmark */
    struct bookmark heritage; /* where that feed took over, to which a rewind may send it back */
};

/* `{.places.budget = budget}` is an empty one. */
struct trail {
    struct map places;
    ARRAY(struct trail_mark) marks;
};

/* All zeros for a file that is new. It lasts until another is asked for. */
static inline struct trail_mark *trail_mark_of(struct trail *trail, uint64_t inode)
{
    if (map_get(&trail->places, inode) == MAP_ABSENT) {
        map_put(&trail->places, inode, (uint32_t)trail->marks.count);
        *array_push(trail->places.budget, &trail->marks) = (struct trail_mark){0};
    }
    return &trail->marks.items[map_get(&trail->places, inode)];
}

static inline void trail_free(struct trail *trail)
{
    array_free(trail->places.budget, &trail->marks);
    map_free(&trail->places);
}

#endif
