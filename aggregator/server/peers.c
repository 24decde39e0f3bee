#include <errno.h>

#include "aggregator/server/parts.h"
#include "base/units.h"

#define IDLE_LIMIT_NS (60 * SECOND_NS)
#define STRANGER_LIMIT_NS (10 * SECOND_NS)
#define MARK_INTERVAL_NS (100 * MILLISECOND_NS)

/* A closed connection's last messages have been handled by then, however busy the socket is. */
enum { CLOSING_TICKS_MAX = 50 };

void peer_reply(struct server *server, struct peer *peer)
{
    int status = socket_send(server->socket, (struct text){peer->id, peer->id_size}, true);
    if (status == 0)
        socket_send(server->socket, buffer_text(&server->reply), false);
    peer->is_stuck |= status < 0;
}

void peer_share(struct server *server, struct peer *peer, zmq_msg_t *frame)
{
    int status = socket_send(server->socket, (struct text){peer->id, peer->id_size}, true);
    if (status == 0)
        socket_send_shared(server->socket, frame);
    peer->is_stuck |= status < 0;
}

void peer_refuse(struct server *server, struct peer *peer, enum refusal_code code, struct text stream, const char *text)
{
    refusal_pack(&server->reply, &(struct refusal){code, stream, text_of(text)});
    peer_reply(server, peer);
}

static bool has_seat(const struct server *server, bool is_agent)
{
    size_t seats = server->ceiling.peer_count_max;
    return server->peers.count < seats && (!is_agent || server->agent_count + VIEWER_SEATS < seats);
}

/* It stays a stranger, which the listener will hang up on. */
static void turn_away(struct server *server, struct peer *peer)
{
    struct error error;
    if (server->ceiling.is_short_of_descriptors)
        error_format(&error, "the aggregator has descriptors for only %zu connections; raise its `ulimit -Hn`",
                     server->ceiling.peer_count_max);
    else
        error_format(&error, "the aggregator's --memory %s holds only %zu connections; restart it with more",
                     size_label(server->ceiling.cap).text, server->ceiling.peer_count_max);
    log_limited(&server->complaints, "refused a connection: %s", error.text);
    peer_refuse(server, peer, REFUSAL_FULL, TEXT(""), error.text);
}

static struct peer *admit(struct server *server, zmq_msg_t *frames, bool is_agent)
{
    struct text id = frame_text(&frames[0]);
    struct peer *peer = budget_alloc(NULL, sizeof *peer + id.length);
    peer->id_size = id.length;
    memcpy(peer->id, id.bytes, id.length);
    if (!has_seat(server, is_agent)) {
        turn_away(server, peer);
        if (is_agent)
            model_note_loss(server->model, (struct loss){LOSS_REJECTED, UNIT_CONNECTION,
                                                         TEXT("an agent's attempts to connect found no room"), 1});
        budget_free(NULL, peer);
        return NULL;
    }
    peer->descriptor = listener_claim(server->listener, &frames[1], peer);
    peer->place = (uint32_t)server->peers.count;
    *array_push(NULL, &server->peers) = peer;
    map_put(&server->peer_places, text_hash(id, 0), peer->place);
    server->budget.limit = ceiling_model_limit(&server->ceiling, server->peers.count);
    return peer;
}

struct peer *peer_of(struct server *server, zmq_msg_t *frames, bool is_agent)
{
    uint32_t place = map_get(&server->peer_places, text_hash(frame_text(&frames[0]), 0));
    struct peer *peer = place == MAP_ABSENT ? admit(server, frames, is_agent) : server->peers.items[place];
    if (!peer)
        return NULL;
    if (is_agent && !peer->is_agent) {
        peer->is_agent = true;
        connect_storm_note_arrival(&server->connect_storm, ++server->agent_count, server->now_ns);
    }
    peer->heard_ns = server->now_ns;
    if (server->now_ns - peer->marked_ns >= MARK_INTERVAL_NS) {
        peer->marked_ns = server->now_ns;
        struct lease *lease;
        LIST_FOREACH (lease, &peer->leases, siblings)
            lease->stream->heard_ns = server->now_ns;
    }
    return peer;
}

void peer_on_closed(void *peer)
{
    ((struct peer *)peer)->descriptor = -1;
}

void peer_destroy(struct server *server, struct peer *peer)
{
    while (!LIST_EMPTY(&peer->leases))
        lease_destroy(server, LIST_FIRST(&peer->leases));
    answers_forget(server, peer);
    credit_close(&server->credit, &peer->account);
    listener_hang_up(server->listener, peer->descriptor);
    server->agent_count -= peer->is_agent;

    struct peer *last = server->peers.items[--server->peers.count];
    last->place = peer->place;
    server->peers.items[last->place] = last;
    map_put(&server->peer_places, text_hash((struct text){last->id, last->id_size}, 0), last->place);
    map_remove(&server->peer_places, text_hash((struct text){peer->id, peer->id_size}, 0));
    budget_free(NULL, peer);
}

static bool is_over(struct server *server, struct peer *peer)
{
    if (peer->descriptor < 0)
        return peer->ticks_closed++ >= (socket_is_drained(server->socket) ? 1 : CLOSING_TICKS_MAX);
    return peer->is_stuck || server->now_ns - peer->heard_ns > IDLE_LIMIT_NS ||
           (credit_is_hoarded(&server->credit, &peer->account) && server->now_ns - peer->granted_ns > SILENCE_LIMIT_NS);
}

void peers_sweep(struct server *server)
{
    listener_limit_strangers(server->listener, ceiling_stranger_limit(&server->ceiling, server->peers.count));
    /* A stranger can make ZeroMQ hold a frame's worth of handshake. */
    listener_expire(server->listener, server->ceiling.is_reached ? 0 : STRANGER_LIMIT_NS);
    for (size_t i = server->peers.count; i-- > 0;)
        if (is_over(server, server->peers.items[i]))
            peer_destroy(server, server->peers.items[i]);
    server->credit.is_withheld = connect_storm_is_on(&server->connect_storm, server->now_ns);
    peers_grant(server);
}

void peers_grant(struct server *server)
{
    for (struct peer *peer; (peer = (struct peer *)credit_grant(&server->credit));) {
        struct packer packer = message_begin(&server->reply, MESSAGE_CREDIT);
        pack_uint(&packer, "credit", peer->account.limit);
        pack_end(&packer);
        peer->granted_ns = server->now_ns;
        peer_reply(server, peer);
    }
}

int peers_take_want(struct server *server, const struct request *request, struct error *error)
{
    struct checker checker = {.error = error};
    size_t size = (size_t)check_int(&checker, request->message, "size", 1, FRAME_SIZE_MAX, REQUIRED);
    if (checker.status)
        return checker.status;
    if (size > FRAME_SIZE_MAX / 2 || !TAILQ_EMPTY(&server->credit.queue))
        server->backlog_ns = server->now_ns;
    credit_want(&server->credit, &request->peer->account, size);
    return 0;
}

int peers_take_ping(struct server *server, const struct request *request, struct error *error)
{
    struct checker checker = {.error = error};
    int64_t clock_ns = check_clock(&checker, request->message);
    if (checker.status)
        return checker.status;
    offset_learn(&request->peer->offset, clock_ns, server->now_ns);
    struct packer packer = message_begin(&server->reply, MESSAGE_PONG);
    pack_end(&packer);
    peer_reply(server, request->peer);
    return 0;
}
