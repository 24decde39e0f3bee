/* libperfweir: tells perfweir what a program is doing. libperfweir(3) is its manual.
 *
 * Every function may be called from any thread, from a signal handler and after fork. None blocks, allocates or
 * changes errno, and outside `perfweir run` they all return at once. */
#ifndef PERFWEIR_H
#define PERFWEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

bool perfweir_is_monitored(void);

/* Stands for a name, in every thread and in children made by fork. Equal names of one kind get equal ids. It is 0 when
 * the program is not monitored or has too many names, which needs no check: every function takes it. */
typedef uint32_t perfweir_id;

perfweir_id perfweir_region(const char *name);

/* CPU time inside such a region counts as waiting, not as useful work. */
perfweir_id perfweir_waiting_region(const char *name);

/* Regions nest. An end belongs to the calling thread's latest begin. */
void perfweir_begin(perfweir_id region);
void perfweir_end(void);

perfweir_id perfweir_counter(const char *name);
void perfweir_count(perfweir_id counter, uint64_t amount);

/* The progress mark: one thread of each rank calls it at the start of every step. */
void perfweir_step(void);

/* A device's name should be the same in every process of a node, as its PCI address is. */
perfweir_id perfweir_device(const char *name);

/* The name may be mangled. */
perfweir_id perfweir_kernel(const char *name);

enum { PERFWEIR_SET_COUNTERS_MAX = 64, PERFWEIR_SET_VALUES_MAX = 4096, PERFWEIR_CHANNELS_MAX = 1024 };

struct perfweir_gpu_counter {
    const char *name;  /* of 1 to 59 bytes */
    uint32_t channels; /* 0 for a scalar */
};

/* Counters that are measured together. Their values come in this order: one for a scalar, else one for each channel. */
perfweir_id perfweir_counter_set(const struct perfweir_gpu_counter *counters, size_t count);

/* One run of a kernel. With NULL for `values` it has no counters, and `set` is ignored. */
void perfweir_dispatch(perfweir_id device, perfweir_id kernel, uint64_t duration_ns, perfweir_id set,
                       const uint64_t *values);

/* The counters of a dispatch that perfweir_dispatch reports, before or after, without them. */
void perfweir_dispatch_counters(perfweir_id device, perfweir_id kernel, perfweir_id set, const uint64_t *values);

/* Shows in the ledger that the caller lost so many records, and why. */
void perfweir_lost(const char *cause, uint64_t count);

#ifdef __cplusplus
}
#endif

#endif
