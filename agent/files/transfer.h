/* Sends what is new in one file.
 *
 *   MATCHING -> OPENING -> PARSING -> DRAINING -> DONE
 *                           ^   |        ^
 *                           |   v        |      A followed file rests between changes, with its stream and its parser
 *                          RESTING ------'      for as long as there is memory for each.
 *
 * A file is read once in a transfer. If the file is rewritten, or the aggregator loses batches, it is DONE with the
 * file's `is_changed` set, and the next transfer starts from what the file and the aggregator then hold. */
#pragma once

#include "agent/files/match.h"
#include "agent/files/parser.h"

enum transfer_state {
    TRANSFER_MATCHING,
    TRANSFER_OPENING,
    TRANSFER_PARSING,
    TRANSFER_RESTING,
    TRANSFER_DRAINING,
    TRANSFER_DONE,
};

struct transfer {
    struct file *file;
    enum transfer_state state;
    struct match match;
    struct parser *parser;
    struct batcher *discard; /* in place of the stream's, for a replay that only claims the group's counters */
    bool has_new_name;       /* not yet sent to the aggregator */
    bool is_yielding;        /* to another agent, until `due_ns` */
    bool must_make_room;
    int64_t sent_ns, due_ns;
    int64_t quiet_ns; /* when a last line without a newline has been waited for long enough; 0 until one is met */
};

enum transfer_activity {
    TRANSFER_BUSY,    /* to be stepped again at once */
    TRANSFER_BLOCKED, /* until the outbox changes */
    TRANSFER_WAITING, /* until the outbox changes, `due_ns` or pipe input */
};

/* Gets or creates an identified file's transfer. */
struct transfer *transfer_of(struct file *file);

/* Hands over what has been read, and frees the file's transfer if it has one. */
void transfer_end(struct file *file);

/* Works until about `deadline_ns`, but no further than to find `match.goal`. */
enum transfer_activity transfer_match(struct transfer *transfer, int64_t deadline_ns);

/* Works until about `deadline_ns`, or until it is RESTING or DONE. */
enum transfer_activity transfer_step(struct transfer *transfer, int64_t deadline_ns);

/* Resumes a RESTING transfer if it has work. Returns whether it did. */
bool transfer_wake(struct transfer *transfer);
