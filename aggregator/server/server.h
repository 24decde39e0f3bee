/* The aggregator: one model on one libuv loop, fed by agents, asked by viewers and saved to a state directory. */
#ifndef AGGREGATOR_SERVER_SERVER_H
#define AGGREGATOR_SERVER_SERVER_H

#include "aggregator/model/model.h"

struct server_options {
    const char *directory;
    const char *address; /* from address_resolve */
    size_t memory;
    struct windows windows;
    size_t expected_agents; /* if not 0, it stops when that many have come, and all have ended or gone */
    bool is_supervised;     /* but not before its standard input has ended */
    int64_t keep_ns;        /* if not 0, a job is forgotten this long after its end */
    bool is_quiet;          /* says only what is wrong */
    const char *on_finding; /* a shell command, or NULL */
    int64_t settle_ns;
};

/* Serves until SIGTERM, SIGINT or SIGHUP, and leaves a checkpoint. -EBUSY if another aggregator has the directory. */
int server_run(const struct server_options *options, struct error *error);

#endif
