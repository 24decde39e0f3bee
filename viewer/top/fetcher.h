/* Gets snapshots on a thread of its own, so that keys work while an aggregator is slow or away. */
#ifndef VIEWER_TOP_FETCHER_H
#define VIEWER_TOP_FETCHER_H

#include <pthread.h>

#include "viewer/source.h"

/* Belongs to the thread from fetcher_start until fetcher_wait is true. */
struct fetcher {
    struct source *source;
    struct state_options listed; /* where a listing looks for jobs */

    /* What to get. */
    char dir[PATH_MAX];      /* another state directory to turn to, or empty */
    struct buffer question;  /* a packed query; empty for a listing of jobs */
    bool may_use_checkpoint; /* if no aggregator answers */

    /* What came of it. */
    struct snapshot snapshot;
    int status;
    struct error error;

    pthread_t thread;
    bool is_busy;
};

void fetcher_start(struct fetcher *fetcher);

/* Whether the fetch that was under way has ended, by now or within this time. */
bool fetcher_wait(struct fetcher *fetcher, int64_t patience_ns);

/* Closes the source. A fetch that does not end soon is left to the end of the process. */
void fetcher_destroy(struct fetcher *fetcher);

#endif
