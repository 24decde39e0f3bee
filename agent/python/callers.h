/* Finds the callers of a sample's Python functions, from 3.11 on.
 *
 * There, functions that call each other share one native frame, so a sample shows only the innermost function of each
 * evaluation loop: its tops. The rest comes from walks, which are made a moment later. Each walk is a fair sample of
 * the thread's stacks in its own right, and a sample takes the whole chain of one that fits it:
 *
 *   1. its own walk, if that found the same frame still running
 *   2. the thread's last walk that found this frame on this line. A sample that its own walk has missed takes one that
 *      has missed its own sample, so that a function's short calls keep their share against its long ones
 *   3. as far as each frame has only ever been seen with one caller, that caller
 *
 * Where one frame and line has had different callers, they may lead to different native code. A sample in native code
 * then takes only a walk that was made during a sample's call into that same code, and none where
 * such walks contradict each other.
 */
#pragma once

#include "agent/python/walk.h"

/* What a sample shows. Only the first top is sure to have a code object. */
struct tops {
    const struct python_frame *frames;
    size_t count;
    bool is_complete; /* no evaluation loop is missing */
    uint32_t tid;
    uint32_t number; /* among the thread's samples */
    uint64_t native; /* a hash of the native calls that the innermost loop has made; 0 if none */
    uint64_t entry;  /* a hash of the first of them, with its arguments */
};

/* A frame with all its callers. */
struct chain_link {
    struct code *code;
    uint64_t address;
    uint64_t path; /* a hash of its functions, without their lines; 0 if the chain is cut */
    uint32_t caller;
    int32_t call_offset; /* in the caller's bytecode */
    bool is_entry;
};

/* The last walks that ended at one frame and line, and the numbers of the samples that they followed. */
struct last_walks {
    uint32_t any, any_number, unclaimed, unclaimed_number;
    uint32_t other, other_number; /* the last that had another path than `any`, and when that changed */
    uint32_t doubt;               /* not 0 while its callers take turns faster than a walk */
};

/* Of one process. */
struct callers {
    KEYED(struct chain_link) links;
    KEYED(struct last_walks) last;
    uint64_t change_count; /* how often a walk has found a position with other callers than the last */
    struct map only_links; /* from a frame to a link, with flags for what has varied */
};

#define NO_LINK UINT32_MAX

void callers_open(struct callers *callers, struct budget *budget);
void callers_clear(struct callers *callers);

/* Whether other callers could have led to a sample's native code, as far as walks have shown by now. */
enum rivalry { RIVALS_NONE, RIVALS_TOLD_APART, RIVALS_TOO_FAST };
enum rivalry callers_rivalry(const struct callers *callers, const struct tops *tops);

enum own_walk { OWN_NONE, OWN_MISSED, OWN_OTHER_LINE, OWN_FITS, OWN_SAME_CALL };
enum walk_timing {
    WALK_LATE,
    WALK_PROMPT,
    WALK_CONTRADICTED, /* it seemed to be within the sample's native call, but so did one with other callers */
    WALK_IN_SAME_CALL,
    WALK_REPEATED, /* further ones found the same */
};

/* Adds the walk that followed a sample, and returns its link. `tops->frames` is NULL if they are not known yet. */
uint32_t callers_add_walk(struct callers *callers, const struct python_walk *walk, const struct tops *tops,
                          enum walk_timing timing, enum own_walk *own);

/* Adds a walk that belongs to no sample. It only tells which callers a frame has. */
void callers_add_chain(struct callers *callers, const struct python_walk *walk);

/* Fills `stack` with the sample's frames. It is cut where a caller is not known. False if a prompt walk would be needed
 * to choose among several callers. */
bool callers_find(const struct callers *callers, const struct tops *tops, enum own_walk own, uint32_t own_link,
                  struct python_walk *stack);
