/* Marks a function whose loops gain from wide vectors. It is compiled twice and chosen when the program starts, so one
 * build runs on any x86-64; on AArch64 the baseline already has them. */
#pragma once

#include <limits.h> /* defines __GLIBC__ */
#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

/* Byte i of the result is bytes[places[i]]; each index is below 16. */
static inline sixteen_bytes bytes_shuffle(sixteen_bytes bytes, sixteen_bytes places)
{
#ifdef __clang__
    for (int i = 0; i < 16; i++)
        places[i] = bytes[places[i]];
    return places;
#else
    return __builtin_shuffle(bytes, places);
#endif
}

/* Four partial sums, since the compiler may not reorder additions. May alias any array of doubles. */
typedef double four_doubles __attribute__((vector_size(4 * sizeof(double)), aligned(sizeof(double)), may_alias));

static inline double four_doubles_sum(const four_doubles *four)
{
    return ((*four)[0] + (*four)[2]) + ((*four)[1] + (*four)[3]);
}
