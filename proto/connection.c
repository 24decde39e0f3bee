#include "proto/connection.h"

#include <errno.h>

#include "proto/endpoint.h"
#include "proto/socket.h"

enum {
    CONNECT_TIMEOUT_MS = 3500,    /* three SYNs */
    HANDSHAKE_TIMEOUT_MS = 10000, /* ten thousand agents may be shaking hands */
    REFUSAL_TIME_MS = 1000,       /* a connect that fails sooner was refused */
    LINGER_MS = 50,
};

struct connection {
    uv_loop_t *loop;
    char *endpoint_path;
    const struct connection_handlers *handlers;
    void *context;

    void *zmq;
    struct socket *socket;
    bool is_up;

    struct endpoint endpoint;
    size_t address, tried; /* the address that worked last is tried first */
    int64_t tried_ns;
    int status; /* the most telling failure of this attempt */
    struct error error;
};

struct connection *connection_create(uv_loop_t *loop, const char *endpoint_path,
                                     const struct connection_handlers *handlers, void *context)
{
    struct connection *connection = budget_alloc(NULL, sizeof *connection);
    connection->loop = loop;
    connection->endpoint_path = text_copy(NULL, text_of(endpoint_path));
    connection->handlers = handlers;
    connection->context = context;
    return connection;
}

void connection_stop(struct connection *connection)
{
    socket_destroy(connection->socket);
    connection->socket = NULL;
    connection->is_up = false;
}

void connection_destroy(struct connection *connection)
{
    if (connection->is_up)
        socket_set(connection->socket, ZMQ_LINGER, LINGER_MS);
    connection_stop(connection);
    zmq_context_destroy(connection->zmq);
    budget_free(NULL, connection->endpoint_path);
    budget_free(NULL, connection);
}

bool connection_is_up(const struct connection *connection)
{
    return connection->is_up;
}

void connection_send(struct connection *connection, struct text frame)
{
    if (connection->is_up)
        socket_send(connection->socket, frame, false);
}

static void go_down(struct connection *connection)
{
    struct error error = connection->error;
    connection_stop(connection);
    connection->handlers->on_down(connection->context, connection->status, &error);
}

static void dial(struct connection *connection);

static void fail(struct connection *connection, int code, const char *what)
{
    if (connection->is_up || !connection->status || (connection->status == -ENOTCONN && code != ENOTCONN))
        connection->status = error_set(&connection->error, code, "%s %s, named in %s", what,
                                       connection->endpoint.addresses[connection->address], connection->endpoint_path);
    if (connection->is_up || ++connection->tried == connection->endpoint.address_count) {
        go_down(connection);
        return;
    }
    connection->address++;
    dial(connection);
}

static void on_event(void *context, int event, int value)
{
    (void)value;
    struct connection *connection = context;
    int64_t waited_ms = (clock_monotonic_ns() - connection->tried_ns) / MILLISECOND_NS;
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        connection->is_up = true;
        connection->handlers->on_up(connection->context);
    } else if (connection->is_up) {
        struct socket *socket = connection->socket;
        socket_take_messages(socket); /* its last words */
        if (connection->socket == socket)
            fail(connection, ECONNRESET, "lost the aggregator at");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        fail(connection, EACCES, "the client key was refused at");
    } else if (waited_ms >= (event == ZMQ_EVENT_DISCONNECTED ? HANDSHAKE_TIMEOUT_MS / 2 : REFUSAL_TIME_MS)) {
        fail(connection, ETIMEDOUT, "no answer comes from");
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
        fail(connection, ECONNRESET, "no aggregator with these keys listens at");
    } else {
        fail(connection, ENOTCONN, "no aggregator listens at");
    }
}

static void on_message(void *context, zmq_msg_t *frames, size_t count)
{
    struct connection *connection = context;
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

static void dial(struct connection *connection)
{
    enum {
        EVENTS = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_CONNECT_RETRIED |
                 ZMQ_EVENT_DISCONNECTED
    };
    connection_stop(connection);
    connection->address %= connection->endpoint.address_count;
    connection->tried_ns = clock_monotonic_ns();
    if (!connection->zmq)
        connection->zmq = zmq_ctx_new();
    connection->socket =
        socket_create(connection->loop, connection->zmq, ZMQ_DEALER, on_message, connection, &connection->error);
    if (!connection->socket || socket_watch(connection->socket, EVENTS, on_event, &connection->error) < 0) {
        connection->status = -EMFILE;
        go_down(connection);
        return;
    }
    const char *address = connection->endpoint.addresses[connection->address];
    configure(connection->socket, &connection->endpoint, address);
    if (socket_connect(connection->socket, address) < 0)
        fail(connection, EBADMSG, "cannot use the address");
}

void connection_start(struct connection *connection)
{
    connection->tried = 0;
    connection->status = endpoint_read(connection->endpoint_path, &connection->endpoint, &connection->error);
    if (connection->status == -ENOENT)
        connection->status =
            error_set(&connection->error, ENOTCONN, "no aggregator runs: there is no %s", connection->endpoint_path);
    if (connection->status < 0)
        go_down(connection);
    else
        dial(connection);
}
