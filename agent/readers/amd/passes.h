/* A profiler with more counters than it can count at once runs a dispatch several times, and some counters are in
 * several of those passes. This finds the repeats, so that each counter of a dispatch counts once. */
#pragma once

#include "agent/readers/amd/id_ranges.h"
#include "base/keyed.h"

struct passes {
    KEYED(struct slot_history) slots;
    KEYED(struct id_ranges) groups; /* by the hash of a pass's slots: the dispatches that have had such a pass */

    /* The current pass. */
    uint64_t number; /* 0 until one begins */
    uint64_t process, id;
    uint64_t earlier_groups; /* a bit for each that its dispatch has had */
    ARRAY(uint32_t) noted;   /* indices into `slots` */
    size_t earlier_count;    /* how many the pass before had */
    uint32_t last_slot;
    bool last_is_repeat;
};

static inline struct passes passes_make(struct budget *budget)
{
    return (struct passes){.slots.indices.budget = budget, .groups.indices.budget = budget};
}

/* It stays usable, as for a new file. */
void passes_free(struct passes *passes);

/* Begins a pass over a dispatch, which `is_return` if it has had one before. */
void passes_begin(struct passes *passes, uint64_t process, uint64_t id, bool is_return);

/* Notes a value of the current pass, and returns whether the dispatch already has that counter. Values of one slot that
 * follow one another are those of a block's instances, and are no repeats unless the counter `is_total`. */
bool passes_note(struct passes *passes, uint32_t slot, bool is_total);
