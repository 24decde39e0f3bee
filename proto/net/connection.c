/* Addresses are tried as in Happy Eyeballs (RFC 8305): in order, each a moment after the one before or as soon as that
 * fails, and the first to finish its handshake wins. No new one is tried while a handshake is under way, so that an
 * aggregator with many agents to admit does not get each agent once for every address. */
#include "proto/net/connection.h"

#include <errno.h>

#include "proto/net/endpoint.h"
#include "proto/net/socket.h"

#define HEAD_START_NS (100 * MILLISECOND_NS)

enum {
    CONNECT_TIMEOUT_MS = 3500,    /* three SYNs */
    HANDSHAKE_TIMEOUT_MS = 10000, /* ten thousand agents may be shaking hands */
    REFUSAL_TIME_MS = 1000,       /* a connect that fails sooner was refused */
    LINGER_MS = 50,
};

/* An attempt to connect to one address. */
struct attempt {
    struct connection *connection;
    const char *address;
    struct socket *socket; /* NULL unless it is under way, or has won */
    int64_t started_ns;
    bool is_shaking_hands;
};

struct connection {
    uv_loop_t *loop;
    char *endpoint_path;
    const struct connection_handlers *handlers;
    void *context;

    void *zmq;
    struct endpoint endpoint;
    struct attempt attempts[ADDRESS_COUNT_MAX];
    size_t started_count;
    uv_timer_t *head_start; /* NULL unless an address waits for its turn */
    struct attempt *winner; /* NULL unless it is up */
    int status;             /* the most telling failure since connection_start */
    struct error error;
};

struct connection *connection_create(uv_loop_t *loop, const char *endpoint_path,
                                     const struct connection_handlers *handlers, void *context)
{
    struct connection *connection = budget_alloc(NULL, sizeof *connection);
    *connection = (struct connection){loop, text_copy(NULL, text_of(endpoint_path)), handlers, context};
    return connection;
}

static void abandon(struct attempt *attempt)
{
    socket_destroy(attempt->socket);
    attempt->socket = NULL;
    attempt->is_shaking_hands = false;
}

static void cancel_head_start(struct connection *connection)
{
    handle_drop(connection->head_start);
    connection->head_start = NULL;
}

/* Abandons all other attempts. NULL abandons all. */
static void set_winner(struct connection *connection, struct attempt *winner)
{
    cancel_head_start(connection);
    for (size_t i = 0; i < connection->started_count; i++)
        if (&connection->attempts[i] != winner)
            abandon(&connection->attempts[i]);
    connection->winner = winner;
}

void connection_stop(struct connection *connection)
{
    set_winner(connection, NULL);
}

void connection_destroy(struct connection *connection)
{
    if (connection->winner)
        socket_set(connection->winner->socket, ZMQ_LINGER, LINGER_MS);
    connection_stop(connection);
    zmq_context_destroy(connection->zmq);
    budget_free(NULL, connection->endpoint_path);
    budget_free(NULL, connection);
}

bool connection_is_up(const struct connection *connection)
{
    return connection->winner != NULL;
}

void connection_send(struct connection *connection, struct text frame)
{
    if (connection->winner)
        socket_send(connection->winner->socket, frame, false);
}

static void go_down(struct connection *connection)
{
    struct error error = connection->error;
    connection_stop(connection);
    connection->handlers->on_down(connection->context, connection->status, &error);
}

static void dial_next(struct connection *connection);

/* Tries the next address if it is time to, or gives up if every one has failed. */
static void advance(struct connection *connection)
{
    bool is_any_under_way = false;
    cancel_head_start(connection);
    for (size_t i = 0; i < connection->started_count; i++) {
        if (connection->attempts[i].is_shaking_hands)
            return;
        is_any_under_way |= connection->attempts[i].socket != NULL;
    }
    if (connection->started_count < connection->endpoint.address_count)
        dial_next(connection);
    else if (!is_any_under_way)
        go_down(connection);
}

static void on_head_start_over(uv_timer_t *timer)
{
    advance(timer->data);
}

