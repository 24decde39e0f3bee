#include "agent/shm/segment_view.h"

#include <sys/mman.h>

#include "base/budget.h"

#define TOUCHED_SIZE_MAX MIB
#define NEIGHBOURS_SIZE (128 * KIB) /* the kernel maps the pages around one that faults, at both ends of a part */

bool segment_view_open(struct segment_view *view, struct segment_views *all, struct segment_address address)
{
    *view = (struct segment_view){.all = all, .serial = ++all->serial};
    view->segment = segment_attach(address, &view->ring_count);
    return view->segment != NULL;
}

static void unmap_touched(struct segment_views *all)
{
    for (struct segment_view *view = all->touched; view; view = view->next_touched) {
        char *start = (char *)view->segment->slots, *end = (char *)&view->segment->words[view->ring_count];
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
        view->is_touched = false;
    }
    *all = (struct segment_views){.serial = all->serial};
}

void segment_view_close(struct segment_view *view)
{
    unmap_touched(view->all);
    shmdt(view->segment);
}

void segment_view_touch(struct segment_view *view, const void *part, size_t size)
{
    struct segment_views *all = view->all;
    if (!view->is_touched) {
        view->is_touched = true;
        view->next_touched = all->touched;
        all->touched = view;
    }
    all->touched_size += size + (part == all->last_part ? 0 : NEIGHBOURS_SIZE);
    all->last_part = part;
    if (all->touched_size > TOUCHED_SIZE_MAX)
        unmap_touched(all);
}
