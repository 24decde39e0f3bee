/* The aggregator as a whole: it fills in what the user left out, and serves until it is stopped. */
#ifndef AGGREGATOR_MAIN_H
#define AGGREGATOR_MAIN_H

#include "proto/exit_status.h"
#include "proto/state.h"

/* As `perfweir serve --help` describes them. */
struct aggregator_settings {
    const char *listen, *windows, *on_finding;
    size_t memory;
    int64_t node_count, keep_ns, until_done, settle_ns;
    bool quiet, is_supervised;
    struct state_options state;
};

/* `scheduled_job` is as for state_for_daemon. */
enum exit_status aggregator_main(const struct aggregator_settings *settings, const char *scheduled_job,
                                 struct error *error);

#endif
