/* The bytes of a file or pipe as UTF-8, a piece at a time. gzip and UTF-16 are undone here, no-break spaces become
 * spaces, and nothing blocks. */
#ifndef AGENT_FEED_SOURCE_H
#define AGENT_FEED_SOURCE_H

#include "agent/readers/reader.h"

struct source_options {
    const char *path; /* NULL for standard input; must outlast the source */
    bool is_pipe;
    bool may_grow; /* of a file: it has no end, only a part that is not written yet */
    bool is_hashed;
    uint64_t inode; /* unless it is 0, a path that leads to another is -ESTALE */
};

struct source;

/* Returns a negative errno and no source if it cannot be opened. */
int source_open(struct budget *budget, const struct source_options *options, struct source **opened,
                struct error *error);
void source_release(struct source *source);

enum source_state {
    SOURCE_FLOWING,
    SOURCE_STARVED,
    SOURCE_HOLED, /* starved, at bytes that are NUL for now, as NFS shows what another host has yet to write */
    SOURCE_ENDED,
};

/* Reads more, and returns an enum source_state. Fails with -ESTALE if a growing file is no longer what has been read.
 */
int source_fill(struct source *source, struct error *error);

/* What has been read and not consumed, with LINE_PADDING on both sides. It lasts until the next fill or rest. */
struct text source_pending(const struct source *source);
void source_consume(struct source *source, size_t length);

/* Of all that has been consumed. */
uint64_t source_offset(const struct source *source);
uint64_t source_hash(struct source *source);

/* How much of the file itself has been read, whether compressed or not. */
uint64_t source_raw_offset(const struct source *source);

int source_descriptor(const struct source *source);

/* Tells the file from every other that exists, whatever its name. */
uint64_t source_inode(const struct source *source);

/* Gives back a file's descriptor and buffers until the next fill. */
void source_rest(struct source *source);

#endif
