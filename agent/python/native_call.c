#include "agent/python/native_call.h"

enum { SAVED_REGISTERS_SIZE = 56, ENTRY_SIZE_MAX = 4096 };
enum { FURTHER_WALKS = 3, CHECKS_PER_WALK = 6 }; /* so many checks take about as long as a walk */

/* Of the frames above the first evaluation loop, all but the interpreter's own. The leaf goes by its function. */
static uint64_t hash_native_calls(const struct unwound_stack *stack, size_t first_loop)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < first_loop; i++) {
        struct code_location frame = stack->frames[i];
        struct code_range function;
        if (frame.module == stack->frames[first_loop].module)
            continue;
        if (i == 0 && module_function(frame.module, frame.offset, &function))
            frame.offset = function.from;
        uint64_t fields[] = {(uintptr_t)frame.module, frame.offset};
        hash = text_hash((struct text){(const char *)fields, sizeof fields}, hash);
    }
    return hash;
}

/* The frames from the loop to the first that is not the interpreter's. They hold what was called and with which
 * arguments, and they rest while it runs. Of a function that is itself running, only the registers that it saved do. */
static struct hashed_slots hash_native_entry(const struct unwinder *unwinder, const struct event *event,
                                             const struct unwound_stack *stack, size_t first_loop)
{
    size_t entry = first_loop - 1;
    while (entry > 0 && stack->frames[entry].module == stack->frames[first_loop].module)
        entry--;
    struct address_range range = {unwinder_frame_bottom(unwinder, entry), unwinder_frame_bottom(unwinder, first_loop)};
    if (entry == 0)
        range.from = MAX(range.from, unwinder_frame_bottom(unwinder, 1) - SAVED_REGISTERS_SIZE);
    range.from = MAX(range.from, range.to - ENTRY_SIZE_MAX);
    return unwinder_hash_slots(unwinder, &event->stack, range);
}

void native_call_capture(struct python_sample *sample, const struct unwinder *unwinder, const struct event *event,
                         const struct unwound_stack *stack, size_t first_loop)
{
    sample->native = hash_native_calls(stack, first_loop);
    if (sample->native)
        sample->entry = hash_native_entry(unwinder, event, stack, first_loop);
}

bool native_call_is_current(const struct python_sample *sample)
{
    char slots[ENTRY_SIZE_MAX];
    const struct hashed_slots *entry = &sample->entry;
    return entry->size && memory_read(&sample->process->codes.memory, entry->address, slots, entry->size) &&
           text_hash((struct text){slots, entry->size}, 0) == entry->hash;
}

static bool has_other_callers(const struct python_walk *one, const struct python_walk *other)
{
    for (size_t i = 1; one->frames->code == other->frames->code && i < MIN(one->depth, other->depth); i++)
        if (one->frames[i].code != other->frames[i].code)
            return true;
    return false;
}

static bool is_soon_in_same_call(const struct python_sample *sample)
{
    for (size_t i = 0; i < CHECKS_PER_WALK; i++)
        if (native_call_is_current(sample))
            return true;
    return false;
}

/* A loop of a few microseconds can leave the call and be back by the walk's end. Further walks then find other callers,
 * and yet the call is there again. */
enum walk_timing native_call_time_walk(const struct python_sample *sample, const struct python_walk *walk,
                                       enum walk_timing otherwise)
{
    if (!native_call_is_current(sample))
        return otherwise;
    for (size_t i = 0; i < FURTHER_WALKS; i++) {
        struct python_walk further;
        if (!walk_thread(&sample->process->codes, sample->thread->state, &further) || !is_soon_in_same_call(sample))
            return WALK_IN_SAME_CALL;
        if (has_other_callers(walk, &further))
            return WALK_CONTRADICTED;
    }
    return WALK_REPEATED;
}
