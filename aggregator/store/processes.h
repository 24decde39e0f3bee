/* A node's processes. Times count from the job's origin. */
#pragma once

#include "aggregator/store/gauges.h"
#include "aggregator/store/intern_pool.h"
#include "proto/processes.h"

struct process_entry {
    const char *name; /* interned */
    uint32_t pid, rank;
    bool has_rank, is_main;
    int64_t began_ns;
    struct process_end end;
};

typedef KEYED(struct process_entry) process_table;

/* Adds a process, or replaces what was said of it. One that takes an ended process's pid starts its gauges anew. */
void processes_put(process_table *processes, struct intern_pool *pool, gauge_table *gauges,
                   const struct process_facts *facts, int64_t began_ns);

/* Keeps at most so many ended processes, and so many in all: those that failed first, and then the largest. Returns how
 * many it dropped, with their gauges. */
size_t processes_trim(process_table *processes, struct intern_pool *pool, gauge_table *gauges, size_t ended_max,
                      size_t count_max);

struct process_facts process_facts_of(const struct process_entry *process);
void process_table_free(process_table *processes, struct intern_pool *pool);

/* Approximate bytes. */
size_t processes_size(const process_table *processes);
