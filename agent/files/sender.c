#include "agent/files/sender.h"

#include <signal.h>

#include "agent/delivery/uplink.h"
#include "base/log.h"
#include "proto/net/loop.h"

static const int stop_signals[] = {SIGINT, SIGTERM};

struct sender {
    uv_loop_t loop;
    struct scheduler *scheduler;
    struct uplink *uplink;
    uv_idle_t *idle;
    uv_timer_t *timer;
    uv_poll_t *pipe; /* NULL unless the scheduler waits for one */
    uv_signal_t signals[COUNT_OF(stop_signals)];
    bool is_following, is_finishing, has_read_all, is_cut_short, has_failed;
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
static void on_signal(uv_signal_t *signal, int number)
{
    (void)number;
    struct sender *sender = signal->data;
    if (sender->is_following && !sender->is_finishing) {
        sender->is_finishing = true;
        scheduler_finish(sender->scheduler);
        uplink_wind_down(sender->uplink);
    } else {
        sender->is_cut_short |= !sender->has_read_all || !sender->is_following;
        scheduler_stop(sender->scheduler);
        uplink_hurry(sender->uplink);
    }
    wake(sender);
}

static void finish(struct sender *sender)
{
    struct error error;
    sender->has_failed = uplink_result(sender->uplink, &error) < 0;
    if (sender->has_failed)
        log_say("%s", error.text);
    uplink_destroy(sender->uplink);
    handle_drop(sender->idle);
    handle_drop(sender->timer);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&sender->signals[i], NULL);
}

static void on_idle(uv_idle_t *idle)
{
    struct sender *sender = idle->data;
    handle_drop(sender->pipe);
    sender->pipe = NULL;
    if (uplink_has_given_up(sender->uplink))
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
            sender->pipe = loop_poll(&sender->loop, wait.descriptor, on_readable, sender);
    } else if (uplink_is_finished(sender->uplink)) {
        finish(sender);
    }
}

static enum exit_status run(struct sender *sender)
{
    sender->idle = loop_idle(&sender->loop, sender);
    sender->timer = loop_timer(&sender->loop, sender);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&sender->loop, &sender->signals[i]);
        sender->signals[i].data = sender;
        uv_signal_start(&sender->signals[i], on_signal, stop_signals[i]);
    }
    wake(sender);
    uv_run(&sender->loop, UV_RUN_DEFAULT);

    if (sender->is_cut_short)
        log_say("stopped before the end; the same command sends the rest of any file");
    return sender->is_cut_short || sender->has_failed ? EXIT_FAILED : scheduler_outcome(sender->scheduler).status;
}

enum exit_status agent_send_files(const struct agent_link *link, const struct file_options *options)
{
    struct budget budget = agent_budget(link);
    struct sender sender = {.is_following = options->follow};
    int status = uv_loop_init(&sender.loop);
    if (status < 0) {
        log_say("cannot start an event loop: %s", uv_strerror(status));
        return EXIT_FAILED;
    }
    struct outbox *outbox = agent_outbox(link, &budget);
    struct uplink_options uplink_options = {.endpoint_path = link->endpoint_path,
                                            .patience_ns = link->patience_ns,
                                            .is_live = options->follow,
                                            .on_change = wake,
                                            .context = &sender};
    struct error error;
    enum exit_status exit_status = EXIT_FAILED;
    sender.scheduler = scheduler_create(&budget, outbox, options);
    sender.uplink = uplink_create(&sender.loop, &budget, outbox, &uplink_options, &error);
    if (sender.uplink)
        exit_status = run(&sender);
    else
        log_say("%s", error.text);
    scheduler_destroy(sender.scheduler);
    outbox_destroy(outbox);
    uv_loop_close(&sender.loop);
    return exit_status;
}
