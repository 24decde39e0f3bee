#include "agent/delivery/uplink.h"

#include <errno.h>

#include "agent/delivery/spool.h"
#include "base/log.h"
#include "base/random.h"
#include "base/units.h"
#include "proto/net/connection.h"

#define HURRY_NS (400 * MILLISECOND_NS)
#define WATCH_INTERVAL_NS SECOND_NS
#define CLOCK_INTERVAL_NS (30 * SECOND_NS) /* between pings on a busy connection */
#define PROBE_AFTER_NS (5 * SECOND_NS)     /* without a reply */
#define WIND_DOWN_SILENCE_NS (3 * SECOND_NS)
#define RETRY_MIN_NS (10 * MILLISECOND_NS)
#define RETRY_MAX_NS (2 * SECOND_NS)

/* Limits on streams awaiting a reply to open, save or end: the aggregator drops a peer whose reply queue overflows.
 * SAVING_MAX is lower, to leave room for opens. */
enum { AWAITING_MAX = 256, SAVING_MAX = AWAITING_MAX / 2 };

struct uplink {
    struct budget *budget;
    struct outbox *outbox;
    struct uplink_options options;
    uint64_t session;

    struct connection *connection;
    uv_idle_t *work;
    uv_timer_t *retry, *watch;
    struct unpacker unpacker;
    struct buffer frame;

    /* Of the present connection. */
    uint64_t sent_size, credit;
    bool awaits_credit;
    size_t awaiting_count;
    int64_t sent_ns, pinged_ns;
    int64_t interval_ns; /* batch interval asked for by the aggregator */
    int silent_watches;  /* ticks without a reply; not timed, since this process may have been stopped */

    /* Of the present outage. */
    bool is_out, has_complained;
    int64_t out_since_ns, impatient_since_ns;
    struct error outage;

    bool is_hurried, is_winding_down, has_said_unsaved;
};

static void on_work(uv_idle_t *work);

static void wake(void *context)
{
    struct uplink *uplink = context;
    uv_idle_start(uplink->work, on_work);
}

static void send_frame(struct uplink *uplink, struct text frame)
{
    connection_send(uplink->connection, frame);
    uplink->sent_ns = clock_monotonic_ns();
}

static void send_message(struct uplink *uplink, enum message_type type, const struct stream *stream, const char *key,
                         uint64_t number)
{
    struct packer packer = message_begin(&uplink->frame, type);
    if (stream)
        pack_string(&packer, "stream", stream->key);
    if (key)
        pack_uint(&packer, key, number);
    pack_end(&packer);
    send_frame(uplink, buffer_text(&uplink->frame));
}

/* Sending. */

static void announce(struct uplink *uplink, struct stream *stream)
{
    /* A second stream of one key waits for the first. */
    if (outbox_find(uplink->outbox, text_of(stream->key)) != stream)
        return;
    struct open open = {.stream = text_of(stream->key),
                        .session = uplink->session,
                        .resumable = stream->is_resumable,
                        .resume = stream->has_start,
                        .sparse = true,
                        .clock_ns = clock_monotonic_ns()};
    open_pack(&uplink->frame, &open);
    send_frame(uplink, buffer_text(&uplink->frame));
    stream->phase = PHASE_OPENING;
    uplink->awaiting_count++;
    stream->saving = 0;
}

/* The credit to ask for: the bytes of unsent batches, up to FRAME_SIZE_MAX. */
static size_t wanted_size(struct outbox *outbox)
{
    size_t size = 0;
    array_each (stream, &outbox->streams)
        for (struct spooled *batch = (*stream)->unsent; batch && (*stream)->phase == PHASE_OPEN; batch = batch->next) {
            if (size + batch->size > FRAME_SIZE_MAX)
                return size;
            size += batch->size;
        }
    return size;
}

