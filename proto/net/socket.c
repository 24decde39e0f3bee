/* ZMQ_FD signals an edge, not a level, and any call on the socket may swallow that edge. So the loop sleeps only after
 * a receive has found nothing; every other call leaves an idle handle running, which receives again. */
#include "proto/net/socket.h"

#include <errno.h>
#include <stdio.h>

#include "base/array.h"

/* Then timers and other sockets get a turn. */
enum { MESSAGES_PER_TURN = 64 };

struct socket {
    uv_poll_t poll; /* first: its close callback frees the socket */
    uv_idle_t *idle;
    void *zmq, *handle; /* the handle is NULL once destroyed */
    bool is_paused, is_drained;
    message_handler *on_message;
    event_handler *on_event;
    void *context, *event_context;
    struct socket *monitor;
};

static size_t receive(struct socket *socket, zmq_msg_t frames[MESSAGE_FRAMES_MAX + 1])
{
    for (size_t count = 0;;) {
        zmq_msg_init(&frames[count]);
        while (zmq_msg_recv(&frames[count], socket->handle, ZMQ_DONTWAIT) < 0)
            if (errno != EINTR)
                return count;
        bool has_more = zmq_msg_more(&frames[count]);
        if (count < MESSAGE_FRAMES_MAX)
            count++;
        else
            zmq_msg_close(&frames[count]);
        if (!has_more)
            return count;
    }
}

static bool handle_next(struct socket *socket)
{
    zmq_msg_t frames[MESSAGE_FRAMES_MAX + 1];
    size_t count = receive(socket, frames);
    socket->is_drained = count == 0;
    if (count)
        socket->on_message(socket->context, frames, count);
    for (size_t i = 0; i < count; i++)
        zmq_msg_close(&frames[i]);
    return count > 0;
}

static void on_idle(uv_idle_t *idle);

static void look_again(struct socket *socket)
{
    if (socket->handle && !socket->is_paused)
        uv_idle_start(socket->idle, on_idle);
}

static void take_turn(struct socket *socket)
{
    for (int i = 0; i < MESSAGES_PER_TURN && socket->handle && !socket->is_paused; i++)
        if (!handle_next(socket)) {
            uv_idle_stop(socket->idle);
            return;
        }
    look_again(socket);
}

