#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "aggregator/server/parts.h"
#include "base/paths.h"
#include "base/replace.h"
#include "base/units.h"
#include "proto/net/addresses.h"

#define TICK_NS (100 * MILLISECOND_NS)
#define EAGER_TICK_NS (10 * MILLISECOND_NS)
#define DRAIN_NS (400 * MILLISECOND_NS) /* agents that got the same signal are done by then */
#define FIRST_AGENT_WAIT_NS (60 * SECOND_NS)
#define NEXT_AGENT_WAIT_NS (10 * SECOND_NS)
#define RETURN_WAIT_NS (3 * SECOND_NS)

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

/* A server, and what starts and stops it. */
struct service {
    struct server server;
    uv_timer_t *tick;
    uv_signal_t *signals[COUNT_OF(stop_signals)];
    int64_t stop_by_ns; /* 0 until a signal comes */
    char endpoint_path[PATH_MAX];

    uv_work_t renewal;
    int64_t renewed_ns;
    bool is_renewing, holds_lock, has_lost_lock;
};

static void renew_lock(uv_work_t *renewal)
{
    struct service *service = renewal->data;
    service->holds_lock = lock_renew(&service->server.lock);
}

static void on_lock_renewed(uv_work_t *renewal, int status)
{
    (void)status;
    struct service *service = renewal->data;
    service->is_renewing = false;
    service->has_lost_lock |= !service->holds_lock;
}

static bool is_job_over(const struct server *server)
{
    if (!server->options.expected_agents || server->lease_count ||
        server->now_ns - server->interrupted_ns < RETURN_WAIT_NS)
        return false;
    if (server->options.is_supervised && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
        return false;
    return server->agents_seen >= server->options.expected_agents ||
           server->now_ns - server->joined_ns > (server->agents_seen ? NEXT_AGENT_WAIT_NS : FIRST_AGENT_WAIT_NS);
}

static bool should_stop(const struct service *service)
{
    const struct server *server = &service->server;
    bool has_drained =
        server->now_ns >= service->stop_by_ns || (!server->lease_count && socket_is_drained(server->socket));
    return service->has_lost_lock || is_job_over(server) || (service->stop_by_ns && has_drained);
}

static void on_tick(uv_timer_t *tick)
{
    struct service *service = tick->data;
    struct server *server = &service->server;
    server_read_clock(server);
    if (!server->is_paused)
        peers_sweep(server);
    batch_interval_review(&server->batch_interval, server->agent_count, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
                          server->now_ns);
    ceiling_measure(&server->ceiling);
    server->budget.limit = ceiling_model_limit(&server->ceiling, server->peers.count);
    if (server->options.keep_ns)
        model_expire(server->model, server->now_ns, server->options.keep_ns);
    model_advance(server->model, server->now_ns);
    if (server->options.watcher)
        server->options.watcher(server->options.watcher_context, server->model, server->now_ns);
    if (!server->saver.image && model_revision(server->model) != server->saver.saved_revision)
        saver_request(server, URGENCY_ROUTINE);
    if (!service->is_renewing && server->now_ns - service->renewed_ns >= LOCK_RENEWAL_NS) {
        service->is_renewing = true;
        service->renewed_ns = server->now_ns;
        uv_queue_work(&server->loop, &service->renewal, renew_lock, on_lock_renewed);
    }
    if (should_stop(service))
        uv_stop(&server->loop);
    else
        timer_start(tick, on_tick, service->stop_by_ns ? EAGER_TICK_NS : TICK_NS);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct service *service = handle->data;
    if (service->stop_by_ns || !service->tick)
        return;
    service->stop_by_ns = server_read_clock(&service->server) + DRAIN_NS;
    timer_start(service->tick, on_tick, 0);
}

/* A signal that was ignored stays so, as under nohup. */
static void catch_signals(struct service *service)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction action;
        if (stop_signals[i] != SIGTERM && sigaction(stop_signals[i], NULL, &action) == 0 &&
            action.sa_handler == SIG_IGN)
            continue;
        service->signals[i] = handle_alloc(UV_SIGNAL, service);
        uv_signal_init(&service->server.loop, service->signals[i]);
        uv_signal_start(service->signals[i], on_signal, stop_signals[i]);
    }
}

static void say_hello(const struct server *server, const struct endpoint *endpoint)
{
    enum { THREADS_PER_NODE = 64 };
    size_t agent_count = server->ceiling.peer_count_max - VIEWER_SEATS, node_count = agent_count;
    while (model_thread_capacity(ceiling_model_limit(&server->ceiling, node_count), node_count) <
           node_count * THREADS_PER_NODE)
        node_count--;
    log_say("%s %s, listening on %s", server->checkpoint.saved_ns ? "carrying on from the checkpoint in" : "serving",
            server->options.directory, endpoint->addresses[0]);
    log_say("--memory %s holds about %zu nodes of %d threads in detail, and the totals of up to %zu agents",
            size_label(server->ceiling.cap).text, node_count, THREADS_PER_NODE, agent_count);
}

