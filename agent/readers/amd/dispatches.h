/* What the readers of GPU dispatches share, so that they agree on names and count a folder's dispatches once. */
#pragma once

#include "agent/readers/amd/counters.h"
#include "agent/readers/amd/folders.h"
#include "agent/readers/amd/passes.h"

struct dispatch {
    struct text device; /* "8" or "Agent 2"; empty if unknown */
    struct text kernel; /* as the profiler wrote it */
    bool counters_only; /* of a dispatch that is counted elsewhere in the file */
    bool has_duration;
    uint64_t duration_ns;
};

struct dispatches;

/* Also selects the node, if the path is rocprofv3's <host>/<pid>_<kind>. */
struct dispatches *dispatches_create(struct input *input);
void dispatches_destroy(struct dispatches *dispatches);

/* A reader of a format that can replay a dispatch begins each pass here. dispatches_note then drops the repeats. */
struct passes *dispatches_passes(struct dispatches *dispatches);

/* Notes a counter of the next dispatch by the profiler's name for it, such as "TCC_EA0_RDREQ[17]" or "L2CacheHit".
 * Values of one name are added up. False, and the row is rejected, if the name or the number of them is past a limit.
 */
bool dispatches_note(struct dispatches *dispatches, struct text counter, struct number value);

/* Like dispatches_note, for a counter with one value per block instance. rocprofiler-sdk lists them XCC by XCC, so a
 * TCC counter's values are its channels in order. */
bool dispatches_note_instance(struct dispatches *dispatches, struct text counter, struct number value);

/* Adds a dispatch with the counters noted since the last. */
void dispatches_add(struct dispatches *dispatches, const struct dispatch *dispatch);

/* For formats whose counters follow their dispatch: adds the dispatch that was held, and holds a copy of this one. */
void dispatches_hold(struct dispatches *dispatches, const struct dispatch *dispatch);

/* Adds the dispatch that is held, if any. Counters that are noted afterwards still belong to it. */
void dispatches_flush(struct dispatches *dispatches);

/* The same as dispatches_note and dispatches_add, for a reader that looks its counters up once. */
struct counter_names *dispatches_counter_names(struct dispatches *dispatches);
bool dispatches_note_slot(struct dispatches *dispatches, uint32_t slot, struct number value);
void dispatches_add_laid_out(struct dispatches *dispatches, const struct dispatch *dispatch,
                             const struct counter_layout *layout);

/* Dispatches with a duration and no counters. */
struct call_list {
    struct text devices[LINES_AT_ONCE_MAX], kernels[LINES_AT_ONCE_MAX];
    uint64_t durations_ns[LINES_AT_ONCE_MAX];
    size_t count;
};

/* Returns how many it has added, which is fewer than all if the batch has filled. */
size_t dispatches_add_calls(struct dispatches *dispatches, const struct call_list *list);

/* Sets the duration from two timestamps, unless the start is missing. False, and the row is rejected, if the end lies
 * before the start. */
bool dispatch_set_times(struct dispatch *dispatch, struct input *input, struct number start, struct number end);

/* The `flush` of a reader whose first member points at its dispatches. */
int dispatches_flush_reader(void *reader, struct error *error);

/* `struct format` fields for such a reader, if its file grows during the run. */
#define GROWING_DISPATCHES .find_group = folder_membership, .flush = dispatches_flush_reader, .grows = true
