/* Exactly once: a stream has at most one lease, and a lease takes only the batch after the last that was applied. The
 * sequence number is part of the model, so a checkpoint holds the totals and the mark of one instant. */
#include <errno.h>
#include <inttypes.h>

#include "aggregator/server/parts.h"

#define SPARSE_ACK_INTERVAL_NS (2500 * MILLISECOND_NS)

static struct text key_of(const struct model_stream *stream)
{
    return (struct text){stream->key, stream->key_length};
}

static struct ack marks_of(struct server *server, const struct lease *lease)
{
    return (struct ack){
        .stream = key_of(lease->stream),
        .applied = lease->stream->applied,
        .durable = lease->durable.applied,
        .credit = credit_top_up(&server->credit, &lease->peer->account, server->agent_count),
        .interval_ns = batch_interval_interval_ns(&server->batch_interval),
        .ended = lease->durable.ended,
        .renew = lease->stream->wants_renewal,
        .unsaved = server->saver.is_failing ? text_of(server->saver.failure.text) : TEXT(""),
    };
}

static void acknowledge(struct server *server, const struct lease *lease)
{
    struct ack ack = marks_of(server, lease);
    ack_pack(&server->reply, &ack);
    peer_reply(server, lease->peer);
    lease->peer->acknowledged_ns = server->now_ns;
}

/* A reply costs nearly as much as a small batch. */
static bool needs_acknowledgement(const struct server *server, const struct lease *lease, size_t batch_size)
{
    return !lease->is_sparse || credit_held(&lease->peer->account) < 2 * batch_size || lease->stream->wants_renewal ||
           server->saver.is_failing || server->now_ns - lease->peer->acknowledged_ns >= SPARSE_ACK_INTERVAL_NS;
}

void lease_destroy(struct server *server, struct lease *lease)
{
    if (!lease->has_ended)
        server->interrupted_ns = server->now_ns;
    lease->stream->link = NULL;
    lease->stream->disconnected = true;
    LIST_REMOVE(lease, siblings);
    server->lease_count--;
    budget_free(NULL, lease);
}

static struct lease *lease_create(struct server *server, struct peer *peer, struct model_stream *stream,
                                  uint64_t durable)
{
    struct lease *lease = budget_alloc(NULL, sizeof *lease);
    *lease = (struct lease){.peer = peer, .stream = stream, .saving.applied = durable, .durable.applied = durable};
    LIST_INSERT_HEAD(&peer->leases, lease, siblings);
    server->lease_count++;
    stream->link = lease;
    stream->disconnected = false;
    stream->heard_ns = server->now_ns;
    return lease;
}

static void refuse_superseded(struct server *server, struct peer *peer, struct text key)
{
    peer_refuse(server, peer, REFUSAL_SUPERSEDED, key, "another agent has taken over sending the same file");
}

static void refuse_unopened(struct server *server, struct peer *peer, struct text key)
{
    peer_refuse(server, peer, REFUSAL_REOPEN, key, "the stream is not open on this connection; send `open` first");
}

/* Takes the stream from its present lease, if the newcomer has the better claim. */
static bool displace(struct server *server, struct lease *lease, struct peer *peer, const struct open *open)
{
    bool is_same_agent = lease->stream->session == open->session;
    if (peer->descriptor < 0) { /* a late word from a connection that has closed */
        refuse_unopened(server, peer, open->stream);
        return false;
    }
    if (open->resume && !is_same_agent && lease->peer->descriptor >= 0) {
        refuse_superseded(server, peer, open->stream);
        return false;
    }
    if (!is_same_agent)
        refuse_superseded(server, lease->peer, open->stream);
    lease_destroy(server, lease);
    return true;
}

int streams_take_open(struct server *server, const struct request *request, struct error *error)
{
    struct peer *peer = request->peer;
    struct open open;
    if (open_read(request->message, &open, error) < 0)
        return -EBADMSG;
    offset_learn(&peer->offset, open.clock_ns, server->now_ns);

    struct model_stream *stream = model_find_stream(server->model, open.stream);
    uint64_t durable = stream && stream->heard_ns < server->saver.saved_ns ? stream->applied : 0;
    if (stream && stream->link && !displace(server, stream->link, peer, &open))
        return 0;
    stream = model_open_stream(server->model, open.stream, server->now_ns, error);
    if (!stream) {
        log_limited(&server->complaints, "refused a stream: %s", error->text);
        model_note_loss(server->model,
                        (struct loss){LOSS_REJECTED, UNIT_STREAM, TEXT("a stream found no room in --memory"), 1});
        peer_refuse(server, peer, REFUSAL_REFUSED, open.stream, error->text);
        return 0;
    }
    bool same_session = stream->session == open.session;
    if (!same_session && LIST_EMPTY(&peer->leases)) {
        server->agents_seen++;
        server->joined_ns = server->now_ns;
    }
    stream->session = open.session;
    stream->resumable = open.resumable;
    struct lease *lease = lease_create(server, peer, stream, durable);
    lease->is_sparse = open.sparse;
    struct opened opened = {marks_of(server, lease), same_session, stream->records,
                            (struct text){stream->position, stream->position_size}};
    opened_pack(&server->reply, &opened);
    peer_reply(server, peer);
    return 0;
}

