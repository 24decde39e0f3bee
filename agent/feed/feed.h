/* One file and its stream.
 *
 *   UNKNOWN -> QUEUED -> READING -> DRAINING -> ENDED
 *                         ^   |        |
 *                         |   v        |     A followed file rests between changes. A rewind, after the aggregator has
 *                        RESTING       |     lost batches, sends any of them back to READING.
 *                         ^------------'
 */
#ifndef AGENT_FEED_FEED_H
#define AGENT_FEED_FEED_H

#include "agent/feed/reading.h"
#include "agent/feed/trail.h"
#include "agent/feeder.h"

/* What the feeds of one feeder share. */
struct feeding {
    struct budget *budget;
    struct outbox *outbox;
    struct feeder_options options;
    struct input input; /* what every file's starts as */
    uint64_t sender;
    int64_t poll_interval_ns;
    struct trail trail;
    struct log_limit row_limit, file_limit;
    struct feeder_outcome outcome;
};

void feeding_fail(struct feeding *feeding, const char *path, uint64_t line, const char *cause);

enum feed_state { FEED_UNKNOWN, FEED_QUEUED, FEED_READING, FEED_RESTING, FEED_DRAINING, FEED_ENDED };

/* Differs whenever a file has changed. */
struct stamp {
    uint64_t inode, size;
    int64_t changed_ns;
};

struct feed {
    struct feeding *feeding;
    char *path, *absolute_path;
    size_t root;   /* which of the user's paths led to it */
    bool is_named; /* it is that path, and was not just found under it */
    bool is_pipe, is_standard_input;
    enum feed_state state;

    struct kinship kinship;
    bool grows;
    struct stamp stamp;
    int64_t stamped_ns; /* when that was first seen */
    bool is_examined;   /* as it was at that stamp */

    /* The feeder's. */
    uint64_t order, family_order;
    bool has_turn;
    uint32_t turn;
    struct map *claims;

    struct stream *stream;
    bool has_answer;
    struct bookmark bookmark; /* of the latest batch */
    uint64_t owed_offset;     /* how far it had come before a rewind */
    struct reading *reading;  /* NULL when it is set aside */
    uint64_t inode;           /* of the followed file that this reading holds on the trail; else 0 */
    bool is_inherited;        /* the reading's goal was marked under another name, and this stream lacks it */
    uint64_t awaited_inode;   /* of its file, while another name holds that */
    bool is_echo;             /* the bookmark is a copy of that holder's */
    bool is_counted, was_sent_before;
    int64_t flushed_ns, due_ns;
};

/* Copies the paths. Standard input has none. */
struct feed *feed_create(struct feeding *feeding, const char *path, const char *absolute_path, bool is_pipe);
void feed_destroy(struct feed *feed);

/* Looks at an UNKNOWN file. One that is followed stays so until it is recognised; any other is QUEUED or ENDED. */
void feed_identify(struct feed *feed);

/* Opens the stream. True once the aggregator has said what it holds, which is then in `bookmark`. */
bool feed_ask(struct feed *feed);

enum feed_activity {
    FEED_BUSY,    /* to be stepped again at once */
    FEED_BLOCKED, /* until the outbox changes */
    FEED_WAITING, /* until then, or `due_ns`, or its pipe is readable */
};

/* Starts a QUEUED feed, and works until about `deadline_ns`. */
enum feed_activity feed_step(struct feed *feed, int64_t deadline_ns);

/* Hands over what has been read, and ends. */
void feed_stop(struct feed *feed);

#endif
