/* The aggregator: one model on one libuv loop, fed by agents, asked by viewers and saved to a state directory. */
#pragma once

#include "aggregator/model/model.h"
#include "proto/state.h"

/* As `perfweir serve --help` describes them. */
struct aggregator_settings {
    const char *listen, *windows, *on_finding;
    size_t memory;
    int64_t node_count, keep_ns, until_done, settle_ns;
    bool quiet;
    bool is_supervised; /* `until_done` does not stop it before its standard input has ended */
    struct state_options state;
};

struct server_options {
    const struct aggregator_settings *settings;
    const char *directory;
    const char *address; /* from address_resolve */
    size_t memory;
    struct windows windows;
};

/* Serves until SIGTERM, SIGINT or SIGHUP, and leaves a checkpoint. -EBUSY if another aggregator has the directory. */
int server_run(const struct server_options *options, struct error *error);