static void fail(struct attempt *attempt, int code, const char *what)
{
    struct connection *connection = attempt->connection;
    if (connection->winner || !connection->status || (connection->status == -ENOTCONN && code != ENOTCONN))
        connection->status = error_set(&connection->error, code, "%s %s, named in %s", what, attempt->address,
                                       connection->endpoint_path);
    if (connection->winner) {
        go_down(connection);
        return;
    }
    abandon(attempt);
    advance(connection);
}

static void on_event(void *context, int event, int value)
{
    (void)value;
    struct attempt *attempt = context;
    struct connection *connection = attempt->connection;
    int64_t waited_ms = (clock_monotonic_ns() - attempt->started_ns) / MILLISECOND_NS;
    if (event == ZMQ_EVENT_CONNECTED) {
        attempt->is_shaking_hands = true;
    } else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        set_winner(connection, attempt);
        connection->handlers->on_up(connection->context);
    } else if (connection->winner) {
        struct socket *socket = attempt->socket;
        socket_take_messages(socket); /* messages that arrived before it closed */
        if (attempt->socket == socket)
            fail(attempt, ECONNRESET, "lost the aggregator at");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        fail(attempt, EACCES, "the client key was refused at");
    } else if (waited_ms >= (event == ZMQ_EVENT_DISCONNECTED ? HANDSHAKE_TIMEOUT_MS / 2 : REFUSAL_TIME_MS)) {
        fail(attempt, ETIMEDOUT, "no answer comes from");
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
        fail(attempt, ECONNRESET, "no aggregator with these keys listens at");
    } else {
        fail(attempt, ENOTCONN, "no aggregator listens at");
    }
}

static void on_message(void *context, zmq_msg_t *frames, size_t count)
{
    struct connection *connection = ((struct attempt *)context)->connection;
    connection->handlers->on_frame(connection->context, frame_text(&frames[count - 1]));
}

static void configure(struct socket *socket, const struct endpoint *endpoint, const char *address)
{
    socket_set_bytes(socket, ZMQ_CURVE_SERVERKEY, text_of(endpoint->server_key.text));
    socket_set_bytes(socket, ZMQ_CURVE_PUBLICKEY, text_of(endpoint->client_key.text));
    socket_set_bytes(socket, ZMQ_CURVE_SECRETKEY, text_of(endpoint->client_secret.text));
    socket_set(socket, ZMQ_IPV6, strchr(address, '[') != NULL);
    socket_set(socket, ZMQ_CONNECT_TIMEOUT, CONNECT_TIMEOUT_MS);
    socket_set(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_TIMEOUT_MS);
    socket_set(socket, ZMQ_RECONNECT_IVL, 3600 * 1000); /* never; with -1 a refusal would not be reported */
    socket_set(socket, ZMQ_SNDHWM, 0);                  /* credit bounds the queue */
}

static void dial_next(struct connection *connection)
{
    enum {
        EVENTS = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                 ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED
    };
    size_t index = connection->started_count++;
    struct attempt *attempt = &connection->attempts[index];
    *attempt = (struct attempt){connection, connection->endpoint.addresses[index], .started_ns = clock_monotonic_ns()};
    if (!connection->zmq)
        connection->zmq = zmq_ctx_new();
    attempt->socket =
        socket_create(connection->loop, connection->zmq, ZMQ_DEALER, on_message, attempt, &connection->error);
    if (!attempt->socket || socket_watch(attempt->socket, EVENTS, on_event, attempt, &connection->error) < 0) {
        connection->status = -EMFILE;
        abandon(attempt);
        advance(connection);
        return;
    }
    configure(attempt->socket, &connection->endpoint, attempt->address);
    if (socket_connect(attempt->socket, attempt->address) < 0) {
        fail(attempt, EBADMSG, "cannot use the address");
    } else if (connection->started_count < connection->endpoint.address_count) {
        connection->head_start = loop_timer(connection->loop, connection);
        timer_start(connection->head_start, on_head_start_over, HEAD_START_NS);
    }
}

void connection_start(struct connection *connection)
{
    connection_stop(connection);
    connection->started_count = 0;
    connection->status = endpoint_read(connection->endpoint_path, &connection->endpoint, &connection->error);
    if (connection->status == -ENOENT)
        connection->status =
            error_set(&connection->error, ENOTCONN, "no aggregator runs: there is no %s", connection->endpoint_path);
    if (connection->status < 0)
        go_down(connection);
    else
        dial_next(connection);
}
