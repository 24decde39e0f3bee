/* The memory of the process as a whole, which a budget does not see. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stddef.h>

/* Sets malloc up so that a process whose resident size is capped wastes little of it. */
void memory_tune_for(size_t cap);

/* Spares a large block a page fault for every 4 KiB. */
void memory_will_be_filled(void *memory, size_t size);

/* A descriptor for memory_resident_size, which the caller closes. */
int memory_open_gauge(void);

/* 0 if it is unknown. Unlike getrusage's peak, it owes nothing to the process that started this one. */
size_t memory_resident_size(int gauge);

#endif
