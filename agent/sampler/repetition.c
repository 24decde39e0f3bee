#include "agent/sampler/repetition.h"

#include <signal.h>

#include "agent/python/python.h"

/* Code without unwinding rules can show a wrong register in a sample now and then. */
enum { DIFFERING_SAMPLES_MIN = 8 };

/* One wake of another thread may span two samples. A signal that is no timer's comes seldom. */
enum { CHANGES_PER_WAKE = 2, CHANGES_MIN = 3 };

bool watched_hash_changes(struct watched_hash *watched, uint64_t value)
{
    bool differs = watched->is_known && value != watched->value;
    if (differs && ++watched->differing_count < DIFFERING_SAMPLES_MIN)
        return false;
    *watched = (struct watched_hash){value, true};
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
    if (own->registers.is_known && slots != own->slots)
        own->seen = (struct slot_changes){own->seen.count + 1, sample->time_ns};
    own->slots = slots;
    return watched_hash_changes(&own->registers, unwinder_hash_registers(unwinder, index));
}

/* False while one of the process's other threads has not been polled since `time_ns`. */
static bool count_wakes(const struct tasks *tasks, const struct task *task, int64_t time_ns, uint64_t *count)
{
    *count = 0;
    array_each (each, &tasks->all) {
        const struct task *other = *each;
        if (other == task || other->process != task->process || task_is_service(other))
            continue;
        if (other->totals.time_ns < time_ns)
            return false;
        *count += other->totals.voluntary_switches;
    }
    return true;
}

static bool handles_timer(uint32_t pid)
{
    uint64_t real_time = UINT64_MAX << (SIGRTMIN - 1);
    return procfs_read_caught_signals(pid) &
           (real_time | 1 << (SIGALRM - 1) | 1 << (SIGVTALRM - 1) | 1 << (SIGPROF - 1));
}

int64_t repetition_confirm(struct repetition *own, const struct tasks *tasks, const struct task *task)
{
    if (!own->confirming.count && own->seen.count >= CHANGES_MIN) {
        own->confirming = own->seen;
        own->seen.count = 0;
    }
    struct slot_changes changes = own->confirming;
    uint64_t wake_count, known_count = own->wake_count;
    if (!changes.count || !count_wakes(tasks, task, changes.last_ns, &wake_count))
        return 0;
    own->confirming.count = 0;
    own->wake_count = wake_count;
    bool is_loop =
        wake_count >= known_count && changes.count >= CHANGES_MIN + CHANGES_PER_WAKE * (wake_count - known_count);
    return is_loop && !handles_timer(task->process->pid) ? changes.last_ns : 0;
}
