#include "cli/live/wrappers.h"

#include <errno.h>
#include <fcntl.h>

#include "proto/loop.h"

#define NEXT_WRAPPER_WAIT_NS (3 * SECOND_NS)

struct wrapper {
    struct host *host;
    int connection;
    uv_poll_t *poll;
    struct watch *watch;
};

struct host {
    const char *job;
    size_t expected_count, arrived_count;
    int64_t arrived_ns;
    bool is_hurried;

    struct monitor *monitor;
    struct sampler *sampler;
    uv_poll_t *listener;
    ARRAY(struct wrapper *) wrappers;
    int last_connection; /* closed at the very end */
};

/* Returns its connection. */
static int remove_wrapper(struct host *host, struct wrapper *wrapper)
{
    int connection = wrapper->connection;
    for (size_t i = 0; i < host->wrappers.count; i++)
        if (host->wrappers.items[i] == wrapper)
            host->wrappers.items[i] = host->wrappers.items[--host->wrappers.count];
    if (wrapper->watch)
        sampler_release(wrapper->watch); /* its program may outlive it */
    handle_drop(wrapper->poll);
    budget_free(NULL, wrapper);
    return connection;
}

static bool is_over(const struct host *host)
{
    return host->wrappers.count == 0 && !sampler_has_watches(host->sampler) &&
           (host->arrived_count >= host->expected_count || host->is_hurried ||
            clock_monotonic_ns() - host->arrived_ns >= NEXT_WRAPPER_WAIT_NS);
}

static void reply(const struct wrapper *wrapper, const char *warning)
{
    send(wrapper->connection, warning, strlen(warning) + 1, MSG_NOSIGNAL);
}

static void on_message(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct wrapper *wrapper = poll->data;
    struct host *host = wrapper->host;
    struct wrapper_message message;
    ssize_t length = recv(wrapper->connection, &message, sizeof message, 0);
    if (length < 0 && errno == EAGAIN && status == 0)
        return;
    bool has_spoken = length == sizeof message;
    if (has_spoken && message.kind == WRAPPER_WATCH && !wrapper->watch) {
        struct error warning;
        host->arrived_count++;
        host->arrived_ns = clock_monotonic_ns();
        wrapper->watch = sampler_watch(host->sampler, message.pid, &warning);
        if (wrapper->watch && message.segment.id >= 0)
            monitor_tap(host->monitor, host->sampler, wrapper->watch, message.segment);
        reply(wrapper, warning.text);
        return;
    }
    if (has_spoken) {
        if (wrapper->watch)
            sampler_unwatch(host->sampler, wrapper->watch);
        wrapper->watch = NULL;
        reply(wrapper, "");
    }
    bool is_hurried = !has_spoken || message.kind == WRAPPER_HURRY;
    if (is_hurried)
        sampler_hurry(host->sampler);
    int connection = remove_wrapper(host, wrapper);
    if (is_over(host)) {
        host->last_connection = connection;
        monitor_finish(host->monitor, false);
        return;
    }
    close(connection);
    if (is_hurried)
        monitor_flush_soon(host->monitor);
}

static void on_knock(uv_poll_t *listener, int status, int events)
{
    (void)status, (void)events;
    struct host *host = listener->data;
    int connection = accept4(LISTENER_DESCRIPTOR, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0) {
        if (errno == EMFILE)
            uv_poll_stop(listener); /* until the next tick */
        return;
    }
    struct wrapper *wrapper = budget_alloc(NULL, sizeof *wrapper);
    *wrapper = (struct wrapper){.host = host, .connection = connection};
    *array_push(NULL, &host->wrappers) = wrapper;
    if (is_own_connection(connection))
        wrapper->poll = loop_poll(listener->loop, connection, on_message, wrapper);
    if (!wrapper->poll)
        close(remove_wrapper(host, wrapper));
}

static int start(void *context, struct monitor *monitor, struct error *error)
{
    struct host *host = context;
    host->monitor = monitor;
    host->arrived_ns = clock_monotonic_ns();
    int is_listening = 0;
    getsockopt(LISTENER_DESCRIPTOR, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &(socklen_t){sizeof is_listening});
    if (is_listening)
        host->listener = loop_poll(monitor_loop(monitor), LISTENER_DESCRIPTOR, on_knock, host);
    if (!host->listener)
        return error_set(error, EBADF, "--wrappers is for 'perfweir run' to pass");
    fcntl(LISTENER_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
    host->sampler = monitor_sampler(monitor, host->job);
    return 0;
}

static void on_tick(void *context)
{
    struct host *host = context;
    uv_poll_start(host->listener, UV_READABLE, on_knock);
    if (is_over(host))
        monitor_finish(host->monitor, host->is_hurried);
}

/* Schedulers signal every process of a job, and the programs may well go on for a while. */
static void on_signal(void *context)
{
    struct host *host = context;
    host->is_hurried = true;
    sampler_hurry(host->sampler);
    monitor_flush_soon(host->monitor);
}

static void stop(void *context)
{
    struct host *host = context;
    while (host->wrappers.count)
        close(remove_wrapper(host, host->wrappers.items[0]));
    array_free(NULL, &host->wrappers);
    if (host->listener) {
        handle_drop(host->listener);
        close(LISTENER_DESCRIPTOR);
    }
}

enum exit_status agent_serve_wrappers(const struct monitor_options *options, const char *job, size_t expected_count)
{
    struct host host = {.job = job, .expected_count = expected_count, .last_connection = -1};
    enum exit_status status = monitor_run(options, &(struct guide){start, on_tick, on_signal, stop, &host});
    if (host.last_connection >= 0)
        close(host.last_connection);
    return status;
}
