/* Exactly once: a stream has at most one link, and a link takes only the batch after the last that was applied. The
 * sequence number is part of the model, so a checkpoint holds the totals and the mark of one instant. */
#include <errno.h>
#include <inttypes.h>

#include "aggregator/parts.h"

static struct text key_of(const struct model_stream *stream)
{
    return (struct text){stream->key, stream->key_length};
}

static struct ack marks_of(struct server *server, const struct link *link)
{
    return (struct ack){
        .stream = key_of(link->stream),
        .applied = link->stream->applied,
        .durable = link->durable.applied,
        .credit = credit_top_up(&server->credit, &link->peer->account, server->agent_count),
        .ended = link->durable.ended,
        .renew = link->stream->wants_renewal,
        .unsaved = server->saver.is_failing ? text_of(server->saver.failure.text) : TEXT(""),
    };
}

static void acknowledge(struct server *server, const struct link *link)
{
    struct ack ack = marks_of(server, link);
    ack_pack(&server->reply, &ack);
    peer_reply(server, link->peer);
}

void link_destroy(struct server *server, struct link *link)
{
    if (!link->has_ended)
        server->interrupted_ns = server->now_ns;
    link->stream->link = NULL;
    link->stream->disconnected = true;
    LIST_REMOVE(link, siblings);
    server->link_count--;
    budget_free(NULL, link);
}

static struct link *link_create(struct server *server, struct peer *peer, struct model_stream *stream, uint64_t durable)
{
    struct link *link = budget_alloc(NULL, sizeof *link);
    *link = (struct link){.peer = peer, .stream = stream, .saving.applied = durable, .durable.applied = durable};
    LIST_INSERT_HEAD(&peer->links, link, siblings);
    server->link_count++;
    stream->link = link;
    stream->disconnected = false;
    stream->heard_ns = server->now_ns;
    return link;
}

static void refuse_superseded(struct server *server, struct peer *peer, struct text key)
{
    peer_refuse(server, peer, REFUSAL_SUPERSEDED, key, "another agent has taken over sending the same file");
}

static void refuse_unopened(struct server *server, struct peer *peer, struct text key)
{
    peer_refuse(server, peer, REFUSAL_REOPEN, key, "the stream is not open on this connection; send `open` first");
}

/* Takes the stream from its present link, if the newcomer has the better claim. */
static bool displace(struct server *server, struct link *link, struct peer *peer, const struct open *open)
{
    bool is_same_agent = link->stream->session == open->session;
    bool is_stale = peer->descriptor < 0 || (open->resume && !is_same_agent && link->peer->descriptor >= 0);
    if (is_stale) {
        refuse_superseded(server, peer, open->stream);
        return false;
    }
    if (!is_same_agent)
        refuse_superseded(server, link->peer, open->stream);
    link_destroy(server, link);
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
        peer_refuse(server, peer, REFUSAL_REFUSED, open.stream, error->text);
        return 0;
    }
    bool same_session = stream->session == open.session;
    if (!same_session && LIST_EMPTY(&peer->links)) {
        server->agents_seen++;
        server->joined_ns = server->now_ns;
    }
    stream->session = open.session;
    stream->resumable = open.resumable;
    struct opened opened = {marks_of(server, link_create(server, peer, stream, durable)), same_session, stream->records,
                            (struct text){stream->position, stream->position_size}};
    opened_pack(&server->reply, &opened);
    peer_reply(server, peer);
    return 0;
}

/* NULL if the peer does not own the stream. */
static struct link *find_link(struct server *server, const struct peer *peer, struct text key)
{
    struct link *link = LIST_FIRST(&peer->links);
    if (link && text_equals(key_of(link->stream), key))
        return link;
    struct model_stream *stream = model_find_stream(server->model, key);
    link = stream ? stream->link : NULL;
    return link && link->peer == peer ? link : NULL;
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
    struct link *link = find_link(server, peer, header.stream);
    if (!link || link->has_ended) {
        refuse_unopened(server, peer, header.stream);
        return 0;
    }
    struct model_stream *stream = link->stream;
    if (header.sequence > stream->applied + 1)
        return error_set(error, EBADMSG, "batch %" PRIu64 " cannot follow batch %" PRIu64, header.sequence,
                         stream->applied);
    stream->heard_ns = server->now_ns;
    move_to_own_clock(&header, peer->offset.value_ns, server->now_ns);
    if (header.sequence <= stream->applied) {
        model_note_loss(server->model, LOSS_DUPLICATE, "batches that came again", 1);
    } else if (model_apply(server->model, stream, &header, request->message, server->now_ns, error) < 0) {
        error_format(error, "batch %" PRIu64 " is refused: %s", header.sequence, error->text);
        log_limited(&server->complaints, "%s", error->text);
        peer_refuse(server, peer, REFUSAL_REFUSED, header.stream, error->text);
        link_destroy(server, link);
        return 0;
    }
    acknowledge(server, link);
    return 0;
}

static struct link *link_named_in(struct server *server, const struct request *request)
{
    struct text key = text_head(as_text(field(request->message, "stream")), STREAM_KEY_LENGTH_MAX + 1);
    struct link *link = find_link(server, request->peer, key);
    if (!link)
        refuse_unopened(server, request->peer, key);
    return link;
}

int streams_take_save(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct link *link = link_named_in(server, request);
    if (!link)
        return 0;
    bool is_saved = link->durable.applied == link->stream->applied;
    if (is_saved || server->saver.is_failing)
        acknowledge(server, link);
    else
        link->awaits_checkpoint = true;
    if (!is_saved)
        saver_request(server, URGENCY_SPOOL);
    return 0;
}

int streams_take_end(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct link *link = link_named_in(server, request);
    if (!link)
        return 0;
    if (!link->has_ended)
        model_end_stream(server->model, link->stream, server->now_ns);
    link->has_ended = link->awaits_checkpoint = true;
    saver_request(server, URGENCY_END);
    return 0;
}

/* Only now may an ended stream be forgotten: until the agent knows of the checkpoint, it may send it all again. */
int streams_take_leave(struct server *server, const struct request *request, struct error *error)
{
    (void)error;
    struct link *link = find_link(server, request->peer, as_text(field(request->message, "stream")));
    if (!link)
        return 0;
    struct model_stream *stream = link->stream;
    bool is_spent = link->durable.ended && !stream->resumable;
    link_destroy(server, link);
    if (is_spent)
        model_drop_stream(server->model, stream, server->now_ns);
    return 0;
}

void streams_note_image(struct server *server)
{
    struct link *link;
    array_each (peer, &server->peers)
        LIST_FOREACH (link, &(*peer)->links, siblings)
            link->saving = (struct marks){link->stream->applied, link->has_ended};
}

void streams_note_outcome(struct server *server, bool is_saved)
{
    struct link *link;
    array_each (peer, &server->peers)
        LIST_FOREACH (link, &(*peer)->links, siblings) {
            if (is_saved)
                link->durable.applied = link->saving.applied;
            link->durable.ended = link->saving.ended;
            if (link->awaits_checkpoint)
                acknowledge(server, link);
            /* One who asked while this checkpoint was being written hears of the next as well. */
            link->awaits_checkpoint &=
                link->saving.applied < link->stream->applied || link->saving.ended != link->has_ended;
        }
}