static void send_batches(struct uplink *uplink, struct stream *stream)
{
    for (; stream->unsent && !uplink->awaits_credit; stream->unsent = stream->unsent->next) {
        if (uplink->sent_size + stream->unsent->size > uplink->credit) {
            send_message(uplink, MESSAGE_WANT, NULL, "size", wanted_size(uplink->outbox));
            uplink->awaits_credit = true;
            return;
        }
        uplink->sent_size += stream->unsent->size;
        send_frame(uplink, (struct text){stream->unsent->frame, stream->unsent->size});
    }
}

static void advance(struct uplink *uplink, struct stream *stream)
{
    if (stream->phase == PHASE_UNANNOUNCED && uplink->awaiting_count < AWAITING_MAX)
        announce(uplink, stream);
    if (stream->phase != PHASE_OPEN)
        return;
    send_batches(uplink, stream);
    if (stream_is_closed(stream) && !stream->unsent && uplink->awaiting_count < SAVING_MAX) {
        uplink->awaiting_count++;
        send_message(uplink, MESSAGE_END, stream, NULL, 0);
        stream->phase = PHASE_ENDING;
        return;
    }
    uint64_t sent = stream->unsent ? stream->unsent->sequence - 1 : stream->sealed;
    bool is_pressed = uplink->outbox->spooled_size > uplink->outbox->spool_size / 2 || stream->released < stream->start;
    if ((is_pressed || (stream->is_draining && !stream->unsent)) && sent > stream->released &&
        stream->saving <= stream->released && uplink->awaiting_count < SAVING_MAX) {
        uplink->awaiting_count++;
        send_message(uplink, MESSAGE_SAVE, stream, NULL, 0);
        stream->saving = sent;
    }
}

static void ask(struct uplink *uplink, struct lookup *lookup)
{
    struct packer packer = message_begin(&uplink->frame, MESSAGE_FIND);
    pack_string(&packer, "key", lookup->key);
    pack_end(&packer);
    send_frame(uplink, buffer_text(&uplink->frame));
    lookup->is_asked = true;
}

static void leave(struct uplink *uplink, struct stream *stream)
{
    if (stream->phase != PHASE_UNANNOUNCED)
        send_message(uplink, MESSAGE_LEAVE, stream, NULL, 0);
    stream->phase = PHASE_UNANNOUNCED;
    if (stream_is_closed(stream))
        stream_destroy(stream);
}

static void on_work(uv_idle_t *work)
{
    struct uplink *uplink = work->data;
    struct outbox *outbox = uplink->outbox;
    uv_idle_stop(work);
    for (size_t i = outbox->streams.count; i-- > 0;)
        if (outbox->streams.items[i]->status)
            leave(uplink, outbox->streams.items[i]);
    uplink->awaiting_count = 0;
    array_each (stream, &outbox->streams)
        uplink->awaiting_count += (*stream)->phase == PHASE_OPENING || (*stream)->phase == PHASE_ENDING ||
                                  ((*stream)->phase == PHASE_OPEN && (*stream)->saving > (*stream)->released);
    array_each (stream, &outbox->streams)
        if (connection_is_up(uplink->connection) && !(*stream)->status)
            advance(uplink, *stream);
    array_each (lookup, &outbox->lookups)
        if (connection_is_up(uplink->connection) && !(*lookup)->is_asked && !(*lookup)->is_answered)
            ask(uplink, *lookup);
    uplink->options.on_change(uplink->options.context);
}

/* Outages. */

static void on_retry(uv_timer_t *retry)
{
    struct uplink *uplink = retry->data;
    connection_start(uplink->connection);
}

static void begin_outage(struct uplink *uplink)
{
    if (!uplink->is_out)
        uplink->out_since_ns = uplink->impatient_since_ns = clock_monotonic_ns();
    uplink->is_out = true;
}

