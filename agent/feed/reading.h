/* One pass through a file: finds its format, and hands it to that format's reader.
 *
 * To carry on from a bookmark it reads from the start with the batcher muted, which brings any reader back to the state
 * that it was in, and shows on the way whether the file is still the same. */
#ifndef AGENT_FEED_READING_H
#define AGENT_FEED_READING_H

#include "agent/feed/bookmark.h"
#include "agent/feed/source.h"

struct reading {
    struct input input;
    struct source_options options;
    struct source *source;
    enum source_state source_state;
    int64_t taken_ns; /* when the reader last had something new */

    const struct format *format; /* NULL until it is recognised */
    struct kinship kinship;
    void *reader;

    struct bookmark goal; /* of the replay; it can be changed until the first advance */
    uint64_t settle_offset, settle_steps;
    bool is_settling;
};

/* Copies `input`. The reading must not move afterwards, and is to be freed even if this fails. */
int reading_open(struct reading *reading, const struct input *input, const struct source_options *options,
                 struct bookmark goal, struct error *error);
void reading_free(struct reading *reading);

enum reading_state {
    READING_BUSY,
    READING_STARVED, /* until the source has more */
    READING_PACED,   /* until `input.pacer.due_ns` */
    READING_ENDED,
};

/* Does a little work, less if the batcher fills, and returns an enum reading_state. The first work is to set `format`
 * and `kinship`, which needs no batcher.
 *
 * Fails with -ENOEXEC if no format is recognised, with -ESTALE if a growing file has changed under it, and with -ESPIPE
 * if the file is not the one in which the goal was marked. */
int reading_advance(struct reading *reading, struct error *error);

/* For input that breaks off, or may: has the reader of a growing format add what it holds back, as a pause would. */
void reading_settle(struct reading *reading);

/* Whether, once starved, it has nothing more to do until the file changes. */
bool reading_is_idle(const struct reading *reading);

/* Whether it has come to its goal, and so found the file to be the same. */
bool reading_has_caught_up(const struct reading *reading);

/* Without the turn and sender. */
struct bookmark reading_bookmark(struct reading *reading);

#endif
