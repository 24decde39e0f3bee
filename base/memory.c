#include "base/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"

/* One arena, so that threads reuse each other's freed memory. Fixed thresholds keep message frames on the heap, without
 * a trim after each, and put large sorted runs in mmap, where they leave no holes. */
void memory_tune_for(size_t cap)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, (int)MIN(cap / 64, 2 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)MIN(cap / 16, 16 * MIB));
}

/* The whole pages of that size. */
static void advise(void *memory, size_t size, size_t page_size, int advice)
{
    size_t skipped = -(uintptr_t)memory % page_size;
    if (size >= skipped + 4 * page_size)
        madvise((char *)memory + skipped, (size - skipped) / page_size * page_size, advice);
}

void memory_will_be_filled(void *memory, size_t size)
{
    enum { POPULATE_WRITE = 23 }; /* since Linux 5.14, and named only by newer C libraries */
    advise(memory, size, 2 * MIB, MADV_HUGEPAGE);
    advise(memory, size, 64 * KIB, POPULATE_WRITE);
}

void memory_prefer_huge_pages(size_t cap)
{
    const size_t size = 64 * MIB, start_size = 2 * MIB;
    if (cap / 16 < size || !mallopt(M_TOP_PAD, (int)size))
        return;
    char *old_end = sbrk(0);
    void *volatile block = malloc(MIB); /* which makes the heap grow */
    free(block);
    ptrdiff_t grown = (char *)sbrk(0) - old_end;
    if (grown > (ptrdiff_t)start_size)
        advise(old_end + start_size, (size_t)grown - start_size, 2 * MIB, MADV_HUGEPAGE);
}

int memory_open_gauge(void)
{
    return open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

size_t memory_resident_size(int gauge)
{
#ifdef __SANITIZE_ADDRESS__
    (void)gauge;
    return 0; /* the size would be mostly the sanitizer's */
#else
    char numbers[128] = "";
    const char *second = pread(gauge, numbers, sizeof numbers - 1, 0) > 0 ? strchr(numbers, ' ') : NULL;
    return second ? strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
#endif
}
