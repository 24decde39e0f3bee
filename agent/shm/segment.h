/* libperfweir's shared-memory segments: creating and attaching them. */
#pragma once

#include "base/error.h"
#include "emit/ring.h"

/* Creates a segment, and names it in the environment. It lasts as long as any process has it attached, as this process
 * does until it ends or execs. On failure the id is -1, and the environment names none. */
int segment_offer(struct segment_address *address, struct error *error);

/* Every page that the agent reads counts towards its resident size, and all rings together are far larger than its
 * --memory. So readers say what they touch, and past a limit the pages are unmapped again; their contents stay. */
struct segment_views {
    struct segment_view *touched; /* a list */
    const void *last_part;
    size_t touched_size;
    uint32_t serial;
};

struct segment_view {
    struct segment_views *all;
    struct segment *segment;
    uint32_t ring_count;
    uint32_t serial; /* unique among all views */
    bool is_touched;
    struct segment_view *next_touched;
};

bool segment_view_open(struct segment_view *view, struct segment_views *all, struct segment_address address);
void segment_view_close(struct segment_view *view);

/* `size` more bytes have been read of `part`, which is a ring or a name. */
void segment_view_touch(struct segment_view *view, const void *part, size_t size);
