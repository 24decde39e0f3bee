/* Tells a thread that repeats one blocking call from one that stays in it. Where the kernel or the network moves the
 * data, both are always sampled inside the call. But the callers of a call that lasts are frozen, and a loop counts. */
#pragma once

#include "agent/sampler/tasks.h"
#include "agent/stacks/unwinder.h"

/* A hash counts as changed once several samples in a row have had another. */
struct watched_hash {
    uint64_t value;
    int64_t seen_ns; /* of the last sample that had it */
    unsigned differing_count;
};

struct repetition {
    struct code_location caller; /* of the call; its module is not held */
    struct watched_hash registers, slots;
    int64_t slots_from_ns, slots_to_ns; /* a time in which they changed, by whichever thread; 0 if none */
};

/* Takes a sample's hash. True if it has now changed. */
bool watched_hash_changes(struct watched_hash *watched, uint64_t value, int64_t time_ns);

/* Call while `stack` is the unwinder's last. True if the thread must have left the call since an earlier sample. */
bool repetition_note_sample(struct repetition *own, const struct unwinder *unwinder, const struct unwound_stack *stack,
                            const struct event *sample);

/* Call once the threads have been polled. The time of a change in the callers' slots that no other thread can have
 * made, or else 0. */
int64_t repetition_confirm(struct repetition *own, const struct tasks *tasks, const struct task *task);
