/* The counters of one GPU file: what they are called, and where their values go in a record. */
#pragma once

#include "agent/readers/reader.h"
#include "agent/readers/text/number.h"

enum { COUNTER_NAME_LENGTH_MAX = 255 };

/* A counter and one of its channels, or a scalar counter. Slots sort by counter and then by channel. */
enum { SLOT_SCALAR = CHANNEL_COUNT_MAX, SLOTS_PER_COUNTER = 2 * CHANNEL_COUNT_MAX };

static inline uint32_t slot_channel(uint32_t slot)
{
    return slot % SLOTS_PER_COUNTER;
}

struct counter_names {
    struct input *input;
    struct map slots;            /* by the hash of a name as it was written */
    KEYED(struct counter) known; /* by the hash of the proper name */
};

static inline struct counter_names counter_names_make(struct input *input)
{
    return (struct counter_names){.input = input, .slots.budget = input->budget, .known.indices.budget = input->budget};
}

void counter_names_free(struct counter_names *names);

/* Sets `slot` from a name: "tcc_ea0_rdreq[17]" is channel 17 of TCC_EA_RDREQ. Fails past a limit. */
int counter_names_find(struct counter_names *names, struct text written, uint32_t *slot, struct error *error);

/* Whether the hardware or the profilers have a counter of this name. */
bool counter_is_known(struct text name);

/* Whether the counter is a raw event count, such as SQ_WAVES, and so an integer. */
bool counter_is_whole(struct text name);

/* Corrects the spelling of a name in place, and returns whether the counter is a mean. */
bool counter_respell(char *name);

/* Where the values of a list of slots, in any order and with repeats, go in a record. A layout leaves out the counters
 * that another file of the group gives, and claims the rest. */
struct counter_layout {
    struct counter_set *set; /* NULL if no counter is left */
    size_t width;            /* of `values`, with room at the end for what is left out */
    uint64_t *values;
    uint32_t *offsets; /* in `values`, of each slot of the list */
};

struct counter_layout counter_layout_make(struct counter_names *names, const uint32_t *slots, size_t count);
void counter_layout_free(struct budget *budget, struct counter_layout *layout);

static inline void counter_layout_clear(const struct counter_layout *layout)
{
    memset(layout->values, 0, layout->width * sizeof *layout->values);
}

/* Adds to the value of the list's slot number `index`, which is `slot`. */
static inline void counter_layout_add(const struct counter_layout *layout, size_t index, uint32_t slot,
                                      struct number value)
{
    uint64_t *sum = layout->values + layout->offsets[index];
    bool is_scalar = slot_channel(slot) == SLOT_SCALAR;
    if (__builtin_add_overflow(sum[0], is_scalar ? value.whole : number_round(value), sum))
        sum[0] = UINT64_MAX;
    if (is_scalar)
        sum[1] += value.billionths;
}
