#include "aggregator/server/parts.h"

static request_handler *const handlers[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_OPEN] = streams_take_open, [MESSAGE_BATCH] = streams_take_batch, [MESSAGE_SAVE] = streams_take_save,
    [MESSAGE_END] = streams_take_end,   [MESSAGE_LEAVE] = streams_take_leave, [MESSAGE_PING] = peers_take_ping,
    [MESSAGE_WANT] = peers_take_want,   [MESSAGE_QUERY] = answers_take_query, [MESSAGE_FIND] = streams_take_find,
};

static void reject(struct server *server, const struct request *request, struct error *error)
{
    error_format(error, "a message is malformed: %s", error->text);
    log_limited(&server->complaints, "%s", error->text);
    model_note_loss(server->model, (struct loss){LOSS_REJECTED, UNIT_MESSAGE, TEXT("malformed messages"), 1});
    struct text stream = text_head(as_text(field(request->message, "stream")), STREAM_KEY_LENGTH_MAX);
    peer_refuse(server, request->peer, REFUSAL_MALFORMED, stream, error->text);
}

void requests_take(void *context, zmq_msg_t *frames, size_t count)
{
    struct server *server = context;
    struct error error;
    enum message_type type = MESSAGE_ERROR;
    server_read_clock(server);
    struct request request = {.size = zmq_msg_size(&frames[1])};
    if (count == 2)
        request.message = message_read(&server->unpacker, frame_text(&frames[1]), &type, &error);
    else
        error_format(&error, "it has several frames");
    request.peer = peer_of(server, frames, request.message && type != MESSAGE_QUERY);
    if (!request.peer)
        return;
    if (request.message && !handlers[type])
        error_format(&error, "only an aggregator sends that `type`");
    if (!request.message || !handlers[type] || handlers[type](server, &request, &error) < 0)
        reject(server, &request, &error);
    peers_grant(server);
    server_pause(server, server->saver.image && model_is_pinned(server->model));
}
