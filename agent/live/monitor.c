#include "agent/live/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/delivery/uplink.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "proto/net/loop.h"

#define SOON_NS (20 * MILLISECOND_NS)
#define JOB_SIZE_MIN (512 * KIB)

static const int stop_signals[] = {SIGINT, SIGTERM};

struct job {
    struct monitor *monitor;
    char *name;
    struct stream *stream;
    struct sampler *sampler;
    uv_poll_t *rings;
    uv_timer_t *shm_timer; /* NULL until the job has a segment */
    int64_t flushed_ns;
    bool is_refused;
};

struct monitor {
    const struct monitor_options *options;
    const struct monitor_ops *ops;
    char host[HOST_NAME_MAX + 1];
    struct budget budget;
    uv_loop_t loop;
    struct outbox *outbox;
    struct uplink *uplink;
    uv_timer_t *tick;
    uv_signal_t *signals[COUNT_OF(stop_signals)];
    uv_poll_t *supervisor; /* NULL if there is none, or it has closed its end */
    bool was_connected;    /* as the supervisor was last told */
    ARRAY(struct job *) jobs;
    bool is_flush_due, is_finishing, has_failed;
};

/* False if the aggregator will take no more of the job. */
static bool flush(struct job *job)
{
    struct error error;
    int64_t now_ns = clock_monotonic_ns();
    int status = stream_flush(job->stream, job->flushed_ns, now_ns, TEXT(""), &error);
    job->flushed_ns = now_ns;
    if (status == 0 || status == -EAGAIN)
        return true;
    if (!job->is_refused && job->monitor->jobs.count > 1)
        log_say("job %s is no longer counted: %s", job->name, error.text);
    job->is_refused = true;
    return false;
}

static void end_job(struct monitor *monitor, size_t index)
{
    struct job *job = monitor->jobs.items[index];
    monitor->jobs.items[index] = monitor->jobs.items[--monitor->jobs.count];
    handle_drop(job->rings);
    handle_drop(job->shm_timer);
    sampler_destroy(job->sampler);
    flush(job);
    stream_close(job->stream);
    budget_free(&monitor->budget, job->name);
    budget_free(&monitor->budget, job);
}

/* Ticks are up to a second apart, so a job is flushed at the tick nearest to its batch interval. */
static bool is_due(const struct job *job)
{
    return job->monitor->is_flush_due || job->is_refused || batcher_is_full(stream_batcher(job->stream)) ||
           clock_monotonic_ns() - job->flushed_ns + SECOND_NS / 2 >= uplink_interval_ns(job->monitor->uplink);
}

static void on_tick(uv_timer_t *tick)
{
    struct monitor *monitor = tick->data;
    int64_t interval_ns = SECOND_NS;
    size_t refused_count = 0;
    array_each (job, &monitor->jobs) {
        sampler_update((*job)->sampler);
        refused_count += is_due(*job) && !flush(*job);
        interval_ns = MIN(interval_ns, sampler_interval_ns((*job)->sampler));
    }
    monitor->is_flush_due = false;
    timer_start(tick, on_tick, interval_ns);
    if (refused_count && refused_count == monitor->jobs.count)
        monitor_finish(monitor, false);
    else if (monitor->ops->on_tick)
        monitor->ops->on_tick(monitor->ops->context);
}

void monitor_flush_soon(struct monitor *monitor)
{
    if (!monitor->is_flush_due && !monitor->is_finishing)
        timer_start(monitor->tick, on_tick, SOON_NS);
    monitor->is_flush_due = true;
}

static void on_rings_filling(uv_poll_t *rings, int status, int events)
{
    (void)status, (void)events;
    struct job *job = rings->data;
    sampler_drain(job->sampler);
    if (batcher_is_full(stream_batcher(job->stream)) && stream_is_ready(job->stream))
        monitor_flush_soon(job->monitor);
}

static bool flush_if_ready(void *context)
{
    struct job *job = context;
    return stream_is_ready(job->stream) && flush(job);
}

struct sampler *monitor_sampler(struct monitor *monitor, const char *name)
{
    array_each (job, &monitor->jobs)
        if (strcmp((*job)->name, name) == 0)
            return (*job)->sampler;
    if (monitor->jobs.count >= monitor->budget.limit / JOB_SIZE_MIN)
        return NULL;

    const struct monitor_options *options = monitor->options;
    struct job *job = budget_alloc(&monitor->budget, sizeof *job);
    *array_push(&monitor->budget, &monitor->jobs) = job;
    job->monitor = monitor;
    job->name = text_copy(&monitor->budget, text_of(name));
    job->stream = stream_open(monitor->outbox, TEXT(""));
    job->sampler = sampler_create(&monitor->budget, stream_batcher(job->stream), (struct flusher){flush_if_ready, job},
                                  job->name, options->node ? options->node : monitor->host, &options->sampling,
                                  monitor->jobs.items[0]->sampler);
    job->flushed_ns = clock_monotonic_ns();
    job->rings = loop_poll(&monitor->loop, sampler_descriptor(job->sampler), on_rings_filling, job);
    return job->sampler;
}

static void on_segments_due(uv_timer_t *shm_timer)
{
    struct job *job = shm_timer->data;
    timer_start(shm_timer, on_segments_due, sampler_read_segments(job->sampler));
}

void monitor_open_segment(struct monitor *monitor, struct sampler *sampler, struct target *target,
                          struct segment_address address)
{
    array_each (each, &monitor->jobs) {
        struct job *job = *each;
        if (job->sampler != sampler)
            continue;
        sampler_open_segment(sampler, target, address);
        job->shm_timer = job->shm_timer ? job->shm_timer : loop_timer(&monitor->loop, job);
        timer_start(job->shm_timer, on_segments_due, 0);
    }
}

