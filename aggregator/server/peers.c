#include "aggregator/server/peers.h"

#include <assert.h>

#include "aggregator/server/overload.h"
#include "base/keyed.h"
#include "base/units.h"

#define BEHIND_WARNING \
    "the aggregator is behind its agents: totals will be exact, but the latest seconds are not yet in"
#define IDLE_LIMIT_NS (60 * SECOND_NS)

/* The longest wait for a closed connection's last messages. */
enum { CLOSING_TICKS_MAX = 50 };

struct peer_table {
    struct server_context *context;
    KEYED(struct peer *) all; /* by the hash of the routing id */
    size_t agent_count;
    struct credit credit;
    struct connect_storm storm;
    struct batch_interval batch_interval;
    struct lag lag;
};

struct peer_table *peers_create(struct server_context *context)
{
    struct peer_table *peers = budget_alloc(NULL, sizeof *peers);
    peers->context = context;
    credit_init(&peers->credit, context->ceiling.credit_size);
    return peers;
}

void peers_destroy(struct peer_table *peers)
{
    assert(!peers->agent_count && !peers->credit.lent);
    keyed_free(&peers->all);
    budget_free(NULL, peers);
}

size_t peers_count(const struct peer_table *peers)
{
    return peers->all.count;
}

struct peer *peers_at(const struct peer_table *peers, size_t index)
{
    return peers->all.items[index];
}

static struct text id_of(const struct peer *peer)
{
    return (struct text){peer->id, peer->id_size};
}

/* Sends the routing frame. If this succeeds, so will the frame that follows. */
static bool begin_reply(struct peer *peer)
{
    int status = socket_send(peer->table->context->socket, id_of(peer), true);
    peer->is_stuck |= status < 0;
    return status == 0;
}

void peer_reply(struct peer *peer)
{
    if (begin_reply(peer))
        socket_send(peer->table->context->socket, buffer_text(&peer->table->context->reply), false);
}

void peer_share(struct peer *peer, zmq_msg_t *frame)
{
    if (begin_reply(peer))
        socket_send_shared(peer->table->context->socket, frame);
}

void peer_refuse(struct peer *peer, enum refusal_code code, struct text stream, const char *text)
{
    refusal_pack(&peer->table->context->reply, &(struct refusal){code, stream, text_of(text)});
    peer_reply(peer);
}

/* The connection stays pending, so the listener will close it. */
static void refuse_as_full(struct server_context *context, struct peer *peer)
{
    struct error error;
    if (context->ceiling.is_short_of_descriptors)
        error_format(&error, "the aggregator has descriptors for only %zu connections; raise its `ulimit -Hn`",
                     context->ceiling.peer_count_max);
    else
        error_format(&error, "the aggregator's --memory %s holds only %zu connections; restart it with more",
                     size_label(context->ceiling.cap).text, context->ceiling.peer_count_max);
    log_limited(&context->complaints, "refused a connection: %s", error.text);
    peer_refuse(peer, REFUSAL_FULL, TEXT(""), error.text);
}

static struct peer *add_peer(struct peer_table *peers, zmq_msg_t *frames, bool is_agent)
{
    struct server_context *context = peers->context;
    struct text id = frame_text(&frames[0]);
    struct peer *peer = budget_alloc(NULL, sizeof *peer + id.length);
    peer->table = peers;
    peer->id_size = id.length;
    memcpy(peer->id, id.bytes, id.length);
    size_t count_max = context->ceiling.peer_count_max;
    if (peers->all.count >= count_max || (is_agent && peers->agent_count + VIEWER_RESERVE >= count_max)) {
        refuse_as_full(context, peer);
        if (is_agent)
            model_note_loss(context->model, (struct loss){LOSS_REJECTED, UNIT_CONNECTION,
                                                          TEXT("an agent's attempts to connect found no room"), 1});
        budget_free(NULL, peer);
        return NULL;
    }
    peer->descriptor = listener_claim(context->listener, &frames[1], peer);
    *keyed_add(&peers->all, text_hash(id, 0)) = peer;
    context->budget.limit = ceiling_model_limit(&context->ceiling, peers->all.count);
    return peer;
}

