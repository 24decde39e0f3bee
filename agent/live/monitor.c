#include "agent/live/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/runtime.h"
#include "base/descriptors.h"
#include "base/lending.h"

#define SOON_NS (20 * MILLISECOND_NS)
#define JOB_SIZE_MIN (512 * KIB)

struct job {
    struct monitor *monitor;
    char *name;
    struct stream *stream;
    struct sampler *sampler;
    uv_poll_t *rings;
    uv_timer_t *rings_timer; /* runs instead of `rings` */
    uv_timer_t *looks_timer;

    /* NULL until the job has a segment. */
    uv_timer_t *shm_timer;
    struct bell *bell;
    uv_poll_t *bell_poll;

    int64_t flushed_ns;
    bool is_refused;
};

struct monitor {
    struct runtime *runtime;
    const struct monitor_options *options;
    const struct monitor_ops *ops;
    char host[HOST_NAME_MAX + 1];
    uv_timer_t *tick;
    uv_poll_t *supervisor; /* NULL if there is none, or it has closed its end */
    bool was_connected;    /* as the supervisor was last told */
    ARRAY(struct job *) jobs;
    bool is_flush_due, is_finishing;
};

/* Seals the job's batch. False if the stream has failed for good. */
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
    handle_drop(job->rings_timer);
    handle_drop(job->looks_timer);
    handle_drop(job->shm_timer);
    handle_drop(job->bell_poll);
    bell_destroy(job->bell);
    sampler_destroy(job->sampler);
    flush(job);
    stream_close(job->stream);
    budget_free(&monitor->runtime->budget, job->name);
    budget_free(&monitor->runtime->budget, job);
}

/* Ticks are up to a second apart, so a job is flushed at the tick nearest to its batch interval. */
static bool is_due(const struct job *job)
{
    return job->monitor->is_flush_due || job->is_refused || batcher_is_full(stream_batcher(job->stream)) ||
           clock_monotonic_ns() - job->flushed_ns + SECOND_NS / 2 >= uplink_interval_ns(job->monitor->runtime->uplink);
}

static void on_rings_due(uv_timer_t *rings_timer);
static void on_segments_due(uv_timer_t *shm_timer);

static void on_looks_due(uv_timer_t *looks_timer)
{
    const struct job *job = looks_timer->data;
    on_rings_due(job->rings_timer);
}

static void look(struct job *job)
{
    int64_t delay_ns = sampler_look(job->sampler);
    if (delay_ns)
        timer_start(job->looks_timer, on_looks_due, delay_ns);
}

