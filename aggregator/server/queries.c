#include "aggregator/server/queries.h"

#include <assert.h>
#include <errno.h>

#include "aggregator/server/send_queue.h"
#include "base/throttle.h"

#define POLL_INTERVAL_NS (2 * MILLISECOND_NS)
#define SLOW_POLL_INTERVAL_NS (50 * MILLISECOND_NS)
#define FRESH_NS (100 * MILLISECOND_NS)
#define STALL_LIMIT_NS (2 * SECOND_NS)
#define BACKLOG_MEMORY_NS SECOND_NS
#define QUEUE_MEMORY_NS (100 * MILLISECOND_NS)

static const struct rest usual_rest = {.factor = 1}, backlog_rest = {.factor = 24, .most_ns = 5 * SECOND_NS};

/* A peer with a query that waits, or a reply that has yet to leave. */
struct viewer {
    struct peer *peer;
    struct buffer query; /* packed; empty once answered */
    size_t reply_size;   /* 0 once it has left */
    int64_t asked_ns, progressed_ns;
    uint64_t delivered_size;
};

struct queries {
    struct server_context *context;
    ARRAY(struct viewer) viewers; /* oldest first */
    size_t unsent_size;
    uv_timer_t *timer;
    struct throttle throttle;

    /* The last snapshot, and the query that it answers. */
    zmq_msg_t snapshot;
    struct buffer query;
    uint64_t revision;
    int64_t made_ns;
};

struct queries *queries_create(struct server_context *context)
{
    struct queries *queries = budget_alloc(NULL, sizeof *queries);
    *queries = (struct queries){context, .timer = loop_timer(&context->loop, queries)};
    zmq_msg_init(&queries->snapshot);
    return queries;
}

static void drop_snapshot(struct queries *queries)
{
    zmq_msg_close(&queries->snapshot);
    zmq_msg_init(&queries->snapshot);
    buffer_free(&queries->query);
}

void queries_destroy(struct queries *queries)
{
    assert(!queries->unsent_size);
    drop_snapshot(queries);
    handle_drop(queries->timer);
    array_free(NULL, &queries->viewers);
    budget_free(NULL, queries);
}

/* Removes the peer's entry from the list and returns it, or else a new one. */
static struct viewer unlist(struct queries *queries, struct peer *peer)
{
    struct viewer found = {.peer = peer};
    size_t kept = 0;
    array_each (viewer, &queries->viewers)
        *(viewer->peer == peer ? &found : &queries->viewers.items[kept++]) = *viewer;
    queries->viewers.count = kept;
    return found;
}

void queries_drop_peer(struct queries *queries, struct peer *peer)
{
    struct viewer viewer = unlist(queries, peer);
    queries->unsent_size -= viewer.reply_size;
    buffer_free(&viewer.query);
}

static void free_snapshot(void *bytes, void *unused)
{
    (void)unused;
    budget_free(NULL, bytes);
}

static int make_snapshot(struct queries *queries, struct text packed, struct error *error)
{
    struct server_context *context = queries->context;
    drop_snapshot(queries);
    struct query query;
    struct buffer out = {0}; /* on no budget, since ZeroMQ's thread may free it */
    int64_t start_ns = server_read_clock(context);
    ceiling_make_room(&context->ceiling, &context->budget);
    query_read(unpack(&context->unpacker, packed, FRAME_VALUES_MAX, error), &query, error);
    int status = model_snapshot(context->model, &query, start_ns, &out, error);
    server_read_clock(context);
    queries->throttle = (struct throttle){context->now_ns, context->now_ns - start_ns};
    if (status < 0) {
        buffer_free(&out);
        return status;
    }
    zmq_msg_init_data(&queries->snapshot, budget_resize(NULL, out.bytes, out.length), out.length, free_snapshot, NULL);
    buffer_append(&queries->query, packed.bytes, packed.length);
    queries->revision = model_revision(context->model);
    queries->made_ns = context->now_ns;
    return 0;
}

