/* `perfweir agent PATH...`: steps a scheduler from the runtime's loop. */
#include "agent/files/scheduler.h"
#include "agent/runtime.h"

struct sender {
    struct runtime *runtime;
    struct scheduler *scheduler;
    uv_idle_t *idle;
    uv_timer_t *timer;
    uv_poll_t *pipe; /* NULL unless the scheduler waits for one */
    bool is_following, is_finishing, has_read_all, is_cut_short;
};

static void on_idle(uv_idle_t *idle);

static void wake(void *context)
{
    struct sender *sender = context;
    uv_idle_start(sender->idle, on_idle);
}

static void on_timer(uv_timer_t *timer)
{
    wake(timer->data);
}

static void on_readable(uv_poll_t *pipe, int status, int events)
{
    (void)status, (void)events;
    wake(pipe->data);
}

/* The first signal is the usual end of following, and the files are then read to their ends. */
static void on_signal(void *context)
{
    struct sender *sender = context;
    if (sender->is_following && !sender->is_finishing) {
        sender->is_finishing = true;
        scheduler_finish(sender->scheduler);
        uplink_wind_down(sender->runtime->uplink);
    } else {
        sender->is_cut_short |= !sender->has_read_all || !sender->is_following;
        scheduler_stop(sender->scheduler);
        uplink_hurry(sender->runtime->uplink);
    }
    wake(sender);
}

static void on_idle(uv_idle_t *idle)
{
    struct sender *sender = idle->data;
    handle_drop(sender->pipe);
    sender->pipe = NULL;
    if (uplink_has_given_up(sender->runtime->uplink))
        scheduler_stop(sender->scheduler);

    struct scheduler_wait wait;
    bool is_reading = scheduler_step(sender->scheduler, &wait);
    sender->has_read_all = !is_reading;
    if (is_reading && wait.duration_ns == 0)
        return;
    uv_idle_stop(idle);
    if (is_reading) {
        timer_start(sender->timer, on_timer, wait.duration_ns);
        if (wait.descriptor >= 0)
            sender->pipe = loop_poll(&sender->runtime->loop, wait.descriptor, on_readable, sender);
    } else if (uplink_is_finished(sender->runtime->uplink)) {
        runtime_finish(sender->runtime);
        handle_drop(sender->idle);
        handle_drop(sender->timer);
    }
}

enum exit_status agent_send_files(struct runtime *runtime, const struct file_options *options)
{
    struct sender sender = {.runtime = runtime,
                            .scheduler = scheduler_create(&runtime->budget, runtime->outbox, options),
                            .idle = loop_idle(&runtime->loop, &sender),
                            .timer = loop_timer(&runtime->loop, &sender),
                            .is_following = options->follow};
    runtime->task = (struct runtime_task){wake, on_signal, &sender};
    wake(&sender);
    uv_run(&runtime->loop, UV_RUN_DEFAULT);

    if (sender.is_cut_short)
        log_say("stopped before the end; the same command sends the rest of any file");
    enum exit_status status = sender.is_cut_short ? EXIT_FAILED : scheduler_outcome(sender.scheduler).status;
    scheduler_destroy(sender.scheduler);
    return status;
}
