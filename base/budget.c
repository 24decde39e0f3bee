#include "base/budget.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

/* glibc's thread cache serves malloc up to this size, but not calloc or realloc. Growing small blocks with realloc
 * makes the ingest of 10,000 nodes about 8% slower. */
enum { SMALL_SIZE = 1024 };

/* A block's real size, with malloc's header. */
static size_t footprint(void *memory)
{
    return memory ? malloc_usable_size(memory) + sizeof(size_t) : 0;
}

static void *charge(struct budget *budget, void *memory, size_t size, size_t refund)
{
    if (!memory) {
        fprintf(stderr, LOG_PREFIX "the system refused %zu bytes of memory; raise `ulimit -v`\n", size);
        abort();
    }
    budget_charge(budget, budget ? footprint(memory) : 0, refund);
    return memory;
}

void *budget_alloc(struct budget *budget, size_t size)
{
    if (size <= SMALL_SIZE)
        return memset(charge(budget, malloc(size ? size : 1), size, 0), 0, size);
    return charge(budget, calloc(1, size), size, 0);
}

void *budget_resize(struct budget *budget, void *memory, size_t size)
{
    size_t refund = footprint(memory);
    if (!memory || size > SMALL_SIZE || size < refund)
        return charge(budget, realloc(memory, size ? size : 1), size, refund);
    void *larger = memcpy(charge(budget, malloc(size), size, refund), memory, refund - sizeof(size_t));
    free(memory);
    return larger;
}

void budget_free(struct budget *budget, void *memory)
{
    budget_charge(budget, 0, footprint(memory));
    free(memory);
}
