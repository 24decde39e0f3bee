/* The state that all modules of the server share. It belongs to the loop's thread. Calls go one way:
 *
 *   server.c -> requests.c -> saver.c -> streams.c -> peers.c -> listener.c
 *                          -> queries.c ------------> peers.c
 */
#pragma once

#include "aggregator/model/model.h"
#include "aggregator/server/ceiling.h"
#include "aggregator/server/listener.h"
#include "base/log.h"

struct server_context {
    uv_loop_t loop;
    int64_t epoch_ns, now_ns; /* the model's clock is the monotonic one plus the epoch */
    struct ceiling ceiling;
    struct budget budget;
    struct model *model;
    struct listener *listener;
    struct socket *socket;
    int64_t backlog_ns; /* when an agent last had more to send than the aggregator could accept */
    int64_t queued_ns;  /* when an agent last had to queue for credit behind another */

    /* Only saver.c writes these. */
    int64_t saved_ns;          /* when the model was copied for the last checkpoint that succeeded */
    struct error save_failure; /* empty unless the last checkpoint failed */

    struct unpacker unpacker;
    struct buffer reply;
    struct log_limit complaints;
};

static inline int64_t server_read_clock(struct server_context *context)
{
    return context->now_ns = context->epoch_ns + clock_monotonic_ns();
}