bool monitor_has_process(const struct monitor *monitor, uint32_t pid)
{
    array_each (job, &monitor->jobs)
        if (sampler_has_process((*job)->sampler, pid))
            return true;
    return false;
}

size_t monitor_end_idle_jobs(struct monitor *monitor)
{
    for (size_t index = monitor->jobs.count; index-- > 0;)
        if (!sampler_has_targets(monitor->jobs.items[index]->sampler))
            end_job(monitor, index);
    return monitor->jobs.count;
}

static void tell_supervisor(const struct agent_news *news)
{
    send(SUPERVISOR_DESCRIPTOR, news, sizeof *news, MSG_NOSIGNAL);
}

static void on_request(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct monitor *monitor = poll->data;
    struct agent_news answer = {.kind = AGENT_ANSWER};
    ssize_t length = recv(SUPERVISOR_DESCRIPTOR, &answer.request, sizeof answer.request, 0);
    if (length == sizeof answer.request && monitor->ops->on_request) {
        monitor->ops->on_request(monitor->ops->context, &answer.request, &answer.warning);
        tell_supervisor(&answer);
    } else if (length >= 0 || errno != EAGAIN || status < 0) {
        monitor_finish(monitor, false);
    }
}

static void on_uplink_change(void *context)
{
    struct monitor *monitor = context;
    struct error error;
    if (monitor->options->is_supervised && uplink_is_connected(monitor->uplink) != monitor->was_connected) {
        monitor->was_connected = !monitor->was_connected;
        tell_supervisor(&(struct agent_news){.kind = monitor->was_connected ? AGENT_CONNECTED : AGENT_DISCONNECTED});
    }
    if (!monitor->is_finishing || !uplink_is_finished(monitor->uplink))
        return;
    if (uplink_result(monitor->uplink, &error) < 0) {
        log_say("%s", error.text);
        monitor->has_failed = true;
    }
    uplink_destroy(monitor->uplink);
    monitor->uplink = NULL;
    handle_drop(monitor->tick);
    /* The signal handles stay open until the loop has stopped, so that a late signal does not spoil the exit status. */
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_unref((uv_handle_t *)monitor->signals[i]);
}

static void on_finishing(uv_timer_t *tick)
{
    on_uplink_change(tick->data);
}

void monitor_finish(struct monitor *monitor, bool is_hurried)
{
    if (!monitor->is_finishing) {
        monitor->is_finishing = true;
        handle_drop(monitor->supervisor);
        while (monitor->jobs.count)
            end_job(monitor, 0);
        timer_start(monitor->tick, on_finishing, 0);
    }
    if (is_hurried && monitor->uplink)
        uplink_hurry(monitor->uplink);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct monitor *monitor = handle->data;
    if (monitor->is_finishing)
        monitor_finish(monitor, true);
    else
        monitor->ops->on_signal(monitor->ops->context);
}

static void run(struct monitor *monitor)
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        monitor->signals[i] = handle_alloc(UV_SIGNAL, monitor);
        uv_signal_init(&monitor->loop, monitor->signals[i]);
        uv_signal_start(monitor->signals[i], on_signal, stop_signals[i]);
    }
    monitor->tick = loop_timer(&monitor->loop, monitor);
    timer_start(monitor->tick, on_tick, SECOND_NS / 5);
    if (monitor->options->is_supervised && fcntl(SUPERVISOR_DESCRIPTOR, F_SETFD, FD_CLOEXEC) == 0)
        monitor->supervisor = loop_poll(&monitor->loop, SUPERVISOR_DESCRIPTOR, on_request, monitor);
    struct error error;
    if (monitor->ops->start(monitor->ops->context, monitor, &error) < 0) {
        log_say("%s", error.text);
        monitor->has_failed = true;
        monitor_finish(monitor, true);
    }
    uv_run(&monitor->loop, UV_RUN_DEFAULT);

    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        handle_drop(monitor->signals[i]);
    uv_run(&monitor->loop, UV_RUN_DEFAULT);
}

enum exit_status monitor_run(const struct monitor_options *options, const struct monitor_ops *ops)
{
    struct monitor monitor = {.options = options, .ops = ops, .budget = agent_budget(options->link)};
    gethostname(monitor.host, sizeof monitor.host - 1);
    descriptors_raise_limit(); /* there is one for each process and CPU */
    signal(SIGPIPE, SIG_IGN);
    int status = uv_loop_init(&monitor.loop);
    if (status < 0) {
        log_say("cannot start an event loop: %s", uv_strerror(status));
        return EXIT_FAILED;
    }
    monitor.outbox = agent_outbox(options->link, &monitor.budget);
    struct uplink_options uplink_options = {.endpoint_path = options->link->endpoint_path,
                                            .patience_ns = options->link->patience_ns,
                                            .is_live = true,
                                            .is_quiet = options->is_quiet,
                                            .on_change = on_uplink_change,
                                            .context = &monitor};
    struct error error;
    monitor.uplink = uplink_create(&monitor.loop, &monitor.budget, monitor.outbox, &uplink_options, &error);
    monitor.has_failed = !monitor.uplink;
    if (monitor.uplink)
        run(&monitor);
    else
        log_say("%s", error.text);
    array_free(&monitor.budget, &monitor.jobs);
    outbox_destroy(monitor.outbox);
    uv_loop_close(&monitor.loop);
    return monitor.has_failed ? EXIT_FAILED : EXIT_DONE;
}
