/* An image's entries as a loader takes them, with no file between. */
#pragma once

#include "aggregator/model/model.h"

struct replay {
    const struct image *image;
    size_t next;
};

/* An entry_source, whose context is a `struct replay`. */
static inline int replay_next(void *context, struct text *entry, struct error *error)
{
    (void)error;
    struct replay *replay = context;
    if (replay->next == image_entry_count(replay->image))
        return 0;
    *entry = image_entry(replay->image, replay->next++);
    return 1;
}
