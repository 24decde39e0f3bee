/* Carries an outbox to the aggregator, on a libuv loop: connects, reconnects and resends. */
#pragma once

#include <uv.h>

#include "agent/delivery/outbox.h"

#define DEFAULT_PATIENCE "30s"

struct uplink_options {
    const char *endpoint_path; /* need not exist yet, and is read again for each attempt; copied */
    int64_t patience_ns;       /* gives up when no aggregator has answered for this long */
    bool is_live;              /* the patience counts only once every stream is closed */
    bool is_quiet;             /* does not say that it waits for an aggregator, or has found it again */

    /* Called from the loop, never from within a call on the outbox, when a stream may have become ready, been rewound
     * or failed, and when the uplink may have finished or given up. It may destroy the uplink. */
    void (*on_change)(void *context);
    void *context;
};

struct uplink;

/* Keeps the loop running until uplink_destroy. NULL if the options are unusable. */
struct uplink *uplink_create(uv_loop_t *loop, struct budget *budget, struct outbox *outbox,
                             const struct uplink_options *options, struct error *error);

/* Call before outbox_destroy, then run the loop to close the handles. Blocks 50 ms at most. Takes NULL. */
void uplink_destroy(struct uplink *uplink);

/* After a signal: gives up 0.4 s from now, whatever remains. Flush and close the streams as well. */
void uplink_hurry(struct uplink *uplink);

/* After a signal, for sources that have more to read first: carries on for as long as the aggregator answers, and gives
 * up within a few seconds once it does not. */
void uplink_wind_down(struct uplink *uplink);

/* An aggregator has answered on the present connection. */
bool uplink_is_connected(const struct uplink *uplink);

/* Whether `patience_ns` or a shutdown deadline has expired, which fails every stream. */
bool uplink_has_given_up(const struct uplink *uplink);

bool uplink_is_finished(const struct uplink *uplink);

/* Once finished: 0 if all was delivered, else the first error, even that of a closed stream. */
int uplink_result(const struct uplink *uplink, struct error *error);

/* The batch interval that a busy aggregator has asked live sources for, or 0. */
int64_t uplink_interval_ns(const struct uplink *uplink);
