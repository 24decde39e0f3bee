/* Identifies the files that wait to be read, and puts them in order: as the user named them, but a family together and
 * by turns. */
#ifndef AGENT_FILES_QUEUE_H
#define AGENT_FILES_QUEUE_H

#include "agent/files/families.h"

struct queue {
    struct file_context *context;
    struct families families;
    file_list unknown, ready;
    size_t examined, dequeued, matched; /* places in those */
    size_t identified_count;
    bool *has_profile; /* for each of the user's paths */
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

/* The next file, with its turn, which stays in the queue until queue_pop. There is none while any is unknown, since
 * that may be the one to lead a family, or until its family's turns are known, which may take a call at `due_ns`. */
struct file *queue_next(struct queue *queue, int64_t deadline_ns, int64_t *due_ns);

static inline void queue_pop(struct queue *queue)
{
    queue->dequeued++;
}

#endif