static void on_down(void *context, int status, const struct error *error)
{
    (void)status;
    struct uplink *uplink = context;
    connection_stop(uplink->connection);
    begin_outage(uplink);
    uplink->outage = *error;
    array_each (stream, &uplink->outbox->streams)
        (*stream)->phase = PHASE_UNANNOUNCED;
    array_each (lookup, &uplink->outbox->lookups)
        (*lookup)->is_asked = false;
    if (!uplink->has_complained && !uplink->options.is_quiet && !uplink->is_hurried) {
        log_say("%s; waiting for the aggregator ('perfweir serve')", error->text);
        uplink->has_complained = true;
    }
    /* Back off as the outage goes on, with jitter. */
    int64_t delay_ns = uplink->is_hurried ? 0 : (clock_monotonic_ns() - uplink->out_since_ns) / 4;
    delay_ns = MAX(RETRY_MIN_NS, MIN(delay_ns, RETRY_MAX_NS));
    timer_start(uplink->retry, on_retry, delay_ns / 2 + (int64_t)(random_number() % (uint64_t)delay_ns));
    wake(uplink);
}

static void hang_up(struct uplink *uplink, struct text cause)
{
    struct error error;
    on_down(uplink, error_set(&error, ECONNRESET, "%.*s", TEXT_ARGS(cause)), &error);
}

static void end_outage(struct uplink *uplink)
{
    if (uplink->has_complained)
        log_say("reached the aggregator");
    uplink->is_out = uplink->has_complained = false;
}

static void give_up_with(struct uplink *uplink, int status, const char *cause)
{
    connection_stop(uplink->connection);
    uv_timer_stop(uplink->retry);
    uv_timer_stop(uplink->watch);
    outbox_give_up(uplink->outbox, status, cause);
    wake(uplink);
}

static void give_up(struct uplink *uplink, int64_t waited_ns)
{
    struct error error;
    error_format(&error, "gave up after %s with data undelivered: %s", duration_label((double)waited_ns).text,
                 uplink->is_out ? uplink->outage.text : "the aggregator has not confirmed it");
    give_up_with(uplink, -ETIMEDOUT, error.text);
}

/* There is no time to wait for a checkpoint, so a stream whose batches were all applied counts as delivered. */
static void give_up_on_the_rest(struct uplink *uplink, int64_t waited_ns)
{
    struct outbox *outbox = uplink->outbox;
    for (size_t i = outbox->streams.count; i-- > 0;) {
        struct stream *stream = outbox->streams.items[i];
        if (stream_is_closed(stream) && stream->applied >= stream->sealed)
            stream_destroy(stream);
    }
    give_up(uplink, waited_ns);
}

static bool may_give_up(struct uplink *uplink)
{
    if (uplink->options.is_live && uplink->outbox->lookups.count)
        return false;
    array_each (stream, &uplink->outbox->streams)
        if (uplink->options.is_live && !stream_is_closed(*stream))
            return false;
    return uplink->is_out && !outbox_is_done(uplink->outbox);
}

static void ping(struct uplink *uplink)
{
    uplink->pinged_ns = clock_monotonic_ns();
    send_message(uplink, MESSAGE_PING, NULL, "clock", (uint64_t)uplink->pinged_ns);
}

static void on_watch(uv_timer_t *watch)
{
    struct uplink *uplink = watch->data;
    int64_t now_ns = clock_monotonic_ns();
    int64_t quiet_ns = MAX(PING_INTERVAL_NS, uplink->awaits_credit ? 0 : uplink->interval_ns + SECOND_NS / 2);
    timer_start(watch, on_watch, WATCH_INTERVAL_NS);
    if (uplink->is_winding_down &&
        (uplink->is_out || uplink->silent_watches >= WIND_DOWN_SILENCE_NS / WATCH_INTERVAL_NS))
        give_up_on_the_rest(uplink, uplink->is_out ? now_ns - uplink->out_since_ns : WIND_DOWN_SILENCE_NS);
    else if (!may_give_up(uplink))
        uplink->impatient_since_ns = now_ns;
    else if (now_ns - uplink->impatient_since_ns >= uplink->options.patience_ns)
        give_up(uplink, now_ns - uplink->impatient_since_ns);
    if (!connection_is_up(uplink->connection))
        return;
    if (++uplink->silent_watches > SILENCE_LIMIT_NS / WATCH_INTERVAL_NS)
        hang_up(uplink, TEXT("the aggregator has stopped answering"));
    else if (uplink->is_winding_down || now_ns - uplink->sent_ns >= quiet_ns ||
             now_ns - uplink->pinged_ns >= CLOCK_INTERVAL_NS ||
             uplink->silent_watches == PROBE_AFTER_NS / WATCH_INTERVAL_NS)
        ping(uplink);
}

