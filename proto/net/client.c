#include "proto/net/client.h"

#include <errno.h>

#include "proto/control.h"
#include "proto/net/connection.h"

/* An aggregator hangs up on viewers that were idle, and on new connections while it is flooded with connections. */
enum { ATTEMPTS = 4, ERROR_VALUES_MAX = 16 };
#define ANSWER_TIMEOUT_NS (30 * SECOND_NS)

struct client {
    uv_loop_t loop;
    uv_timer_t *timer; /* NULL if the loop could not be made */
    struct connection *connection;
    struct unpacker unpacker;
    struct buffer packed_query;

    /* The current query. */
    bool is_waiting;
    int status;
    struct buffer *snapshot;
    struct error *error;
};

static void finish(struct client *client, int status)
{
    client->is_waiting = false;
    client->status = status;
    uv_timer_stop(client->timer);
    uv_stop(&client->loop);
}

static void on_timeout(uv_timer_t *timer)
{
    struct client *client = timer->data;
    connection_stop(client->connection);
    finish(client, error_set(client->error, ETIMEDOUT, "the aggregator did not answer in 30 s"));
}

static void ask(void *context)
{
    struct client *client = context;
    connection_send(client->connection, buffer_text(&client->packed_query));
    timer_start(client->timer, on_timeout, ANSWER_TIMEOUT_NS);
}

static void on_frame(void *context, struct text frame)
{
    struct client *client = context;
    if (!client->is_waiting)
        return;
    const msgpack_object *message = unpack(&client->unpacker, frame, ERROR_VALUES_MAX, client->error);
    if (!field(message, "type")) {
        buffer_append(client->snapshot, frame.bytes, frame.length);
        finish(client, 0);
        return;
    }
    struct refusal refusal = refusal_read(message);
    if (refusal.code == REFUSAL_FULL)
        connection_stop(client->connection);
    finish(client,
           error_set(client->error, refusal.code == REFUSAL_QUERY ? EINVAL : EBUSY, "%.*s", TEXT_ARGS(refusal.text)));
}

static void on_down(void *context, int status, const struct error *error)
{
    struct client *client = context;
    if (!client->is_waiting)
        return;
    *client->error = *error;
    finish(client, status);
}

struct client *client_create(const char *endpoint_path)
{
    static const struct connection_handlers handlers = {ask, on_frame, on_down};
    struct client *client = budget_alloc(NULL, sizeof *client);
    if (uv_loop_init(&client->loop) == 0)
        client->timer = loop_timer(&client->loop, client);
    client->connection = connection_create(&client->loop, endpoint_path, &handlers, client);
    return client;
}

void client_destroy(struct client *client)
{
    if (!client)
        return;
    connection_destroy(client->connection);
    if (client->timer) {
        handle_drop(client->timer);
        uv_run(&client->loop, UV_RUN_DEFAULT);
        uv_loop_close(&client->loop);
    }
    unpacker_free(&client->unpacker);
    buffer_free(&client->packed_query);
    budget_free(NULL, client);
}

int client_query(struct client *client, const struct query *query, struct buffer *snapshot, struct error *error)
{
    if (!client->timer)
        return error_set(error, EMFILE, "cannot start an event loop; raise `ulimit -n`");
    client->packed_query.length = 0;
    query_pack(&client->packed_query, query);
    client->snapshot = snapshot;
    client->error = error;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        client->is_waiting = true;
        if (connection_is_up(client->connection))
            ask(client);
        else
            connection_start(client->connection);
        uv_run(&client->loop, UV_RUN_DEFAULT);
        if (client->status != -ECONNRESET)
            return client->status;
    }
    return -ENOTCONN;
}
