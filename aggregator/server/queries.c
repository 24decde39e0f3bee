/* Queries wait in a list, so that snapshots take at most half of the time, or a 25th while agents have a backlog;
 * viewers that ask the same share one; and answers that nobody reads cannot pile up: a viewer has one under way at
 * most, and all of them have an allowance. */
#include <errno.h>

#include "aggregator/server/parts.h"
#include "aggregator/server/send_queue.h"

#define LOOK_INTERVAL_NS (2 * MILLISECOND_NS)
#define SLOW_LOOK_INTERVAL_NS (50 * MILLISECOND_NS)
#define FRESH_NS (100 * MILLISECOND_NS)
#define STALL_LIMIT_NS (2 * SECOND_NS)
#define BACKLOG_MEMORY_NS SECOND_NS
#define REST_MAX_NS (5 * SECOND_NS)

enum { BACKLOG_REST_COSTS = 24 };

void answers_init(struct server *server)
{
    server->answers.timer = loop_timer(&server->loop, server);
    zmq_msg_init(&server->answers.snapshot);
}

static void drop_snapshot(struct answers *answers)
{
    zmq_msg_close(&answers->snapshot);
    zmq_msg_init(&answers->snapshot);
    buffer_free(&answers->question);
}

void answers_free(struct server *server)
{
    drop_snapshot(&server->answers);
    handle_drop(server->answers.timer);
    array_free(NULL, &server->answers.viewers);
}

static void unlist(struct answers *answers, const struct peer *peer)
{
    size_t kept = 0;
    array_each (viewer, &answers->viewers)
        if (*viewer != peer)
            answers->viewers.items[kept++] = *viewer;
    answers->viewers.count = kept;
}

void answers_forget(struct server *server, struct peer *peer)
{
    if (peer->question.length || peer->answer_size)
        unlist(&server->answers, peer);
    server->answers.unsent_size -= peer->answer_size;
    buffer_free(&peer->question);
}

static bool is_cached(const struct server *server, const struct peer *peer)
{
    const struct answers *answers = &server->answers;
    return text_equals(buffer_text(&answers->question), buffer_text(&peer->question)) &&
           (answers->taken_ns >= peer->asked_ns || answers->revision == model_revision(server->model));
}

static void free_snapshot(void *bytes, void *unused)
{
    (void)unused;
    budget_free(NULL, bytes);
}

static int take_snapshot(struct server *server, struct text question, struct error *error)
{
    struct answers *answers = &server->answers;
    drop_snapshot(answers);
    struct query query;
    struct buffer out = {0}; /* ZeroMQ's thread may be the one to free it */
    int64_t start_ns = server_read_clock(server);
    query_read(unpack(&server->unpacker, question, FRAME_VALUES_MAX, error), &query, error);
    int status = model_snapshot(server->model, &query, start_ns, &out, error);
    answers->finished_ns = server_read_clock(server);
    answers->cost_ns = answers->finished_ns - start_ns;
    if (status < 0) {
        buffer_free(&out);
        return status;
    }
    zmq_msg_init_data(&answers->snapshot, budget_resize(NULL, out.bytes, out.length), out.length, free_snapshot, NULL);
    buffer_append(&answers->question, question.bytes, question.length);
    answers->revision = model_revision(server->model);
    answers->taken_ns = server->now_ns;
    return 0;
}

static bool is_resting(const struct server *server)
{
    const struct answers *answers = &server->answers;
    bool has_backlog = server->backlog_ns > answers->finished_ns - answers->cost_ns - BACKLOG_MEMORY_NS;
    int64_t rest_ns = has_backlog ? MIN(BACKLOG_REST_COSTS * answers->cost_ns, REST_MAX_NS) : 0;
    return server->now_ns - answers->finished_ns < MAX(rest_ns, answers->cost_ns);
}

static void answer(struct server *server, struct peer *peer)
{
    struct answers *answers = &server->answers;
    struct error error;
    bool is_shared = is_cached(server, peer);
    if (answers->unsent_size > server->budget.limit / 16 || (!is_shared && is_resting(server)))
        return;
    if (is_shared || take_snapshot(server, buffer_text(&peer->question), &error) == 0) {
        peer_share(server, peer, &answers->snapshot);
        peer->answer_size = zmq_msg_size(&answers->snapshot);
        peer->answered_ns = server->now_ns;
        answers->unsent_size += peer->answer_size;
    } else {
        peer_refuse(server, peer, REFUSAL_QUERY, TEXT(""), error.text);
    }
    buffer_free(&peer->question);
}

static void follow_answer(struct server *server, struct peer *peer)
{
    int64_t waited_ns = server->now_ns - peer->answered_ns;
    if (waited_ns < LOOK_INTERVAL_NS)
        return;
    struct send_queue send_queue = send_queue_of(peer->descriptor);
    if (!send_queue.is_pending) {
        server->answers.unsent_size -= peer->answer_size;
        peer->answer_size = 0;
    } else if (send_queue.delivered_size != peer->delivered_size) {
        peer->answered_ns = server->now_ns;
    } else if (waited_ns > STALL_LIMIT_NS && !peer->is_stuck) {
        log_limited(&server->complaints, "hung up on a viewer that does not read its answers");
        peer->is_stuck = true;
    }
    peer->delivered_size = send_queue.delivered_size;
}

static void on_look(uv_timer_t *timer);

static void serve_viewers(struct server *server)
{
    struct answers *answers = &server->answers;
    server_read_clock(server);
    if (server->now_ns - answers->taken_ns >= FRESH_NS)
        drop_snapshot(answers);
    bool is_eager = false;
    size_t kept = 0;
    array_each (viewer, &answers->viewers) {
        struct peer *peer = *viewer;
        if (peer->answer_size)
            follow_answer(server, peer);
        if (peer->question.length && !peer->answer_size)
            answer(server, peer);
        if (!peer->question.length && !peer->answer_size)
            continue;
        answers->viewers.items[kept++] = peer;
        is_eager |= peer->question.length && server->now_ns - peer->asked_ns < FRESH_NS;
    }
    answers->viewers.count = kept;
    if (kept || answers->question.length)
        timer_start(answers->timer, on_look, is_eager ? LOOK_INTERVAL_NS : SLOW_LOOK_INTERVAL_NS);
}

static void on_look(uv_timer_t *timer)
{
    serve_viewers(timer->data);
}

int answers_take_query(struct server *server, const struct request *request, struct error *error)
{
    struct peer *peer = request->peer;
    struct query query;
    if (query_read(request->message, &query, error) < 0)
        return -EBADMSG;
    if (peer->question.length) {
        peer_refuse(server, peer, REFUSAL_QUERY, TEXT(""), "ask again only when the last query has been answered");
        return 0;
    }
    if (peer->answer_size)
        unlist(&server->answers, peer);
    *array_push(NULL, &server->answers.viewers) = peer;
    query_pack(&peer->question, &query);
    peer->asked_ns = server->now_ns;
    serve_viewers(server);
    return 0;
}