static void on_tick(uv_timer_t *tick)
{
    struct monitor *monitor = tick->data;
    int64_t interval_ns = SECOND_NS;
    size_t refused_count = 0;
    array_each (job, &monitor->jobs) {
        if (uv_is_active((uv_handle_t *)(*job)->rings_timer))
            on_rings_due((*job)->rings_timer); /* which saves it a wake of its own */
        sampler_update((*job)->sampler);
        look(*job);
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

static void on_rings_filling(uv_poll_t *rings, int status, int events);

static void on_rings_due(uv_timer_t *rings_timer)
{
    struct job *job = rings_timer->data;
    int64_t delay_ns = sampler_drain(job->sampler);
    if (delay_ns) {
        if (uv_is_active((uv_handle_t *)job->rings)) /* stopping takes a system call in any case */
            uv_poll_stop(job->rings);
        timer_start(rings_timer, on_rings_due, delay_ns);
    } else if (!uv_is_active((uv_handle_t *)job->rings)) {
        uv_timer_stop(rings_timer);
        uv_poll_start(job->rings, UV_READABLE, on_rings_filling);
    }
    look(job);
    if (job->shm_timer)
        on_segments_due(job->shm_timer); /* which saves it a wake of its own */
    if (batcher_is_full(stream_batcher(job->stream)) && stream_is_ready(job->stream))
        monitor_flush_soon(job->monitor);
}

static void on_rings_filling(uv_poll_t *rings, int status, int events)
{
    (void)status, (void)events;
    const struct job *job = rings->data;
    on_rings_due(job->rings_timer);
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
    if (monitor->jobs.count >= monitor->runtime->budget.limit / JOB_SIZE_MIN)
        return NULL;

    const struct monitor_options *options = monitor->options;
    struct job *job = budget_alloc(&monitor->runtime->budget, sizeof *job);
    *array_push(&monitor->runtime->budget, &monitor->jobs) = job;
    job->monitor = monitor;
    job->name = text_copy(&monitor->runtime->budget, text_of(name));
    job->stream = stream_open(monitor->runtime->outbox, TEXT(""));
    job->sampler = sampler_create(
        &monitor->runtime->budget, stream_batcher(job->stream), (struct flusher){flush_if_ready, job}, job->name,
        options->node ? options->node : monitor->host, &options->sampling, monitor->jobs.items[0]->sampler);
    job->flushed_ns = clock_monotonic_ns();
    job->rings = loop_poll(&monitor->runtime->loop, sampler_descriptor(job->sampler), on_rings_filling, job);
    job->rings_timer = loop_timer(&monitor->runtime->loop, job);
    job->looks_timer = loop_timer(&monitor->runtime->loop, job);
    timer_start(job->looks_timer, on_looks_due, SOON_NS);
    return job->sampler;
}

static void on_segments_due(uv_timer_t *shm_timer)
{
    struct job *job = shm_timer->data;
    timer_start(shm_timer, on_segments_due, sampler_read_segments(job->sampler));
}

static void on_bell(uv_poll_t *bell_poll, int status, int events)
{
    (void)status, (void)events;
    const struct job *job = bell_poll->data;
    bell_clear(job->bell);
    on_segments_due(job->shm_timer);
}

void monitor_open_segment(struct monitor *monitor, struct target *target, struct segment_address address)
{
    struct job *job = monitor->jobs.items[0];
    if (!job->shm_timer) {
        struct runtime *runtime = monitor->runtime;
        job->shm_timer = loop_timer(&runtime->loop, job);
        job->bell = bell_create(&runtime->budget);
        job->bell_poll = job->bell ? loop_poll(&runtime->loop, bell_descriptor(job->bell), on_bell, job) : NULL;
    }
    sampler_open_segment(job->sampler, target, address, job->bell);
    timer_start(job->shm_timer, on_segments_due, 0);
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
    int lender;
    ssize_t length = receive_with_descriptor(SUPERVISOR_DESCRIPTOR, &answer.request, sizeof answer.request, &lender);
    answer.request.lender = lender;
    if (length == sizeof answer.request && monitor->ops->on_request) {
        monitor->ops->on_request(monitor->ops->context, &answer.request, &answer.warning);
        tell_supervisor(&answer);
    } else if (length >= 0 || errno != EAGAIN || status < 0) {
        monitor_finish(monitor, false);
    }
    if (lender >= 0)
        close(lender);
}

static void on_uplink_change(void *context)
{
    struct monitor *monitor = context;
    if (monitor->options->is_supervised && uplink_is_connected(monitor->runtime->uplink) != monitor->was_connected) {
        monitor->was_connected = !monitor->was_connected;
        tell_supervisor(&(struct agent_news){.kind = monitor->was_connected ? AGENT_CONNECTED : AGENT_DISCONNECTED});
    }
    if (!monitor->is_finishing || !uplink_is_finished(monitor->runtime->uplink))
        return;
    runtime_finish(monitor->runtime);
    handle_drop(monitor->tick);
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
    if (is_hurried && monitor->runtime->uplink)
        uplink_hurry(monitor->runtime->uplink);
}

static void on_signal(void *context)
{
    struct monitor *monitor = context;
    if (monitor->is_finishing)
        monitor_finish(monitor, true);
    else
        monitor->ops->on_signal(monitor->ops->context);
}

/* While it unwinds, the agent has words of a program's stack in its own. A core dump that is piped to a program ignores
 * the limit, but not the filter. */
static void forbid_core_dumps(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    FILE *filter = fopen("/proc/self/coredump_filter", "we");
    if (filter) {
        fputs("0", filter);
        fclose(filter);
    }
}

void monitor_run(struct runtime *runtime, const struct monitor_options *options, const struct monitor_ops *ops)
{
    struct monitor monitor = {runtime, options, ops, .tick = loop_timer(&runtime->loop, &monitor)};
    gethostname(monitor.host, sizeof monitor.host - 1);
    if (descriptors_raise_limit() >= 16 * PROCFS_KEPT_COUNT) /* sampling takes one per process and CPU */
        procfs_keep_files();
    if (sampler_takes_stacks(&options->sampling))
        forbid_core_dumps();
    signal(SIGPIPE, SIG_IGN);
    runtime->task = (struct runtime_task){on_uplink_change, on_signal, &monitor};
    timer_start(monitor.tick, on_tick, SECOND_NS / 5);
    if (options->is_supervised && fcntl(SUPERVISOR_DESCRIPTOR, F_SETFD, FD_CLOEXEC) == 0)
        monitor.supervisor = loop_poll(&runtime->loop, SUPERVISOR_DESCRIPTOR, on_request, &monitor);
    struct error error;
    if (ops->start(ops->context, &monitor, &error) < 0) {
        log_say("%s", error.text);
        runtime->has_failed = true;
        monitor_finish(&monitor, true);
    }
    uv_run(&runtime->loop, UV_RUN_DEFAULT);
    array_free(&runtime->budget, &monitor.jobs);
}
