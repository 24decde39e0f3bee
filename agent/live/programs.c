#include "agent/live/programs.h"

struct program {
    uint32_t pid;
    struct target *target;
};

struct programs {
    const char *job;
    struct monitor *monitor;
    struct sampler *sampler;
    ARRAY(struct program) all;
};

static void hurry(void *context)
{
    struct programs *programs = context;
    sampler_hurry(programs->sampler);
    monitor_flush_soon(programs->monitor);
}

static void attach(struct programs *programs, const struct agent_request *request, struct error *warning)
{
    struct target *target = sampler_attach(programs->sampler, request->pid, warning);
    if (!target)
        return;
    *array_push(NULL, &programs->all) = (struct program){request->pid, target};
    if (request->segment.id >= 0)
        monitor_open_segment(programs->monitor, programs->sampler, target, request->segment);
}

static void detach(struct programs *programs, uint32_t pid)
{
    array_each (program, &programs->all)
        if (program->pid == pid) {
            sampler_detach(programs->sampler, program->target);
            *program = programs->all.items[--programs->all.count];
            return;
        }
}

static void on_request(void *context, const struct agent_request *request, struct error *warning)
{
    if (request->kind == REQUEST_WATCH)
        attach(context, request, warning);
    else
        detach(context, request->pid);
    if (request->kind == REQUEST_UNWATCH_IN_HURRY)
        hurry(context);
}

static int start(void *context, struct monitor *monitor, struct error *error)
{
    (void)error;
    struct programs *programs = context;
    programs->monitor = monitor;
    programs->sampler = monitor_sampler(monitor, programs->job);
    return 0;
}

static void stop(void *context)
{
    struct programs *programs = context;
    array_free(NULL, &programs->all);
}

/* Schedulers signal every process of a job, and the programs may well go on for a while: so a signal ends nothing. */
enum exit_status agent_watch_programs(const struct monitor_options *options, const char *job)
{
    struct programs programs = {.job = job};
    return monitor_run(
        options, &(struct monitor_ops){
                     .start = start, .on_signal = hurry, .stop = stop, .on_request = on_request, .context = &programs});
}
