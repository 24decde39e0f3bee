#include "agent/shm/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/random.h"

#define TOUCHED_SIZE_MAX MIB
#define NEIGHBOURS_SIZE (128 * KIB) /* the kernel maps the pages around one that faults, at both ends of a part */

/* Only the rings that are written take memory, but all of them take address space. */
static size_t choose_ring_count(void)
{
    enum { RINGS_PER_CPU = 8, RING_COUNT_MIN = 128 };
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    return MIN(MAX((size_t)cpus * RINGS_PER_CPU, RING_COUNT_MIN), RING_COUNT_MAX);
}

int segment_offer(struct segment_address *address, struct error *error)
{
    *address = (struct segment_address){.id = -1};
    unsetenv(SEGMENT_VARIABLE);
    struct segment *segment;
    int id = shmget(IPC_PRIVATE, sizeof *segment + choose_ring_count() * sizeof segment->words[0],
                    SHM_NORESERVE | S_IRUSR | S_IWUSR);
    if (id < 0)
        return error_set(error, errno, "cannot make shared memory: %m");
    segment = shmat(id, NULL, 0);
    int cause = errno;
    /* Linux still lets others attach it, and however they all end, nothing is left behind. */
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)segment == -1)
        return error_set(error, cause, "cannot attach shared memory: %s", strerror(cause));

    *address = (struct segment_address){id, random_number()};
    segment->token = address->token;
    segment->pid_namespace = own_pid_namespace();
    char value[64];
    snprintf(value, sizeof value, "%d:%d:%" PRIu64, SEGMENT_VERSION, id, address->token);
    setenv(SEGMENT_VARIABLE, value, true);
    return 0;
}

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
