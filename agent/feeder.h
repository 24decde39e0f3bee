/* Feeds files, directories and standard input into an outbox, one stream for each file.
 *
 * What goes wrong with one file is said on standard error at once, and the others are still read. */
#ifndef AGENT_FEEDER_H
#define AGENT_FEEDER_H

#include "agent/outbox.h"
#include "base/error.h"

/* The strings must outlast the feeder. */
struct feeder_options {
    const char *const *paths; /* "-" is standard input */
    size_t path_count;
    const char *job, *node;   /* as the user chose them, or NULL */
    const char *default_job;  /* NULL for "files" */
    const char *default_node; /* for files that name none; NULL for this host */
    bool follow;              /* keep reading as files grow and appear; ends only if all paths are pipes */
    bool pace;                /* replay at the recorded speed */
    bool again;               /* count files that were sent before */
    bool progress;            /* draw a bar once a file has taken a second, if standard error is a terminal */
    bool shared;              /* other agents feed the same model, so a run's job is named after its file too */
};

struct feeder_outcome {
    size_t files_read;       /* if 0, there is nothing to report */
    enum exit_status status; /* EXIT_FAILED if any path could not be read, else EXIT_REJECTED_INPUT or EXIT_DONE */
};

struct feeder;

/* If the budget has a limit, followed files that are idle are set aside to stay under it. */
struct feeder *feeder_create(struct budget *budget, struct outbox *outbox, const struct feeder_options *options);
void feeder_destroy(struct feeder *feeder);

/* Works for a few milliseconds and never blocks. When all is read and the streams are closed it returns false. Until
 * then it is to be called again as soon as `wait` has passed, or the outbox may have changed. */
struct feeder_wait {
    int64_t duration_ns;
    int descriptor; /* or until this is readable; -1 for none */
};
bool feeder_step(struct feeder *feeder, struct feeder_wait *wait);

/* Makes the next steps hand over what has been read, and end. */
void feeder_stop(struct feeder *feeder);

struct feeder_outcome feeder_outcome(const struct feeder *feeder);

/* Reads everything, blocking, into an outbox from outbox_create_direct. */
struct feeder_outcome feeder_run(struct budget *budget, struct outbox *outbox, const struct feeder_options *options);

#endif