struct peer *peers_admit(struct peer_table *peers, zmq_msg_t *frames, bool is_agent)
{
    struct peer **known = keyed_find(&peers->all, text_hash(frame_text(&frames[0]), 0));
    struct peer *peer = known ? *known : add_peer(peers, frames, is_agent);
    if (!peer)
        return NULL;
    peer->heard_ns = peers->context->now_ns;
    if (is_agent && !peer->is_agent) {
        peer->is_agent = true;
        connect_storm_note_arrival(&peers->storm, ++peers->agent_count, peer->heard_ns);
    }
    return peer;
}

void peer_on_closed(void *peer)
{
    ((struct peer *)peer)->descriptor = -1;
}

void peer_destroy(struct peer *peer)
{
    struct peer_table *peers = peer->table;
    credit_close(&peers->credit, &peer->account);
    listener_hang_up(peers->context->listener, peer->descriptor);
    peers->agent_count -= peer->is_agent;
    uint64_t key = text_hash(id_of(peer), 0), last_key = text_hash(id_of(peers_at(peers, peers->all.count - 1)), 0);
    keyed_remove(&peers->all, keyed_index(&peers->all, key), key, last_key);
    budget_free(NULL, peer);
}

bool peer_has_expired(struct peer *peer)
{
    const struct server_context *context = peer->table->context;
    if (peer->descriptor < 0)
        return peer->ticks_closed++ >= (socket_is_drained(context->socket) ? 1 : CLOSING_TICKS_MAX);
    return peer->is_stuck || context->now_ns - peer->heard_ns > IDLE_LIMIT_NS ||
           (credit_is_hoarded(&peer->table->credit, &peer->account) &&
            context->now_ns - peer->granted_ns > SILENCE_LIMIT_NS);
}

void peers_review(struct peer_table *peers)
{
    struct server_context *context = peers->context;
    peers->credit.is_withheld = connect_storm_is_on(&peers->storm, context->now_ns);
    batch_interval_review(&peers->batch_interval, peers->agent_count, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
                          context->now_ns);
    lag_review(&peers->lag, peers->agent_count, context->now_ns);
    if (!*context->save_failure.text)
        model_set_warning(context->model, peers->lag.is_behind ? BEHIND_WARNING : NULL);
    ceiling_measure(&context->ceiling);
    context->budget.limit = ceiling_model_limit(&context->ceiling, peers->all.count);
}

void peers_grant(struct peer_table *peers)
{
    for (struct peer *peer; (peer = (struct peer *)credit_grant(&peers->credit));) {
        struct packer packer = message_begin(&peers->context->reply, MESSAGE_CREDIT);
        pack_uint(&packer, "credit", peer->account.limit);
        pack_end(&packer);
        peer->granted_ns = peers->context->now_ns;
        peer_reply(peer);
    }
}

void peer_spend_credit(struct peer *peer, size_t size)
{
    credit_spend(&peer->table->credit, &peer->account, size);
}

void peer_note_batch(struct peer *peer, int64_t from_ns)
{
    lag_note_batch(&peer->table->lag, from_ns, peer->table->context->now_ns);
}

void peer_fill_ack(struct peer *peer, struct ack *ack)
{
    ack->credit = credit_top_up(&peer->table->credit, &peer->account, peer->table->agent_count);
    ack->interval_ns = batch_interval_ns(&peer->table->batch_interval);
}

int peer_handle_want(struct peer *peer, const msgpack_object *message, struct error *error)
{
    struct peer_table *peers = peer->table;
    struct checker checker = {.error = error};
    size_t size = (size_t)check_int(&checker, message, "size", 1, FRAME_SIZE_MAX, REQUIRED);
    if (checker.status)
        return checker.status;
    if (size > FRAME_SIZE_MAX / 2)
        peers->context->backlog_ns = peers->context->now_ns;
    if (!TAILQ_EMPTY(&peers->credit.queue))
        peers->context->queued_ns = peers->context->now_ns;
    credit_want(&peers->credit, &peer->account, size);
    return 0;
}

int peer_handle_ping(struct peer *peer, const msgpack_object *message, struct error *error)
{
    struct checker checker = {.error = error};
    int64_t clock_ns = check_clock(&checker, message);
    if (checker.status)
        return checker.status;
    clock_offset_update(&peer->clock_offset, clock_ns, peer->table->context->now_ns);
    struct packer packer = message_begin(&peer->table->context->reply, MESSAGE_PONG);
    pack_end(&packer);
    peer_reply(peer);
    return 0;
}
