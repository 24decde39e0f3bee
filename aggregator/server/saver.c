#include "aggregator/server/saver.h"

#include <errno.h>

#include "base/throttle.h"

#define RETRY_NS SECOND_NS
#define YOUNG_REST_MIN_NS SECOND_NS

static const struct rest rests[] = {
    [URGENCY_ROUTINE] = {.factor = 50, .least_ns = 10 * SECOND_NS},
    [URGENCY_SPOOL] = {.factor = 9},
    [URGENCY_END] = {.factor = 1},
};

struct saver {
    struct server_context *context;
    struct streams *streams;
    struct checkpoint *checkpoint;
    struct lock *lock;
    uv_timer_t *timer; /* NULL once finished */
    enum urgency urgency;
    struct throttle throttle; /* its cost is CPU time */
    uint64_t saved_revision;

    /* The worker thread owns these while there is an image. */
    uv_work_t work;
    struct image *image;
    int64_t image_ns;
    uint64_t image_revision;
    int status;
    struct error error;
};

struct saver *saver_create(struct server_context *context, struct streams *streams, struct checkpoint *checkpoint,
                           struct lock *lock)
{
    struct saver *saver = budget_alloc(NULL, sizeof *saver);
    *saver = (struct saver){context,
                            streams,
                            checkpoint,
                            lock,
                            loop_timer(&context->loop, saver),
                            .throttle.finished_ns = server_read_clock(context),
                            .saved_revision = model_revision(context->model),
                            .work.data = saver};
    context->saved_ns = checkpoint->saved_ns ? context->now_ns : 0;
    return saver;
}

void saver_destroy(struct saver *saver)
{
    handle_drop(saver->timer);
    budget_free(NULL, saver);
}

static void make_image(struct saver *saver)
{
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    saver->urgency = URGENCY_NONE;
    saver->image_ns = server_read_clock(saver->context);
    saver->image = model_save(saver->context->model, saver->image_ns);
    saver->image_revision = model_revision(saver->context->model);
    streams_begin_checkpoint(saver->streams);
    saver->throttle.cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void write_image(uv_work_t *work)
{
    struct saver *saver = work->data;
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    saver->status = lock_renew(saver->lock) ? checkpoint_write(saver->checkpoint, saver->image, &saver->error)
                                            : error_set(&saver->error, ESTALE, "has lost %s", saver->lock->path);
    saver->throttle.cost_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void note_failure(struct server_context *context, const struct error *failure)
{
    struct error warning;
    error_format(&warning,
                 "the aggregator %s; it carries on, but a crash would lose what came since the last checkpoint",
                 failure->text);
    model_set_warning(context->model, warning.text);
    if (!*context->save_failure.text)
        log_limited(&context->complaints, "%s", warning.text);
    context->save_failure = *failure;
}

static void note_outcome(struct saver *saver)
{
    struct server_context *context = saver->context;
    image_destroy(saver->image);
    saver->image = NULL;
    saver->throttle.finished_ns = server_read_clock(context);
    if (saver->status < 0) {
        note_failure(context, &saver->error);
    } else {
        if (*context->save_failure.text) {
            log_limited(&context->complaints, "checkpoints are being written again");
            model_set_warning(context->model, NULL);
        }
        *context->save_failure.text = 0;
        context->saved_ns = saver->image_ns;
        saver->saved_revision = saver->image_revision;
        checkpoint_sweep(saver->checkpoint);
    }
    /* If another aggregator has the directory, agents get no acknowledgement, and keep their batches for that one. */
    if (saver->status != -ESTALE)
        streams_end_checkpoint(saver->streams, saver->status >= 0);
}

static void on_due(uv_timer_t *timer);

static void schedule(struct saver *saver)
{
    const struct server_context *context = saver->context;
    if (saver->image || saver->urgency == URGENCY_NONE || !saver->timer)
        return;
    /* A young job is saved at intervals of half its age, so an early kill leaves most of its report. */
    int64_t age_ns = saver->throttle.finished_ns - model_newest_job_ns(context->model);
    struct rest rest = rests[saver->urgency];
    rest.least_ns = MIN(rest.least_ns, MAX(age_ns / 2, YOUNG_REST_MIN_NS));
    if (*context->save_failure.text && saver->urgency == URGENCY_SPOOL)
        rest.least_ns = RETRY_NS;
    timer_start(saver->timer, on_due, throttle_due_ns(saver->throttle, rest) - context->now_ns);
}

void saver_apply_backpressure(struct saver *saver)
{
    socket_pause(saver->context->socket, saver->image && model_is_pinned(saver->context->model));
}

static void on_written(uv_work_t *work, int status)
{
    (void)status;
    note_outcome(work->data);
    saver_apply_backpressure(work->data);
    schedule(work->data);
}

static void on_due(uv_timer_t *timer)
{
    struct saver *saver = timer->data;
    make_image(saver);
    uv_queue_work(timer->loop, &saver->work, write_image, on_written);
}

static bool has_changed(const struct saver *saver)
{
    return model_revision(saver->context->model) != saver->saved_revision;
}

void saver_request(struct saver *saver, enum urgency urgency)
{
    /* Routine requests are rescheduled, since a new job shortens the interval. */
    bool is_routine = urgency == URGENCY_ROUTINE;
    if (is_routine ? urgency < saver->urgency || saver->image || !has_changed(saver) : urgency <= saver->urgency)
        return;
    saver->urgency = urgency;
    schedule(saver);
}

int saver_finish(struct saver *saver, struct error *error)
{
    handle_drop(saver->timer);
    saver->timer = NULL;
    while (saver->image)
        uv_run(&saver->context->loop, UV_RUN_ONCE);
    if (saver->context->saved_ns && saver->urgency <= URGENCY_ROUTINE && !has_changed(saver))
        return 0;
    make_image(saver);
    write_image(&saver->work);
    note_outcome(saver);
    if (saver->status < 0)
        return error_set(error, -saver->status, "the aggregator %s; what came since the last checkpoint is lost",
                         saver->error.text);
    return 0;
}
