/* Gets snapshots on a thread of its own, so that keys work while an aggregator is slow or away. */
#pragma once

#include <pthread.h>

#include "viewer/source.h"

/* The fetch thread owns this from fetcher_start until fetcher_wait is true. */
struct fetcher {
    struct source *source;
    struct state_options listed; /* where a listing looks for jobs */

    /* The request. */
    char dir[PATH_MAX];      /* another state directory to turn to, or empty */
    struct buffer question;  /* a packed query; empty for a listing of jobs */
    bool may_use_checkpoint; /* if no aggregator answers */

    /* The result. */
    struct snapshot snapshot;
    int status;
    struct error error;

    pthread_t thread;
    bool is_busy;
};

void fetcher_start(struct fetcher *fetcher);

/* Waits up to `patience_ns`; true if the running fetch has ended. */
bool fetcher_wait(struct fetcher *fetcher, int64_t patience_ns);

/* Closes the source. A fetch that does not end soon is left to the end of the process. */
void fetcher_destroy(struct fetcher *fetcher);
