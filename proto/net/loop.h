/* libuv handles that their owner can drop at any moment, even in their own callback: the loop frees them. */
#pragma once

#include <uv.h>

#include "base/budget.h"
#include "base/clock.h"

static inline void *handle_alloc(uv_handle_type type, void *data)
{
    uv_handle_t *handle = budget_alloc(NULL, uv_handle_size(type));
    handle->data = data;
    return handle;
}

static inline uv_timer_t *loop_timer(uv_loop_t *loop, void *data)
{
    uv_timer_t *timer = handle_alloc(UV_TIMER, data);
    uv_timer_init(loop, timer);
    return timer;
}

static inline uv_idle_t *loop_idle(uv_loop_t *loop, void *data)
{
    uv_idle_t *idle = handle_alloc(UV_IDLE, data);
    uv_idle_init(loop, idle);
    return idle;
}

/* Fires once, counting from this instant and not from the start of the loop's turn. */
static inline void timer_start(uv_timer_t *timer, uv_timer_cb fire, int64_t delay_ns)
{
    uv_update_time(timer->loop);
    uv_timer_start(timer, fire, delay_ns > MILLISECOND_NS ? (uint64_t)(delay_ns / MILLISECOND_NS) : 1, 0);
}

static inline void handle_free(uv_handle_t *handle)
{
    budget_free(NULL, handle);
}

/* Calls back while the descriptor is readable. NULL if it is not of a kind that can be polled. */
static inline uv_poll_t *loop_poll(uv_loop_t *loop, int descriptor, uv_poll_cb on_readable, void *data)
{
    uv_poll_t *poll = handle_alloc(UV_POLL, data);
    if (uv_poll_init(loop, poll, descriptor) < 0) {
        handle_free((uv_handle_t *)poll);
        return NULL;
    }
    uv_poll_start(poll, UV_READABLE, on_readable);
    return poll;
}

static inline void handle_drop(void *handle)
{
    if (handle)
        uv_close(handle, handle_free);
}