int streams_take_find(struct server *server, const struct request *request, struct error *error)
{
    struct checker checker = {.error = error};
    struct found found = {.key = check_text(&checker, request->message, "key", STREAM_KEY_LENGTH_MAX)};
    if (!found.key.length)
        check_fail(&checker, "`find` needs a `key` that is not empty");
    if (checker.status)
        return checker.status;
    struct model_stream *stream = model_resolve_stream(server->model, found.key);
    if (stream) {
        const struct lease *lease = stream->link;
        found.stream = key_of(stream);
        found.position = (struct text){stream->position, stream->position_size};
        found.note = (struct text){stream->note, stream->note_size};
        found.has_ended = model_stream_has_ended(stream);
        found.is_leased = !found.has_ended && lease && lease->peer->descriptor >= 0;
    }
    found_pack(&server->reply, &found);
    peer_reply(server, request->peer);
    return 0;
}

/* NULL if the peer does not own the stream. */
static struct lease *find_lease(struct server *server, const struct peer *peer, struct text key)
{
    struct lease *lease = LIST_FIRST(&peer->leases);
    if (lease && text_equals(key_of(lease->stream), key))
        return lease;
    struct model_stream *stream = model_find_stream(server->model, key);
    lease = stream ? stream->link : NULL;
    return lease && lease->peer == peer ? lease : NULL;
}

/* An agent's times are never later than now, whatever its clock has done since the last ping. */
static void move_to_own_clock(struct batch_header *header, int64_t offset_ns, int64_t now_ns)
{
    int64_t length_ns = header->to_ns - header->from_ns;
    header->to_ns = MAX(0, MIN(header->to_ns + offset_ns, now_ns));
    header->from_ns = MAX(0, header->to_ns - length_ns);
}

int streams_take_batch(struct server *server, const struct request *request, struct error *error)
{
    struct peer *peer = request->peer;
    credit_spend(&server->credit, &peer->account, request->size);
    struct batch_header header;
    if (batch_header_read(request->message, &header, error) < 0)
        return -EBADMSG;
    struct lease *lease = find_lease(server, peer, header.stream);
    if (!lease || lease->has_ended) {
        refuse_unopened(server, peer, header.stream);
        return 0;
    }
    struct model_stream *stream = lease->stream;
    if (header.sequence > stream->applied + 1)
        return error_set(error, EBADMSG, "batch %" PRIu64 " cannot follow batch %" PRIu64, header.sequence,
                         stream->applied);
    stream->heard_ns = server->now_ns;
    move_to_own_clock(&header, peer->offset.value_ns, server->now_ns);
    if (header.sequence <= stream->applied) {
        model_note_loss(server->model, (struct loss){LOSS_DUPLICATE, UNIT_BATCH, TEXT("batches that came again"), 1,
                                                     model_stream_job(stream)});
    } else if (model_apply(server->model, stream, &header, request->message, server->now_ns, error) < 0) {
        error_format(error, "batch %" PRIu64 " is refused: %s", header.sequence, error->text);
        log_limited(&server->complaints, "%s", error->text);
        peer_refuse(server, peer, REFUSAL_REFUSED, header.stream, error->text);
        lease_destroy(server, lease);
        return 0;
    }
    if (needs_acknowledgement(server, lease, request->size))
        acknowledge(server, lease);
    return 0;
}

static struct lease *lease_named_in(struct server *server, const struct request *request)
{
    struct text key = text_head(as_text(field(request->message, "stream")), STREAM_KEY_LENGTH_MAX + 1);
    struct lease *lease = find_lease(server, request->peer, key);
    if (!lease)
        refuse_unopened(server, request->peer, key);
    return lease;
}

int streams_take_save(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct lease *lease = lease_named_in(server, request);
    if (!lease)
        return 0;
    bool is_saved = lease->durable.applied == lease->stream->applied;
    if (is_saved || server->saver.is_failing)
        acknowledge(server, lease);
    else
        lease->awaits_checkpoint = true;
    if (is_saved)
        return 0;
    server->backlog_ns = server->now_ns;
    saver_request(server, URGENCY_SPOOL);
    return 0;
}

int streams_take_end(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct lease *lease = lease_named_in(server, request);
    if (!lease)
        return 0;
    if (!lease->has_ended)
        model_end_stream(server->model, lease->stream, server->now_ns);
    lease->has_ended = lease->awaits_checkpoint = true;
    if (lease->is_sparse)
        acknowledge(server, lease); /* for an agent that cannot wait for the checkpoint */
    saver_request(server, URGENCY_END);
    return 0;
}

/* Only now may an ended stream be forgotten: until the agent knows of the checkpoint, it may send it all again. */
int streams_take_leave(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct lease *lease = find_lease(server, request->peer, as_text(field(request->message, "stream")));
    if (!lease)
        return 0;
    struct model_stream *stream = lease->stream;
    bool is_spent = lease->durable.ended && !stream->resumable;
    lease_destroy(server, lease);
    if (is_spent)
        model_drop_stream(server->model, stream, server->now_ns);
    return 0;
}

void streams_note_image(struct server *server)
{
    struct lease *lease;
    array_each (peer, &server->peers)
        LIST_FOREACH (lease, &(*peer)->leases, siblings)
            lease->saving = (struct marks){lease->stream->applied, lease->has_ended};
}

void streams_note_outcome(struct server *server, bool is_saved)
{
    struct lease *lease;
    array_each (peer, &server->peers)
        LIST_FOREACH (lease, &(*peer)->leases, siblings) {
            if (is_saved)
                lease->durable.applied = lease->saving.applied;
            lease->durable.ended = lease->saving.ended;
            if (lease->awaits_checkpoint)
                acknowledge(server, lease);
            /* One who asked while this checkpoint was being written hears of the next as well. */
            lease->awaits_checkpoint &=
                lease->saving.applied < lease->stream->applied || lease->saving.ended != lease->has_ended;
        }
}
