#include "agent/readers/amd/passes.h"

#include "base/text.h"

#define NO_SLOT UINT32_MAX

/* Beyond these, repeats are no longer found. A full profile of rocprof-compute has some 25 groups and 3,000 slots. */
enum { GROUPS_MAX = 64, SLOTS_MAX = 32768, GROUP_RANGES_MAX = 4096 };

struct slot_history {
    uint32_t slot;
    uint64_t groups; /* a bit for each that has the slot */
    uint64_t latest_pass;
};

void passes_free(struct passes *passes)
{
    struct budget *budget = passes->slots.indices.budget;
    array_each (group, &passes->groups)
        id_ranges_free(group);
    keyed_free(&passes->groups);
    keyed_free(&passes->slots);
    array_free(budget, &passes->noted);
    *passes = passes_make(budget);
}

static void end_pass(struct passes *passes)
{
    const struct text noted = {(const char *)passes->noted.items, passes->noted.count * sizeof *passes->noted.items};
    uint64_t key = text_hash(noted, 0);
    struct id_ranges *group = keyed_find(&passes->groups, key);
    if (!group && passes->groups.count < GROUPS_MAX) {
        array_each (index, &passes->noted)
            passes->slots.items[*index].groups |= UINT64_C(1) << passes->groups.count;
        group = keyed_add(&passes->groups, key);
        *group = (struct id_ranges){.budget = passes->groups.indices.budget, .limit = GROUP_RANGES_MAX};
    }
    if (group && id_ranges_add(group, passes->process, passes->id, false) < 0)
        id_ranges_free(group);
    passes->earlier_count = passes->noted.count;
    passes->noted.count = 0;
}

void passes_begin(struct passes *passes, uint64_t process, uint64_t id, bool is_return)
{
    if (passes->noted.count)
        end_pass(passes);
    passes->number++;
    passes->process = process;
    passes->id = id;
    passes->last_slot = NO_SLOT;
    passes->earlier_groups = 0;
    for (size_t i = 0; is_return && i < passes->groups.count; i++)
        passes->earlier_groups |= (uint64_t)!id_ranges_add(&passes->groups.items[i], process, id, true) << i;
}

/* NULL if there are too many. Most passes repeat the one before, whose list is still in `noted`, past its end. */
static struct slot_history *find_history(struct passes *passes, uint32_t slot)
{
    size_t at = passes->noted.count;
    if (at < passes->earlier_count && passes->slots.items[passes->noted.items[at]].slot == slot)
        return &passes->slots.items[passes->noted.items[at]];
    struct slot_history *history = keyed_find(&passes->slots, slot);
    if (!history && passes->slots.count < SLOTS_MAX)
        *(history = keyed_add(&passes->slots, slot)) = (struct slot_history){slot};
    return history;
}

bool passes_note(struct passes *passes, uint32_t slot, bool is_total)
{
    if (!passes->number)
        return false;
    if (slot == passes->last_slot)
        return passes->last_is_repeat || is_total;
    struct slot_history *history = find_history(passes, slot);
    passes->last_slot = slot;
    passes->last_is_repeat =
        history && (history->latest_pass == passes->number || (history->groups & passes->earlier_groups));
    if (history && !passes->last_is_repeat) {
        history->latest_pass = passes->number;
        *array_push(passes->slots.indices.budget, &passes->noted) = (uint32_t)(history - passes->slots.items);
    }
    return passes->last_is_repeat;
}