/* Among many agents, any pause makes some queue for credit. A lone viewer waits only while they still do. */
static bool has_backlog(const struct queries *queries)
{
    const struct server_context *context = queries->context;
    int64_t recent_ns = context->now_ns - queries->throttle.cost_ns - BACKLOG_MEMORY_NS;
    return context->backlog_ns > recent_ns ||
           context->queued_ns > (queries->viewers.count > 1 ? recent_ns : context->now_ns - QUEUE_MEMORY_NS);
}

/* A snapshot makes a backlog of its own, so the long rest ends once that has been worked off. */
static bool is_resting(const struct queries *queries)
{
    int64_t now_ns = queries->context->now_ns;
    return now_ns < throttle_due_ns(queries->throttle, usual_rest) ||
           (has_backlog(queries) && now_ns < throttle_due_ns(queries->throttle, backlog_rest));
}

static void try_answer(struct queries *queries, struct viewer *viewer)
{
    const struct server_context *context = queries->context;
    struct error error;
    bool is_cached = text_equals(buffer_text(&queries->query), buffer_text(&viewer->query)) &&
                     (queries->made_ns >= viewer->asked_ns || queries->revision == model_revision(context->model));
    if (queries->unsent_size > context->budget.limit / 16 || (!is_cached && is_resting(queries)))
        return;
    if (is_cached || make_snapshot(queries, buffer_text(&viewer->query), &error) == 0) {
        peer_share(viewer->peer, &queries->snapshot);
        viewer->reply_size = zmq_msg_size(&queries->snapshot);
        viewer->progressed_ns = context->now_ns;
        queries->unsent_size += viewer->reply_size;
    } else {
        peer_refuse(viewer->peer, REFUSAL_QUERY, TEXT(""), error.text);
    }
    buffer_free(&viewer->query);
}

static void check_delivery(struct queries *queries, struct viewer *viewer)
{
    int64_t waited_ns = queries->context->now_ns - viewer->progressed_ns;
    if (waited_ns < POLL_INTERVAL_NS)
        return;
    struct send_queue send_queue = send_queue_of(viewer->peer->descriptor);
    if (!send_queue.is_pending) {
        queries->unsent_size -= viewer->reply_size;
        viewer->reply_size = 0;
    } else if (send_queue.delivered_size != viewer->delivered_size) {
        viewer->progressed_ns = queries->context->now_ns;
    } else if (waited_ns > STALL_LIMIT_NS && !viewer->peer->is_stuck) {
        log_limited(&queries->context->complaints, "hung up on a viewer that does not read its answers");
        viewer->peer->is_stuck = true;
    }
    viewer->delivered_size = send_queue.delivered_size;
}

static void serve_viewers(uv_timer_t *timer)
{
    struct queries *queries = timer->data;
    if (server_read_clock(queries->context) - queries->made_ns >= FRESH_NS)
        drop_snapshot(queries);
    bool has_new_query = false;
    size_t kept = 0;
    array_each (viewer, &queries->viewers) {
        if (viewer->reply_size)
            check_delivery(queries, viewer);
        if (viewer->query.length && !viewer->reply_size)
            try_answer(queries, viewer);
        has_new_query |= viewer->query.length && queries->context->now_ns - viewer->asked_ns < FRESH_NS;
        if (viewer->query.length || viewer->reply_size)
            queries->viewers.items[kept++] = *viewer;
    }
    queries->viewers.count = kept;
    if (kept || queries->query.length)
        timer_start(timer, serve_viewers, has_new_query ? POLL_INTERVAL_NS : SLOW_POLL_INTERVAL_NS);
}

int queries_handle(struct queries *queries, struct peer *peer, const msgpack_object *message, struct error *error)
{
    struct query query;
    if (query_read(message, &query, error) < 0)
        return -EBADMSG;
    array_each (viewer, &queries->viewers)
        if (viewer->peer == peer && viewer->query.length) {
            peer_refuse(peer, REFUSAL_QUERY, TEXT(""), "ask again only when the last query has been answered");
            return 0;
        }
    struct viewer viewer = unlist(queries, peer);
    query_pack(&viewer.query, &query);
    viewer.asked_ns = queries->context->now_ns;
    *array_push(NULL, &queries->viewers) = viewer;
    serve_viewers(queries->timer);
    return 0;
}
