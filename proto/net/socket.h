/* A ZeroMQ socket on a libuv loop. */
#pragma once

#include <zmq.h>

#include "base/error.h"
#include "base/text.h"
#include "proto/net/loop.h"

/* The most that a handler is given; the rest of a longer message is dropped. */
enum { MESSAGE_FRAMES_MAX = 8 };

/* Handlers may destroy the socket. Frames last until the handler returns. */
typedef void message_handler(void *context, zmq_msg_t *frames, size_t count);
typedef void event_handler(void *context, int event, int value);

struct socket;

/* Closing it waits for nothing unless ZMQ_LINGER is set. */
struct socket *socket_create(uv_loop_t *loop, void *zmq, int type, message_handler *on_message, void *context,
                             struct error *error);

/* Takes NULL. */
void socket_destroy(struct socket *socket);

void socket_set(struct socket *socket, int option, int value);
void socket_set_bytes(struct socket *socket, int option, struct text value);

/* These give 0 or a negative errno. `bound` gets the address with the port that was picked. */
int socket_connect(struct socket *socket, const char *address);
int socket_bind(struct socket *socket, const char *address, char *bound, size_t bound_size);

/* Reports the ZMQ_EVENT_* bits in `events`. Call once, before connect or bind. */
int socket_watch(struct socket *socket, int events, event_handler *on_event, void *context, struct error *error);

/* These deliver all queued messages, or events, now. */
void socket_take_messages(struct socket *socket);
void socket_take_events(struct socket *socket);

/* Messages wait while it is paused; events go on. */
void socket_pause(struct socket *socket, bool is_paused);
bool socket_is_paused(const struct socket *socket);

/* True only if no message was waiting a moment ago. */
bool socket_is_drained(const struct socket *socket);

/* These never block: -EAGAIN if the queue is full or has no peer. The second does not copy the frame. */
int socket_send(struct socket *socket, struct text frame, bool has_more);
int socket_send_shared(struct socket *socket, zmq_msg_t *frame);

static inline struct text frame_text(zmq_msg_t *frame)
{
    return (struct text){zmq_msg_data(frame), zmq_msg_size(frame)};
}

/* Close its sockets first. Accepts NULL. */
void zmq_context_destroy(void *zmq);
