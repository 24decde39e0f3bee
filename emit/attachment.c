#include "emit/attachment.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

_Atomic bool perfweir_is_alone;
static struct segment *_Atomic attached;
static _Atomic uint32_t ring_count;

static uint64_t take_number(const char **text)
{
    char *end;
    uint64_t number = strtoull(*text, &end, 10);
    *text = end + (*end == ':');
    return number;
}

static struct segment *find_segment(void)
{
    const char *text = secure_getenv(SEGMENT_VARIABLE);
    if (!text || take_number(&text) != SEGMENT_VERSION)
        return NULL;
    struct segment_address address = {.id = (int)take_number(&text)};
    address.token = take_number(&text);
    uint32_t count;
    struct segment *segment = segment_attach(address, &count), *first = NULL;
    if (!segment)
        return NULL;
    ring_count = count;
    if (!atomic_compare_exchange_strong(&attached, &first, segment)) {
        shmdt(segment);
        return first;
    }
    madvise(segment, sizeof *segment + count * sizeof segment->words[0], MADV_DONTDUMP);
    if (!atomic_exchange(&segment->has_writers, true) && segment->bell)
        bell_ring(segment->bell - 1);
    return segment;
}

struct segment *perfweir_attach(void)
{
    struct segment *segment = attached;
    if (segment)
        return segment;
    int saved = errno;
    segment = find_segment();
    errno = saved;
    if (!segment)
        perfweir_is_alone = true;
    return segment;
}

bool perfweir_is_monitored(void)
{
    return own_segment() != NULL;
}

static uint64_t own_identity(const struct segment *segment)
{
    uint64_t identity = (uint64_t)getpid() << 32 | (uint64_t)syscall(SYS_gettid);
    return own_pid_namespace() == segment->pid_namespace ? identity : identity | OWNER_IS_FOREIGN;
}

uint32_t perfweir_claim_ring(struct segment *segment)
{
    int saved = errno;
    uint64_t identity = own_identity(segment);
    errno = saved;
    for (uint32_t number = 0; number < ring_count; number++) {
        struct ring *ring = &segment->rings[number];
        if (ring->owner || !atomic_compare_exchange_strong(&ring->owner, &(uint64_t){0}, identity))
            continue;
        prctl(PR_GET_NAME, ring->thread_name);
        uint32_t reached = segment->rings_reached;
        while (reached <= number && !atomic_compare_exchange_weak(&segment->rings_reached, &reached, number + 1))
            continue;
        return number;
    }
    return RING_COUNT_MAX;
}
