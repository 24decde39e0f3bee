/* Marks a function whose loops gain from wide vectors. It is compiled twice and chosen when the program starts, so one
 * build runs on any x86-64; on AArch64 the baseline already has them. */
#ifndef BASE_VECTOR_H
#define BASE_VECTOR_H

#include <limits.h> /* says which C library this is */

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* For sums, since the compiler may not reorder additions itself. It can be read from any array of doubles. */
typedef double four_doubles __attribute__((vector_size(4 * sizeof(double)), aligned(sizeof(double)), may_alias));

static inline double four_doubles_sum(const four_doubles *four)
{
    return ((*four)[0] + (*four)[2]) + ((*four)[1] + (*four)[3]);
}

#endif
