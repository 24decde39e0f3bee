/* The memory of the process as a whole, which a budget does not see. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sets malloc up so that a process whose resident size is capped wastes little of it. */
void memory_tune_for(size_t cap);

/* Gives the next 64 MiB of the heap huge pages, but for a start that is enough for a small task. Call it after
 * memory_tune_for. It does nothing under a cap that cannot spare so much. */
void memory_prefer_huge_pages(size_t cap);

/* Spares a large block a page fault for every 4 KiB. Without its huge pages a snapshot of 10,000 nodes takes up to 13%
 * longer, and without its early faults a file of 20,000 kernels takes about 12% longer. */
void memory_will_be_filled(void *memory, size_t size);

enum { CACHE_LINE_SIZE = 64 };

/* The bytes from one offset to another, which need not lie within a block. */
static inline void memory_prefetch(const void *base, ptrdiff_t from, ptrdiff_t to)
{
    for (; from < to; from += CACHE_LINE_SIZE)
        __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)from)); /* NOLINT(performance-no-int-to-ptr) */
}

/* A descriptor for memory_resident_size, which the caller closes. */
int memory_open_gauge(void);

/* Resident bytes, or 0 if unknown. Unlike getrusage's peak, this is not inherited from the parent. */
size_t memory_resident_size(int gauge);