static void on_idle(uv_idle_t *idle)
{
    take_turn(idle->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    take_turn((struct socket *)poll);
}

struct socket *socket_create(uv_loop_t *loop, void *zmq, int type, message_handler *on_message, void *context,
                             struct error *error)
{
    struct socket *socket = budget_alloc(NULL, sizeof *socket);
    *socket = (struct socket){.zmq = zmq, .is_paused = true, .on_message = on_message, .context = context};
    socket->handle = zmq_socket(zmq, type);
    int descriptor;
    if (!socket->handle || zmq_getsockopt(socket->handle, ZMQ_FD, &descriptor, &(size_t){sizeof descriptor}) < 0 ||
        uv_poll_init(loop, &socket->poll, descriptor) < 0) {
        error_format(error, "cannot open a ZeroMQ socket: %s", zmq_strerror(errno));
        zmq_close(socket->handle);
        budget_free(NULL, socket);
        return NULL;
    }
    socket->idle = loop_idle(loop, socket);
    socket_set(socket, ZMQ_LINGER, 0);
    socket_pause(socket, false);
    return socket;
}

void socket_destroy(struct socket *socket)
{
    if (!socket)
        return;
    if (socket->monitor)
        zmq_socket_monitor(socket->handle, NULL, 0);
    socket_destroy(socket->monitor);
    handle_drop(socket->idle);
    handle_drop(&socket->poll);
    zmq_close(socket->handle);
    socket->handle = NULL;
}

void socket_set_bytes(struct socket *socket, int option, struct text value)
{
    zmq_setsockopt(socket->handle, option, value.bytes, value.length);
}

void socket_set(struct socket *socket, int option, int value)
{
    socket_set_bytes(socket, option, (struct text){(const char *)&value, sizeof value});
}

static int outcome(struct socket *socket, int result)
{
    int status = result < 0 ? -errno : 0;
    look_again(socket);
    return status;
}

int socket_connect(struct socket *socket, const char *address)
{
    return outcome(socket, zmq_connect(socket->handle, address));
}

int socket_bind(struct socket *socket, const char *address, char *bound, size_t bound_size)
{
    int status = outcome(socket, zmq_bind(socket->handle, address));
    if (status == 0 && bound)
        status = outcome(socket, zmq_getsockopt(socket->handle, ZMQ_LAST_ENDPOINT, bound, &bound_size));
    return status;
}

static void on_monitor_message(void *context, zmq_msg_t *frames, size_t count)
{
    struct socket *socket = context;
    struct __attribute__((packed)) {
        uint16_t event;
        int32_t value;
    } report;
    if (count && zmq_msg_size(frames) == sizeof report) {
        memcpy(&report, zmq_msg_data(frames), sizeof report);
        socket->on_event(socket->event_context, report.event, report.value);
    }
}

int socket_watch(struct socket *socket, int events, event_handler *on_event, void *context, struct error *error)
{
    /* ZeroMQ frees a name a little after its socket is closed, so an address in memory alone would not be unique. */
    char address[64];
    snprintf(address, sizeof address, "inproc://events-%p-%lld", (void *)socket, (long long)clock_monotonic_ns());
    socket->on_event = on_event;
    socket->event_context = context;
    socket->monitor = socket_create(socket->poll.loop, socket->zmq, ZMQ_PAIR, on_monitor_message, socket, error);
    if (!socket->monitor)
        return -EMFILE;
    socket_set(socket->monitor, ZMQ_RCVHWM, 0); /* a full queue would block ZeroMQ's own thread */
    if (zmq_socket_monitor(socket->handle, address, events) < 0 || socket_connect(socket->monitor, address) < 0)
        return error_set(error, errno, "cannot watch a ZeroMQ socket: %s", zmq_strerror(errno));
    return 0;
}

void socket_take_messages(struct socket *socket)
{
    while (socket->handle && handle_next(socket))
        continue;
}

void socket_take_events(struct socket *socket)
{
    socket_take_messages(socket->monitor);
}

void socket_pause(struct socket *socket, bool is_paused)
{
    if (is_paused == socket->is_paused)
        return;
    socket->is_paused = is_paused;
    socket->is_drained = false;
    if (is_paused) {
        uv_poll_stop(&socket->poll);
        uv_idle_stop(socket->idle);
    } else {
        uv_poll_start(&socket->poll, UV_READABLE, on_readable);
        look_again(socket);
    }
}

bool socket_is_paused(const struct socket *socket)
{
    return socket->is_paused;
}

bool socket_is_drained(const struct socket *socket)
{
    return socket->is_drained;
}

static int send_frame(struct socket *socket, zmq_msg_t *frame, int flags)
{
    int result;
    do
        result = zmq_msg_send(frame, socket->handle, flags | ZMQ_DONTWAIT);
    while (result < 0 && errno == EINTR);
    int status = outcome(socket, result);
    zmq_msg_close(frame);
    return status;
}

int socket_send(struct socket *socket, struct text frame, bool has_more)
{
    zmq_msg_t copy;
    if (zmq_msg_init_size(&copy, frame.length) < 0)
        return -ENOMEM;
    if (frame.length)
        memcpy(zmq_msg_data(&copy), frame.bytes, frame.length);
    return send_frame(socket, &copy, has_more ? ZMQ_SNDMORE : 0);
}

int socket_send_shared(struct socket *socket, zmq_msg_t *frame)
{
    zmq_msg_t share;
    zmq_msg_init(&share);
    zmq_msg_copy(&share, frame);
    return send_frame(socket, &share, 0);
}

void zmq_context_destroy(void *zmq)
{
    while (zmq && zmq_ctx_term(zmq) < 0 && errno == EINTR)
        continue;
}
