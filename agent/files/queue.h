/* Identifies the files that wait to be read, and orders them: as the user named them, but each group together.
 *
 * A group is the files that describe one run. Its files of equal precedence share a turn. Turn 0 is read in full; a
 * later turn is passed over, or adds the counters that no earlier one has claimed. */
#pragma once

#include "agent/files/transfer.h"

struct queue {
    struct file_context *context;
    KEYED(struct group *) groups;
    file_list unknown, ready;
    size_t examined, dequeued, matched; /* cursors: in `unknown`, `ready` and the next group */
    size_t identified_count;
    bool *has_profile; /* whether `options.paths[i]` led to a readable profile */
};

struct queue queue_make(struct file_context *context);
void queue_free(struct queue *queue);

static inline bool queue_is_empty(const struct queue *queue)
{
    return !queue->unknown.count && queue->dequeued == queue->ready.count;
}

/* Moves the files in `unknown` to `ready`; one that cannot be identified is no longer busy. TRANSFER_WAITING when none
 * is left. */
enum transfer_activity queue_identify(struct queue *queue, int64_t deadline_ns);

/* Peeks at the next file; increment `dequeued` to take it. NULL while any file is unidentified, or the next group has
 * no turns yet: then call again at `due_ns`. */
struct file *queue_next(struct queue *queue, int64_t deadline_ns, int64_t *due_ns);
