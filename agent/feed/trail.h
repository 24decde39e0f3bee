/* How far each followed file has been read, by inode, so that one that is renamed carries on under its new name. An
 * inode may since have become another file's; the bookmark's hash then shows that. */
#ifndef AGENT_FEED_TRAIL_H
#define AGENT_FEED_TRAIL_H

#include "agent/feed/bookmark.h"
#include "base/map.h"

/* `{.places.budget = budget}` is an empty one. */
struct trail {
    struct map places;
    ARRAY(struct bookmark) bookmarks;
};

static inline void trail_mark(struct trail *trail, uint64_t inode, struct bookmark bookmark)
{
    if (map_get(&trail->places, inode) == MAP_ABSENT) {
        map_put(&trail->places, inode, (uint32_t)trail->bookmarks.count);
        (void)array_push(trail->places.budget, &trail->bookmarks);
    }
    trail->bookmarks.items[map_get(&trail->places, inode)] = bookmark;
}

/* The beginning, if there is no mark. */
static inline struct bookmark trail_find(const struct trail *trail, uint64_t inode)
{
    uint32_t place = map_get(&trail->places, inode);
    return place == MAP_ABSENT ? (struct bookmark){0} : trail->bookmarks.items[place];
}

static inline void trail_free(struct trail *trail)
{
    array_free(trail->places.budget, &trail->bookmarks);
    map_free(&trail->places);
}

#endif
