/* The shared memory between libperfweir and the agent: one System V segment for each `perfweir run`, which all the
 * program's processes attach.
 *
 *   segment   a header, the names, and rings
 *     name    written once, by whoever needs it first, and published by storing its offset in a slot
 *     ring    64-bit words with one writer, the thread that owns it, and one reader, the agent
 *
 * A record exists once `head` has passed it, so a writer that dies leaves nothing half done. A thread takes a free ring
 * with its first record, and the agent frees it when the thread has gone. Neither side trusts what it reads here. The
 * layout is the same for 32-bit and 64-bit programs. */
#pragma once

#include <linux/futex.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emit/perfweir.h"

/* "VERSION:ID:TOKEN", in decimal. The version is that of this layout. */
#define SEGMENT_VARIABLE "PERFWEIR_RING"

enum {
    SEGMENT_VERSION = 1,
    RING_COUNT_MAX = 4096,
    RING_WORDS = 32768,
    REGION_DEPTH_MAX = 64,
    SLOT_BITS = 15,
    SLOT_COUNT = 1 << SLOT_BITS,
    NAME_SPACE = 8 << 20,
    THREAD_NAME_SIZE = 16,
};

enum name_use { USE_REGION = 1, USE_WAITING_REGION, USE_COUNTER, USE_DEVICE, USE_KERNEL, USE_SET, USE_CAUSE };

/* The name's bytes follow. Those of a counter set are an array of `set_member`. */
struct name_head {
    uint16_t use, length;
};

struct set_member {
    uint32_t channels;
    char name[60]; /* padded with NULs */
};

/* A record's first word holds its kind, a name's slot, and a tail:
 *
 *   kind            slot     tail                 further words
 *   BEGIN, WAIT     region   the monotonic clock
 *   END, STEP                the monotonic clock
 *   COUNT           counter                       amount
 *   LOST            cause                         count
 *   DISPATCH        kernel   enum dispatch_field  duration, values */
enum record_kind { RECORD_BEGIN = 1, RECORD_WAIT, RECORD_END, RECORD_STEP, RECORD_COUNT, RECORD_LOST, RECORD_DISPATCH };
enum { KIND_BITS = 3, TAIL_SHIFT = KIND_BITS + SLOT_BITS, WIDTH_BITS = 13 };
enum dispatch_field {
    DISPATCH_DEVICE = 0,
    DISPATCH_SET = SLOT_BITS,
    DISPATCH_WIDTH = 2 * SLOT_BITS,
    DISPATCH_HAS_VALUES = DISPATCH_WIDTH + WIDTH_BITS, /* also if the width is 0, because their set was refused */
    DISPATCH_COUNTERS_ONLY,
};

static inline uint32_t slot_of(uint64_t bits)
{
    return bits & (SLOT_COUNT - 1);
}

/* Set if the owner is in another pid namespace, where the agent cannot see it exit. */
#define OWNER_IS_FOREIGN (UINT64_C(1) << 63)

struct ring {
    alignas(64) _Atomic uint64_t owner; /* pid << 32 | tid; 0 if free */
    _Atomic uint64_t dropped;           /* for want of room, by all its owners */
    _Atomic uint32_t head;              /* in words; it wraps */
    char thread_name[THREAD_NAME_SIZE];
    _Atomic uint32_t held_cause,
        is_holding; /* if the owner ends while it is holding, records are lost for this cause */
    alignas(64) _Atomic uint32_t tail;
};

enum drop_cause { DROP_NO_RING, DROP_TOO_DEEP, DROP_INTERRUPTED, DROP_CAUSE_COUNT };

struct segment {
    uint64_t token; /* tells the segment from one with the same id on another node */
    uint64_t pid_namespace;
    _Atomic uint64_t dropped[DROP_CAUSE_COUNT];
    _Atomic uint32_t has_writers, has_waiting_regions;
    _Atomic uint32_t names_size;
    _Atomic uint32_t rings_reached; /* high-water mark of rings ever owned */
    _Atomic uint32_t rings_freed;
    _Atomic int32_t bell; /* 1 more than the id of the shared memory on which the agent waits for a first writer */

    struct ring rings[RING_COUNT_MAX];
    /* Pads to a multiple of every page size. _Alignas would promise more than shmat does. */
    char padding[65536 - (64 + RING_COUNT_MAX * sizeof(struct ring)) % 65536];
    _Atomic uint32_t slots[SLOT_COUNT]; /* a name's offset + 1, or 0; slot 0 is never used */
    char names[NAME_SPACE + 2 * 65536]; /* so that a name at any offset ends inside */
    uint64_t words[][RING_WORDS];
};

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "64-bit atomics must work between processes");
_Static_assert(sizeof(struct segment) == 141 * 65536, "the layout must not depend on the machine");

/* The slot's name, or NULL. */
static inline const char *segment_name(struct segment *segment, uint32_t slot)
{
    uint32_t entry = atomic_load_explicit(&segment->slots[slot], memory_order_acquire);
    return entry ? segment->names + (entry - 1) % NAME_SPACE : NULL;
}

static inline uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

/* It only reads, since the id may be another's by now. */
static inline void bell_ring(int id)
{
    void *futex = shmat(id, NULL, SHM_RDONLY);
    syscall(SYS_futex, futex, FUTEX_WAKE, 1);
    shmdt(futex);
}

struct segment_address {
    int id;
    uint64_t token;
};

/* Attaches the segment; NULL unless it is private to this user and has the token. */
static inline struct segment *segment_attach(struct segment_address address, uint32_t *ring_count)
{
    struct shmid_ds status;
    if (shmctl(address.id, IPC_STAT, &status) < 0 || status.shm_perm.uid != geteuid() ||
        (status.shm_perm.mode & (S_IRWXG | S_IRWXO)) || status.shm_segsz < sizeof(struct segment))
        return NULL;
    struct segment *segment = shmat(address.id, NULL, 0);
    if ((intptr_t)segment == -1)
        return NULL;
    size_t count = (status.shm_segsz - sizeof *segment) / sizeof segment->words[0];
    if (segment->token != address.token || count > RING_COUNT_MAX) {
        shmdt(segment);
        return NULL;
    }
    *ring_count = (uint32_t)count;
    return segment;
}