static void on_up(void *context)
{
    struct uplink *uplink = context;
    uplink->sent_size = uplink->credit = 0;
    uplink->awaits_credit = false;
    uplink->silent_watches = 0;
    ping(uplink);
    wake(uplink);
}

/* Replies. */

static void apply_ack(struct uplink *uplink, struct stream *stream, const struct ack *ack)
{
    if (ack->unsaved.length && !uplink->has_said_unsaved && !uplink->options.is_quiet)
        log_say("the aggregator %.*s; carrying on, but if it crashes, what it has counted since is lost",
                TEXT_ARGS(ack->unsaved));
    uplink->has_said_unsaved = ack->unsaved.length > 0;

    /* When no checkpoint can be had, a batch is still kept for as long as there is room. */
    bool needs_room = stream->saving > stream->released;
    stream->applied = ack->applied;
    stream_release(stream, ack->unsaved.length && needs_room ? ack->applied : ack->durable);
    if (ack->renew && !stream_is_closed(stream))
        batcher_renew_names(stream->batcher);
    if (ack->ended && stream->phase == PHASE_ENDING)
        leave(uplink, stream);
}

static void handle_ack(struct uplink *uplink, const msgpack_object *message, enum message_type type)
{
    struct ack ack = ack_read(message);
    struct stream *stream = outbox_find(uplink->outbox, ack.stream);
    uplink->credit = ack.credit;
    uplink->interval_ns = uplink->options.is_live ? ack.interval_ns : 0;
    if (stream && stream->phase == PHASE_OPENING && type == MESSAGE_OPENED) {
        struct opened opened = opened_read(message);
        stream->phase = PHASE_OPEN;
        stream_resume(stream, &opened);
    }
    if (stream && stream->phase >= PHASE_OPEN)
        apply_ack(uplink, stream, &ack);
}

static void handle_refusal(struct uplink *uplink, const msgpack_object *message)
{
    struct refusal refusal = refusal_read(message);
    struct stream *stream = outbox_find(uplink->outbox, refusal.stream);
    if (refusal.stream.length && (!stream || stream->phase == PHASE_UNANNOUNCED))
        return; /* it answers a message that was under way when the stream failed */
    struct error error;
    error_format(&error, "the aggregator says: %.*s", TEXT_ARGS(refusal.text));
    if (!stream && refusal.code == REFUSAL_MALFORMED && uplink->outbox->lookups.count)
        give_up_with(uplink, -EPROTO, /* it does not know `find` */
                     "the aggregator is of an older release, which cannot tell files by their content; "
                     "restart it with this release's 'perfweir serve', which keeps its data");
    else if (!stream || refusal.code == REFUSAL_REOPEN || refusal.code == REFUSAL_FULL)
        hang_up(uplink, refusal.text);
    else if (refusal.code == REFUSAL_SUPERSEDED)
        stream_supersede(stream, error.text);
    else
        stream_fail(stream, -EBADMSG, error.text);
}

