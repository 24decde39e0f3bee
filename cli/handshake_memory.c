/* Stands in for libsodium's guarded allocator, from which ZeroMQ takes the buffers of each handshake. That maps, guards
 * and locks pages for every one, which is over a third of a handshake's cost, while the keys themselves lie in ordinary
 * memory throughout. These are still wiped. They are weak, so that a static libsodium keeps its own. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void *sodium_malloc(size_t size);
void *sodium_allocarray(size_t count, size_t size);
void sodium_free(void *memory);

__attribute__((weak)) void *sodium_malloc(size_t size)
{
    return malloc(size);
}

__attribute__((weak)) void *sodium_allocarray(size_t count, size_t size)
{
    return calloc(count, size);
}

__attribute__((weak)) void sodium_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}
