/* Turns a sample's copy of a stack into frames.
 *
 *   unwinder -> rule_cache -> frame_index -> frame_image -> dwarf_rule (libdw)
 *       '-----> the machine's prologues, for code that has no rules
 *
 * Neither the stack nor any file is trusted. A frame is listed only if a rule leads to it and its address follows a
 * call. Where that fails the stack is cut, and nothing is taken from another sample or read from the process later. */
#pragma once

#include "agent/stacks/machine.h"
#include "agent/stacks/sleeping_stack.h"
#include "agent/symbols/address_space.h"

struct code_location {
    struct module *module; /* not held; NULL only for a leaf that is in none */
    uint64_t offset;       /* for a caller, within its call instruction */
};

struct unwound_stack {
    struct code_location frames[STACK_DEPTH_MAX]; /* the leaf first */
    size_t depth;                                 /* at least 1 */
    bool is_complete;                             /* it ends at the thread's entry point */

    /* If the copy ended early for all its room: from its end to the first word that was needed. Otherwise empty. */
    struct address_range missed;
};

struct unwinder;

struct unwinder *unwinder_create(struct budget *budget, struct modules *modules, const struct machine *machine);

/* Takes NULL. */
void unwinder_destroy(struct unwinder *unwinder);

/* `space` is that of process `pid` at the time of the sample. */
void unwinder_run(struct unwinder *unwinder, uint32_t pid, const struct address_space *space,
                  const struct stack_copy *copy, struct unwound_stack *stack);

/* The same for a thread of which only the stack pointer and the instruction are known. */
void unwinder_run_asleep(struct unwinder *unwinder, uint32_t pid, const struct address_space *space,
                         const struct sleeping_stack *sleeping, struct unwound_stack *stack);

enum { FRAME_REGISTER_COUNT = 12, FRAME_VALUE_COUNT = FRAME_REGISTER_COUNT + 84 };

/* What a function has at hand: the registers that its callees preserve, and then the slots of its frame from the stack
 * pointer on. Any that are not known are 0. These are a program's data. */
struct frame_values {
    uint64_t words[FRAME_VALUE_COUNT];
    bool is_interrupted;
};

/* These tell more of a frame of the last stack, while its copy is in the ring. */
uint64_t unwinder_frame_address(const struct unwinder *unwinder, size_t index);
void unwinder_frame_values(const struct unwinder *unwinder, const struct stack_copy *copy,
                           const struct unwound_stack *stack, size_t index, struct frame_values *values);
uint64_t unwinder_frame_bottom(const struct unwinder *unwinder, size_t index); /* its stack pointer */

enum { HASHED_SIZE_MAX = 8192 };

struct hashed_slots {
    uint64_t address;
    size_t size;
    uint64_t hash; /* their text_hash, with a seed of 0 */
};

/* Takes as much of the range's start as the copy has. */
struct hashed_slots unwinder_hash_slots(const struct unwinder *unwinder, const struct stack_copy *copy,
                                        struct address_range range);