static void on_frame(void *context, struct text frame)
{
    struct uplink *uplink = context;
    struct error error;
    enum message_type type;
    const msgpack_object *message = message_read(&uplink->unpacker, frame, &type, &error);
    uplink->silent_watches = 0;
    if (!message) {
        error_format(&error, "cannot read the aggregator's reply: %s", error.text);
        hang_up(uplink, text_of(error.text));
    } else if (type == MESSAGE_ERROR) {
        handle_refusal(uplink, message);
    } else if (type == MESSAGE_CREDIT) {
        uplink->credit = as_uint(field(message, "credit"), 0);
        uplink->awaits_credit = false;
    } else if (type == MESSAGE_FOUND) {
        struct found found = found_read(message);
        end_outage(uplink);
        outbox_answer(uplink->outbox, &found);
    } else if (type == MESSAGE_ACK || type == MESSAGE_OPENED) {
        end_outage(uplink);
        handle_ack(uplink, message, type);
    }
    if (!message || type != MESSAGE_PONG)
        wake(uplink);
}

/* The owner's side. */

struct uplink *uplink_create(uv_loop_t *loop, struct budget *budget, struct outbox *outbox,
                             const struct uplink_options *options, struct error *error)
{
    static const struct connection_handlers handlers = {on_up, on_frame, on_down};
    if (!*options->endpoint_path) {
        error_format(error, "the name of the endpoint file is empty");
        return NULL;
    }
    struct uplink *uplink = budget_alloc(budget, sizeof *uplink);
    uplink->budget = uplink->frame.budget = budget;
    uplink->outbox = outbox;
    uplink->options = *options;
    uplink->session = random_number() | 1;
    uplink->connection = connection_create(loop, options->endpoint_path, &handlers, uplink);
    uplink->work = loop_idle(loop, uplink);
    uplink->retry = loop_timer(loop, uplink);
    uplink->watch = loop_timer(loop, uplink);
    outbox->wake = wake;
    outbox->context = uplink;
    begin_outage(uplink);
    error_format(&uplink->outage, "the aggregator named in %s does not answer", options->endpoint_path);
    uv_timer_start(uplink->retry, on_retry, 0, 0);
    timer_start(uplink->watch, on_watch, WATCH_INTERVAL_NS);
    return uplink;
}

void uplink_destroy(struct uplink *uplink)
{
    if (!uplink)
        return;
    uplink->outbox->wake = NULL;
    connection_destroy(uplink->connection);
    handle_drop(uplink->work);
    handle_drop(uplink->retry);
    handle_drop(uplink->watch);
    unpacker_free(&uplink->unpacker);
    buffer_free(&uplink->frame);
    budget_free(uplink->budget, uplink);
}

static void on_hurry_over(uv_timer_t *watch)
{
    give_up_on_the_rest(watch->data, HURRY_NS);
}

void uplink_wind_down(struct uplink *uplink)
{
    if (uplink->is_winding_down || uplink->is_hurried || uplink_has_given_up(uplink))
        return;
    uplink->is_winding_down = true;
    uplink->silent_watches = 0;
    timer_start(uplink->watch, on_watch, uplink->is_out ? WIND_DOWN_SILENCE_NS / 2 : WATCH_INTERVAL_NS);
    if (uv_is_active((uv_handle_t *)uplink->retry))
        timer_start(uplink->retry, on_retry, 0);
}

void uplink_hurry(struct uplink *uplink)
{
    if (uplink->is_hurried || uplink_has_given_up(uplink))
        return;
    uplink->is_hurried = true;
    timer_start(uplink->watch, on_hurry_over, HURRY_NS);
    if (uv_is_active((uv_handle_t *)uplink->retry))
        timer_start(uplink->retry, on_retry, 0);
}

int64_t uplink_interval_ns(const struct uplink *uplink)
{
    return uplink->interval_ns;
}

bool uplink_is_connected(const struct uplink *uplink)
{
    return !uplink->is_out;
}

bool uplink_has_given_up(const struct uplink *uplink)
{
    return uplink->outbox->has_given_up;
}

bool uplink_is_finished(const struct uplink *uplink)
{
    return uplink_has_given_up(uplink) || outbox_is_done(uplink->outbox);
}

int uplink_result(const struct uplink *uplink, struct error *error)
{
    if (uplink->outbox->status)
        *error = uplink->outbox->failure;
    return uplink->outbox->status;
}
