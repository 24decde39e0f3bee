#include "aggregator/server/requests.h"

#include <errno.h>

struct handlers handlers_create(struct server_context *context, struct checkpoint *checkpoint, struct lock *lock)
{
    struct streams *streams = streams_create(context);
    return (struct handlers){context, peers_create(context), streams, queries_create(context),
                             saver_create(context, streams, checkpoint, lock)};
}

void handlers_drop_peer(struct handlers *handlers, struct peer *peer)
{
    streams_drop_peer(handlers->streams, peer);
    queries_drop_peer(handlers->queries, peer);
    peer_destroy(peer);
}

void handlers_destroy(struct handlers *handlers)
{
    while (peers_count(handlers->peers)) {
        peer_on_closed(peers_at(handlers->peers, 0));
        handlers_drop_peer(handlers, peers_at(handlers->peers, 0));
    }
    saver_destroy(handlers->saver);
    queries_destroy(handlers->queries);
    streams_destroy(handlers->streams);
    peers_destroy(handlers->peers);
}

static void reject(struct server_context *context, const struct request *request, struct error *error)
{
    error_format(error, "a message is malformed: %s", error->text);
    log_limited(&context->complaints, "%s", error->text);
    model_note_loss(context->model, (struct loss){LOSS_REJECTED, UNIT_MESSAGE, TEXT("malformed messages"), 1});
    struct text stream = text_head(as_text(field(request->message, "stream")), STREAM_KEY_LENGTH_MAX);
    peer_refuse(request->peer, REFUSAL_MALFORMED, stream, error->text);
}

static int route(struct handlers *handlers, struct request *request, struct error *error)
{
    if (request->type >= REQUEST_TYPE_COUNT)
        return error_set(error, EBADMSG, "only an aggregator sends that `type`");
    if (request->type == MESSAGE_PING)
        return peer_handle_ping(request->peer, request->message, error);
    if (request->type == MESSAGE_WANT)
        return peer_handle_want(request->peer, request->message, error);
    if (request->type == MESSAGE_QUERY)
        return queries_handle(handlers->queries, request->peer, request->message, error);
    return streams_handle(handlers->streams, request, error);
}

void requests_handle(void *context, zmq_msg_t *frames, size_t count)
{
    struct handlers *handlers = context;
    struct error error;
    server_read_clock(handlers->context);
    struct request request = {.size = zmq_msg_size(&frames[1])};
    if (count == 2)
        request.message = message_read(&handlers->context->unpacker, frame_text(&frames[1]), &request.type, &error);
    else
        error_format(&error, "it has several frames");
    request.peer = peers_admit(handlers->peers, frames, request.message && request.type != MESSAGE_QUERY);
    if (!request.peer)
        return;
    streams_note_heard(handlers->streams, request.peer);
    if (!request.message || route(handlers, &request, &error) < 0)
        reject(handlers->context, &request, &error);
    saver_request(handlers->saver, request.urgency);
    peers_grant(handlers->peers);
    saver_apply_backpressure(handlers->saver);
}
