/* Tells a thread that repeats one blocking call from one that stays in it. Where the kernel or the network moves the
 * data, both are always sampled inside the call. But the callers of a call that lasts are frozen, and a loop counts. */
#pragma once

#include "agent/sampler/tasks.h"
#include "agent/stacks/unwinder.h"

/* A hash counts as changed once several samples in a row have had another. */
struct watched_hash {
    uint64_t value;
    bool is_known;
    unsigned differing_count;
};

struct slot_changes {
    uint64_t count;
    int64_t last_ns;
};

struct repetition {
    struct code_location caller; /* of the call; its module is not held */
    struct watched_hash registers;

    /* Other threads and signal handlers can write to the callers' slots too. */
    uint64_t slots;                       /* the last sample's hash */
    struct slot_changes seen, confirming; /* the latter wait for the other threads to be polled */
    uint64_t wake_count;                  /* of those threads, when the changes were last judged */
};

/* Takes a sample's hash. True if it has now changed. */
bool watched_hash_changes(struct watched_hash *watched, uint64_t value);

/* Call while `stack` is the unwinder's last. True if the thread must have left the call since an earlier sample. */
bool repetition_note_sample(struct repetition *own, const struct unwinder *unwinder, const struct unwound_stack *stack,
                            const struct event *sample);

/* Call once the threads have been polled. The time up to which the callers' slots have changed more often than anything
 * but a loop explains, or else 0. */
int64_t repetition_confirm(struct repetition *own, const struct tasks *tasks, const struct task *task);
