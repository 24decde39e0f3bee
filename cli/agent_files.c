#include "cli/agent_files.h"

#include <signal.h>

#include "agent/uplink.h"
#include "base/log.h"
#include "proto/loop.h"

static const int stop_signals[] = {SIGINT, SIGTERM};

struct sender {
    uv_loop_t loop;
    struct feeder *feeder;
    struct uplink *uplink;
    uv_idle_t *idle;
    uv_timer_t *timer;
    uv_poll_t *pipe; /* NULL unless the feeder waits for one */
    uv_signal_t signals[COUNT_OF(stop_signals)];
    bool is_interrupted, has_failed;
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

static void on_signal(uv_signal_t *signal, int number)
{
    (void)number;
    struct sender *sender = signal->data;
    sender->is_interrupted = true;
    feeder_stop(sender->feeder);
    uplink_hurry(sender->uplink);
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
        feeder_stop(sender->feeder);

    struct feeder_wait wait;
    bool is_feeding = feeder_step(sender->feeder, &wait);
    if (is_feeding && wait.duration_ns == 0)
        return;
    uv_idle_stop(idle);
    if (is_feeding) {
        timer_start(sender->timer, on_timer, wait.duration_ns);
        if (wait.descriptor >= 0)
            sender->pipe = loop_poll(&sender->loop, wait.descriptor, on_readable, sender);
    } else if (uplink_is_finished(sender->uplink)) {
        finish(sender);
    }
}

static enum exit_status run(struct sender *sender, bool follow)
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

    /* A signal is the usual end of following. */
    bool is_cut_short = sender->is_interrupted && !follow;
    if (is_cut_short)
        log_say("stopped before the end; the same command sends the rest of any file");
    return is_cut_short || sender->has_failed ? EXIT_FAILED : feeder_outcome(sender->feeder).status;
}

enum exit_status agent_send_files(const struct agent_link *link, const struct feeder_options *options)
{
    struct budget budget = agent_budget(link);
    struct sender sender = {0};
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
    sender.feeder = feeder_create(&budget, outbox, options);
    sender.uplink = uplink_create(&sender.loop, &budget, outbox, &uplink_options, &error);
    if (sender.uplink)
        exit_status = run(&sender, options->follow);
    else
        log_say("%s", error.text);
    feeder_destroy(sender.feeder);
    outbox_destroy(outbox);
    uv_loop_close(&sender.loop);
    return exit_status;
}
