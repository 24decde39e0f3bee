/* What the kernel copies into a sample: a thread's registers, and its stack from the stack pointer on.
 *
 * Both are a program's data. They are read where they lie in the ring, which no core file holds, and of what is
 * derived from them only code locations leave the agent. */
#pragma once

#include <stdint.h>
#include <string.h>

struct stack_copy {
    const char *ring;
    size_t ring_size;              /* a power of two, at which positions wrap */
    size_t registers_at, stack_at; /* positions in the ring; multiples of 8 */
    size_t stack_size;
    size_t room; /* the most that the kernel would have copied */
};

static inline uint64_t stack_copy_word(const struct stack_copy *copy, size_t position)
{
    uint64_t word;
    memcpy(&word, copy->ring + (position & (copy->ring_size - 1)), sizeof word);
    return word;
}
