/* Where a viewer's snapshots come from: an aggregator, its checkpoint, or profilers' files. */
#pragma once

#include "agent/classify/categories.h"
#include "proto/exit_status.h"
#include "proto/query.h"
#include "proto/state.h"

struct input_options {
    size_t memory;          /* the limit for the whole process */
    struct word_list rules; /* for categories */
};

/* A zeroed snapshot is empty. Queries reuse its memory. */
struct snapshot {
    struct buffer bytes;
    struct unpacker unpacker;
    const msgpack_object *root; /* NULL until snapshot_unpack */
    bool is_live;               /* an aggregator gave it */
};

/* Parses `bytes` into `root`, which is several times larger, so close an unneeded source first. */
int snapshot_unpack(struct snapshot *snapshot, struct error *error);
void snapshot_free(struct snapshot *snapshot);

struct source;

/* Opens the state directory that the options name, or else the newest that has `job`, which may be NULL. `memory`
 * limits the process if a checkpoint is loaded; 0 is no limit. */
struct source *source_open_state(const struct state_options *options, const char *job, size_t memory,
                                 struct error *error);

/* Reads the files, logs their errors and sets `status` to match. NULL if none could be read. */
struct source *source_open_files(struct word_list paths, const struct input_options *input, enum exit_status *status);

void source_close(struct source *source);

/* Asks the aggregator, or reads its checkpoint if none answers. Unless it stopped cleanly, the snapshot then has a
 * warning. -ENOTCONN if there is neither. */
int source_query(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error);

/* As source_query, but only from the aggregator. */
int source_query_live(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error);

/* As source_query, but only from the checkpoint, which stays loaded until replaced or the source closes. */
int source_query_saved(struct source *source, const struct query *query, struct snapshot *snapshot,
                       struct error *error);

/* source_query, and then snapshot_unpack. */
int source_read(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error);

/* Empty for files, and for an aggregator that is known by its endpoint alone. */
const char *source_directory(const struct source *source);

/* Appends a list of the jobs in the directory that `state` names, or else in the `top` newest (0 is all), newest first.
 * Returns the count of unreadable directories, logging each unless `is_quiet`, or a negative errno. */
int listing_pack(struct buffer *out, const struct state_options *state, size_t top, bool is_quiet, struct error *error);