static int listen_and_publish(struct service *service, struct error *error)
{
    struct server *server = &service->server;
    struct keys keys;
    int status = keys_load(server->options.directory, &keys, error);
    if (status < 0)
        return status;
    char bound[ADDRESS_SIZE], local[ADDRESS_SIZE];
    bool needs_local = address_in_place_of_loopback(local);
    bool is_only_local = needs_local && text_starts_with(text_of(server->options.address), "tcp://127.");
    struct listener_options options = {.address = is_only_local ? local : server->options.address,
                                       .keys = &keys,
                                       .stranger_count_max = server->ceiling.stranger_count_max,
                                       .on_message = requests_take,
                                       .on_closed = peer_on_closed,
                                       .context = server};
    server->listener = listener_create(&server->loop, &options, bound, error);
    if (!server->listener)
        return -EADDRNOTAVAIL;
    server->socket = listener_socket(server->listener);

    struct endpoint endpoint = {
        .server_key = keys.server_key, .client_key = keys.client_key, .client_secret = keys.client_secret};
    addresses_list(bound, &endpoint);
    if (needs_local && !is_only_local && socket_bind(server->socket, local, NULL, 0) == 0) {
        endpoint.address_count = MIN(endpoint.address_count + 1, ADDRESS_COUNT_MAX);
        memcpy(endpoint.addresses[endpoint.address_count - 1], local, sizeof local);
    }
    if (!server->options.is_quiet)
        say_hello(server, &endpoint);
    struct buffer text = {0};
    endpoint_format(&endpoint, &text);
    path_format(service->endpoint_path, "%s/" ENDPOINT_FILE, server->options.directory);
    status = file_replace_text(service->endpoint_path, buffer_text(&text), error);
    buffer_free(&text);
    return status;
}

/* Time goes on from the checkpoint's, even if this machine's clock is behind that of the one which wrote it. */
static int resume(struct server *server, struct error *error)
{
    server->budget.limit = ceiling_model_limit(&server->ceiling, 0);
    int status = checkpoint_resume(&server->checkpoint, &server->budget, server->options.directory,
                                   &server->options.windows, error);
    server->model = server->checkpoint.model;
    server->epoch_ns = MAX(clock_unix_ns(), server->checkpoint.saved_ns) - clock_monotonic_ns();
    server->joined_ns = server_read_clock(server);
    return status;
}

static int serve(struct service *service, struct error *error)
{
    struct server *server = &service->server;
    credit_init(&server->credit, server->ceiling.credit_size);
    answers_init(server);
    saver_init(server);
    service->renewal.data = service;
    service->tick = loop_timer(&server->loop, service);
    timer_start(service->tick, on_tick, TICK_NS);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    handle_drop(service->tick);
    service->tick = NULL;

    int status = saver_finish(server, error);
    while (server->peers.count) {
        server->peers.items[0]->descriptor = -1; /* its last acknowledgement is still to go out */
        peer_destroy(server, server->peers.items[0]);
    }
    answers_free(server);
    if (!lock_renew(&server->lock))
        return error_set(error, ESTALE, "stopping: %s was removed, or another aggregator has taken it over",
                         server->options.directory);
    unlink(service->endpoint_path);
    return status;
}

static void close_service(struct service *service)
{
    struct server *server = &service->server;
    listener_destroy(server->listener);
    lock_release(&server->lock);

    /* Closing their handles would bring back the default action, and a second signal would spoil the exit status. */
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        handle_drop(service->signals[i]);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);

    checkpoint_close(&server->checkpoint);
    ceiling_free(&server->ceiling);
    unpacker_free(&server->unpacker);
    buffer_free(&server->reply);
    array_free(NULL, &server->peers);
    map_free(&server->peer_places);
}

int server_run(const struct server_options *options, struct error *error)
{
    struct service service = {.server.options = *options};
    struct server *server = &service.server;
    int status = uv_loop_init(&server->loop);
    if (status < 0)
        return error_set(error, -status, "cannot start an event loop: %s", uv_strerror(status));
    ceiling_init(&server->ceiling, options->memory);
    catch_signals(&service);
    status = lock_take(&server->lock, options->directory, error);
    if (status == 0)
        status = resume(server, error);
    if (status == 0)
        status = listen_and_publish(&service, error);
    if (status == 0)
        status = serve(&service, error);
    close_service(&service);
    return status;
}
