/* One checkpoint is written at a time, and serves all who asked before it began. */
#include <errno.h>

#include "aggregator/server/parts.h"

#define RETRY_NS SECOND_NS
#define YOUNG_REST_MIN_NS SECOND_NS

/* The rest after a checkpoint: at least so long, and so many times its CPU time. */
static const struct rest {
    int64_t least_ns, costs;
} rests[] = {
    [URGENCY_ROUTINE] = {10 * SECOND_NS, 50},
    [URGENCY_SPOOL] = {0, 9},
    [URGENCY_END] = {0, 1},
};

void saver_init(struct server *server)
{
    server->saver = (struct saver){
        .timer = loop_timer(&server->loop, server),
        .work.data = server,
        .finished_ns = server_read_clock(server),
        .saved_ns = server->checkpoint.saved_ns ? server->now_ns : 0,
        .saved_revision = model_revision(server->model),
    };
}

static void take_image(struct server *server)
{
    struct saver *saver = &server->saver;
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    saver->urgency = URGENCY_NONE;
    saver->image_ns = server_read_clock(server);
    saver->image = model_save(server->model, saver->image_ns);
    saver->image_revision = model_revision(server->model);
    streams_note_image(server);
    saver->cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void write_image(uv_work_t *work)
{
    struct server *server = work->data;
    struct saver *saver = &server->saver;
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    saver->status = lock_renew(&server->lock) ? checkpoint_write(&server->checkpoint, saver->image, &saver->error)
                                              : error_set(&saver->error, ESTALE, "has lost %s", server->lock.path);
    saver->cost_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void note_failure(struct server *server)
{
    struct saver *saver = &server->saver;
    struct error warning;
    saver->failure = saver->error;
    error_format(&warning,
                 "the aggregator %s; it carries on, but a crash would lose what came since the last checkpoint",
                 saver->failure.text);
    model_set_warning(server->model, warning.text);
    if (!saver->is_failing)
        log_limited(&server->complaints, "%s", warning.text);
}

static void note_outcome(struct server *server)
{
    struct saver *saver = &server->saver;
    image_destroy(saver->image);
    saver->image = NULL;
    saver->finished_ns = server_read_clock(server);
    if (saver->status < 0) {
        note_failure(server);
    } else {
        if (saver->is_failing) {
            log_limited(&server->complaints, "checkpoints are being written again");
            model_set_warning(server->model, NULL);
        }
        saver->saved_ns = saver->image_ns;
        saver->saved_revision = saver->image_revision;
        checkpoint_sweep(&server->checkpoint);
    }
    saver->is_failing = saver->status < 0;
    /* What another aggregator will never see must not be called safe. */
    if (saver->status != -ESTALE)
        streams_note_outcome(server, !saver->is_failing);
}

static void on_due(uv_timer_t *timer);

/* While a job is young the rest is half its age, so that a job which is killed early still has most of its report. */
static int64_t young_rest_ns(const struct server *server)
{
    return MAX((server->saver.finished_ns - model_newest_job_ns(server->model)) / 2, YOUNG_REST_MIN_NS);
}

static void schedule(struct server *server)
{
    struct saver *saver = &server->saver;
    if (saver->image || saver->urgency == URGENCY_NONE || !saver->timer)
        return;
    const struct rest *rest = &rests[saver->urgency];
    int64_t rest_ns = MAX(MIN(rest->least_ns, young_rest_ns(server)), rest->costs * saver->cost_ns);
    if (saver->is_failing && saver->urgency == URGENCY_SPOOL)
        rest_ns = MAX(rest_ns, RETRY_NS);
    timer_start(saver->timer, on_due, saver->finished_ns + rest_ns - server->now_ns);
}

static void on_written(uv_work_t *work, int status)
{
    (void)status;
    struct server *server = work->data;
    note_outcome(server);
    server_pause(server, false);
    schedule(server);
}

static void on_due(uv_timer_t *timer)
{
    struct server *server = timer->data;
    take_image(server);
    uv_queue_work(&server->loop, &server->saver.work, write_image, on_written);
}

/* A routine request is scheduled anew each time, since a new job shortens the rest. */
void saver_request(struct server *server, enum urgency urgency)
{
    if (urgency < server->saver.urgency || (urgency == server->saver.urgency && urgency != URGENCY_ROUTINE))
        return;
    server->saver.urgency = urgency;
    schedule(server);
}

int saver_finish(struct server *server, struct error *error)
{
    struct saver *saver = &server->saver;
    handle_drop(saver->timer);
    saver->timer = NULL;
    while (saver->image)
        uv_run(&server->loop, UV_RUN_ONCE);
    if (saver->saved_ns && saver->urgency <= URGENCY_ROUTINE && saver->saved_revision == model_revision(server->model))
        return 0;
    take_image(server);
    write_image(&saver->work);
    note_outcome(server);
    if (saver->status < 0)
        return error_set(error, -saver->status, "the aggregator %s; what came since the last checkpoint is lost",
                         saver->error.text);
    return 0;
}
