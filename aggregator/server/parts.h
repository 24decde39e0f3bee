/* What the parts of the server share. All of it belongs to the loop's thread.
 *
 *   listener -> requests.c -> peers.c    who is connected
 *                             streams.c  open, batch, save, end, leave   -> model
 *                             answers.c  query                           <- model
 *   timers ---> server.c ---> saver.c    checkpoints, on a worker thread <- model
 */
#ifndef AGGREGATOR_SERVER_PARTS_H
#define AGGREGATOR_SERVER_PARTS_H

#include "aggregator/disk/checkpoint.h"
#include "aggregator/disk/lock.h"
#include "aggregator/server/batch_interval.h"
#include "aggregator/server/ceiling.h"
#include "aggregator/server/clock_offset.h"
#include "aggregator/server/connect_storm.h"
#include "aggregator/server/credit.h"
#include "aggregator/server/listener.h"
#include "aggregator/server/server.h"
#include "base/log.h"
#include "base/map.h"
#include "proto/control.h"

enum { VIEWER_SEATS = 4 }; /* among the peers, which agents cannot take */

/* Marks of a stream that a checkpoint holds. */
struct marks {
    uint64_t applied;
    bool ended;
};

/* A connection's right to write to a stream, whose `link` points here. */
struct lease {
    struct peer *peer;
    struct model_stream *stream;
    bool has_ended, awaits_checkpoint;
    bool is_sparse; /* its batches are acknowledged only when there is a reason */
    struct marks saving, durable;
    LIST_ENTRY(lease) siblings;
};

/* A connection that has sent a message. */
struct peer {
    struct account account; /* first, so that the credit queue leads to its peer */
    uint32_t place;
    int descriptor; /* -1 once closed */
    bool is_agent, is_stuck;
    int64_t heard_ns, marked_ns;
    int64_t granted_ns, acknowledged_ns;
    unsigned ticks_closed;
    struct offset offset;
    LIST_HEAD(, lease) leases;

    struct buffer question; /* a packed query, not yet answered */
    size_t answer_size;     /* of an answer that has not yet left */
    int64_t asked_ns, answered_ns;
    uint64_t delivered_size;

    size_t id_size;
    char id[];
};

struct answers {
    ARRAY(struct peer *) viewers; /* with a question or an answer under way, oldest first */
    size_t unsent_size;
    uv_timer_t *timer;
    int64_t finished_ns, cost_ns; /* of the last attempt at a snapshot */

    /* The last one, for all who ask the same. */
    struct buffer question;
    zmq_msg_t snapshot;
    uint64_t revision;
    int64_t taken_ns;
};

/* Why a checkpoint is wanted, least pressing first. */
enum urgency { URGENCY_NONE, URGENCY_ROUTINE, URGENCY_SPOOL, URGENCY_END };

struct saver {
    uv_timer_t *timer;
    enum urgency urgency;
    int64_t finished_ns, cost_ns; /* of the last attempt; the cost is CPU time */
    int64_t saved_ns;             /* when the image in the checkpoint was taken */
    uint64_t saved_revision;
    bool is_failing;
    struct error failure;

    /* The worker's, while there is an image. */
    uv_work_t work;
    struct image *image;
    int64_t image_ns;
    uint64_t image_revision;
    int status;
    struct error error;
};

struct server {
    struct server_options options;
    uv_loop_t loop;
    int64_t epoch_ns, now_ns; /* the model's clock is the monotonic one plus the epoch */
    struct lock lock;
    struct ceiling ceiling;
    struct budget budget;
    struct checkpoint checkpoint;
    struct model *model;
    struct listener *listener;
    struct socket *socket;
    bool is_paused;

    ARRAY(struct peer *) peers;
    struct map peer_places; /* by the hash of the routing id */
    size_t agent_count, lease_count;
    size_t agents_seen;
    int64_t joined_ns, interrupted_ns; /* when the last agent came, and when the last vanished in mid-stream */
    int64_t backlog_ns;                /* when an agent last showed that it has more than the aggregator takes */
    struct credit credit;
    struct connect_storm connect_storm;
    struct batch_interval batch_interval;

    struct unpacker unpacker;
    struct buffer reply;
    struct log_limit complaints;
    struct answers answers;
    struct saver saver;
};

static inline int64_t server_read_clock(struct server *server)
{
    return server->now_ns = server->epoch_ns + clock_monotonic_ns();
}

/* No message is read while a checkpoint's image pins too much memory. */
static inline void server_pause(struct server *server, bool is_paused)
{
    if (is_paused != server->is_paused)
        socket_pause(server->socket, is_paused);
    server->is_paused = is_paused;
}

/* requests.c: the listener's handler, whose context is the server. */
message_handler requests_take;

/* peers.c */

/* The sender of a message, admitted if need be. NULL if it has been told that there is no room. */
struct peer *peer_of(struct server *server, zmq_msg_t *frames, bool is_agent);
void peer_on_closed(void *peer);
void peer_destroy(struct server *server, struct peer *peer);

/* Drops those that have closed, fallen silent or stopped reading. */
void peers_sweep(struct server *server);

/* Sends `server->reply`, or a frame that may go to several. */
void peer_reply(struct server *server, struct peer *peer);
void peer_share(struct server *server, struct peer *peer, zmq_msg_t *frame);

void peer_refuse(struct server *server, struct peer *peer, enum refusal_code code, struct text stream,
                 const char *text);

/* Handles a message of one type. A failure means that it was malformed. */
struct request {
    struct peer *peer;
    const msgpack_object *message;
    size_t size;
};
typedef int request_handler(struct server *server, const struct request *request, struct error *error);

request_handler peers_take_ping, peers_take_want;

/* Tells those in the credit queue whose turn has come. */
void peers_grant(struct server *server);

/* streams.c */

request_handler streams_take_open, streams_take_batch, streams_take_save, streams_take_end, streams_take_leave;
request_handler streams_take_find;
void lease_destroy(struct server *server, struct lease *lease);

/* Around each attempt at a checkpoint. */
void streams_note_image(struct server *server);
void streams_note_outcome(struct server *server, bool is_saved);

/* answers.c */

void answers_init(struct server *server);
void answers_free(struct server *server);
request_handler answers_take_query;
void answers_forget(struct server *server, struct peer *peer);

/* saver.c */

void saver_init(struct server *server);

/* A checkpoint that begins after this call will follow, sooner if it is more urgent. */
void saver_request(struct server *server, enum urgency urgency);

/* Waits for the worker, saves what has changed since, and frees the saver. */
int saver_finish(struct server *server, struct error *error);

#endif
