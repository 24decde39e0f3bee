/* Keeps each thread's last known position, from its samples and from the looks at it while it sleeps, and sends those
 * that have changed with each update. */
#pragma once

#include "agent/sampler/progress.h"

struct last_position {
    struct thread_position position; /* without its frames and wait channel */
    ARRAY(uint32_t) frames;
    char wait_channel[WAIT_CHANNEL_SIZE];
    uint64_t key;        /* of the place in the code */
    uint64_t generation; /* of the batcher, which gave the ids */
    int64_t whole_ns;    /* when a whole stack last showed it, or 0 */
    bool is_sent;
    struct code_location caller; /* of the call that it is in; its module is not held */
    bool is_in_blocking_call, is_in_mpi, is_at_mutex;
    bool has_communicated;  /* it is a rank's, and has ever been seen in MPI or waiting for a GPU */
    enum sleep_cause cause; /* of the last sleep in which it was seen */

    /* As of the last update. */
    int64_t updated_ns, seen_ns;
    bool has_read_status;

    struct thread_progress progress;
};

/* For each sample. `call` is its call site, or SITE_NONE. */
void position_note_sample(struct hits *hits, const struct hit *hit, const struct judged_stack *judged, uint32_t call);

/* For a hit that `is_position`. */
void position_note_sleep(struct hits *hits, const struct hit *hit, const struct judged_stack *judged, uint32_t call);

/* Sends an ended task's last position, and frees it. */
void position_retire(struct hits *hits, struct task *task);
