/* What every kind of agent runs on. agent_main sets it up and takes it down. In between, one task sets the callbacks,
 * adds its own handles, and runs the loop. */
#pragma once

#include "agent/delivery/uplink.h"
#include "base/log.h"
#include "proto/net/loop.h"

struct runtime {
    uv_loop_t loop;
    struct budget budget;
    struct outbox *outbox;
    struct uplink *uplink; /* NULL once it has finished; there are then no more callbacks */
    bool has_failed;
    struct runtime_task {
        void (*on_uplink_change)(void *context);
        void (*on_signal)(void *context); /* SIGTERM or SIGINT */
        void *context;
    } task;
};

/* Logs the finished uplink's error, if any, and destroys it. The task must still close its own handles. */
static inline void runtime_finish(struct runtime *runtime)
{
    struct error error;
    if (uplink_result(runtime->uplink, &error) < 0) {
        log_say("%s", error.text);
        runtime->has_failed = true;
    }
    uplink_destroy(runtime->uplink);
    runtime->uplink = NULL;
}
