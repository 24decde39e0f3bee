#include "agent/sampler/repetition.h"

#include "agent/python/python.h"
#include "agent/sampler/positions.h"

/* Code without unwinding rules can show a wrong register in a sample now and then. */
enum { DIFFERING_SAMPLES_MIN = 8 };

bool watched_hash_changes(struct watched_hash *watched, uint64_t value, int64_t time_ns)
{
    bool differs = watched->seen_ns && value != watched->value;
    if (differs && ++watched->differing_count < DIFFERING_SAMPLES_MIN)
        return false;
    *watched = (struct watched_hash){value, time_ns};
    return differs;
}

/* A Python function runs in the interpreter's innermost frames. */
static bool is_caller(struct code_location frame, struct code_location caller)
{
    return frame.module == caller.module && (frame.offset == caller.offset || python_is_frame(caller));
}

bool repetition_note_sample(struct repetition *own, const struct unwinder *unwinder, const struct unwound_stack *stack,
                            const struct event *sample)
{
    size_t index = 1;
    while (index < stack->depth && !is_caller(stack->frames[index], own->caller))
        index++;
    if (!HAVE_STACKS || !stack->is_complete || index >= stack->depth)
        return false;
    struct address_range callers = {unwinder_frame_bottom(unwinder, index),
                                    unwinder_frame_bottom(unwinder, stack->depth - 1)};
    uint64_t slots = unwinder_hash_slots(unwinder, &sample->stack, callers).hash;
    int64_t unchanged_ns = own->slots.seen_ns;
    if (watched_hash_changes(&own->slots, slots, sample->time_ns) && !own->slots_to_ns) {
        own->slots_from_ns = unchanged_ns;
        own->slots_to_ns = sample->time_ns;
    }
    return watched_hash_changes(&own->registers, unwinder_hash_registers(unwinder, index), sample->time_ns);
}

int64_t repetition_confirm(struct repetition *own, const struct tasks *tasks, const struct task *task)
{
    int64_t changed_ns = own->slots_to_ns;
    for (size_t i = 0; changed_ns && i < tasks->all.count; i++) {
        const struct task *other = tasks->all.items[i];
        if (other == task || other->process != task->process || task_is_service(other))
            continue;
        if (!other->position || other->position->progress.ran_ns > own->slots_from_ns)
            changed_ns = 0;
        else if (other->totals.time_ns < own->slots_to_ns)
            return 0; /* until its next poll */
    }
    own->slots_to_ns = 0;
    return changed_ns;
}
