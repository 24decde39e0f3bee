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

#endif
