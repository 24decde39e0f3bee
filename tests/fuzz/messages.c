/* Messages of every type from two peers, through the server's handlers into the model, and through an agent's readers.
 * Each frame follows MARK and a byte that says what else happens. The input's first byte picks the budget. */
#include "aggregator/server/parts.h"
#include "tests/fuzz/models.h"
#include "tests/fuzz/target.h"

#define MARK "\xc1\xc1" /* the byte that msgpack never uses */
#define START_NS (1800000000 * SECOND_NS)

enum { WAIT_BITS = 7, SECOND_PEER = 8, CHECKPOINT_BEFORE = 16, HANG_UP_AFTER = 32 };
static const int64_t waits_s[WAIT_BITS + 1] = {0, 0, 1, 7, 70, 700, 7000, 700000};

static void take(struct server *server, char id, struct text frame)
{
    zmq_msg_t frames[2];
    zmq_msg_init_data(&frames[0], &id, 1, NULL, NULL);
    zmq_msg_init_data(&frames[1], text_copy(NULL, frame), frame.length, NULL, NULL);
    server->answers.finished_ns = server->answers.cost_ns = 0;
    requests_take(server, frames, COUNT_OF(frames));
    budget_free(NULL, zmq_msg_data(&frames[1]));
}

/* It has no connection, and would pass for one that has closed. */
static struct peer *introduce(struct server *server, char id)
{
    zmq_msg_t frames[2];
    zmq_msg_init_data(&frames[0], &id, 1, NULL, NULL);
    zmq_msg_init(&frames[1]);
    struct peer *peer = peer_of(server, frames, false);
    peer->descriptor = INT_MAX;
    return peer;
}

static void read_as_agent(struct unpacker *unpacker, struct text frame)
{
    struct error error;
    enum message_type type;
    const msgpack_object *message = message_read(unpacker, frame, &type, &error);
    require(opened_read(message).position.length <= POSITION_SIZE_MAX, "a position is too long");
    require(refusal_read(message).code < REFUSAL_CODE_COUNT, "a refusal has no code");
}

static void step(struct server *server, unsigned events, struct text frame)
{
    server->epoch_ns += waits_s[events & WAIT_BITS] * SECOND_NS;
    model_advance(server->model, server_read_clock(server));
    if (events & CHECKPOINT_BEFORE) {
        image_destroy(model_save(server->model, server->now_ns));
        streams_note_image(server);
        streams_note_outcome(server, true);
    }
    char id = events & SECOND_PEER ? 'b' : 'a';
    struct peer *peer = introduce(server, id);
    take(server, id, frame);
    if (events & HANG_UP_AFTER)
        peer_destroy(server, peer);
    read_as_agent(&server->unpacker, frame);
}

static void converse(struct server *server, struct text rest)
{
    for (const char *mark; (mark = memmem(rest.bytes, rest.length, MARK, strlen(MARK)));) {
        rest = text_skip(rest, (size_t)(mark - rest.bytes) + strlen(MARK));
        if (!rest.length)
            return;
        struct text frame = text_skip(rest, 1);
        const char *end = memmem(frame.bytes, frame.length, MARK, strlen(MARK));
        step(server, (uint8_t)rest.bytes[0], text_head(frame, end ? (size_t)(end - frame.bytes) : SIZE_MAX));
    }
}

/* Its socket is real, but bound inside the process, and its loop never waits. */
static struct server *idle_server(void)
{
    static struct server server = {.ceiling = {.cap = ROOMY_LIMIT, .peer_count_max = 2 + VIEWER_SEATS}};
    static struct keys keys;
    if (server.listener)
        return &server;
    struct error error;
    char bound[ADDRESS_SIZE];
    uv_loop_init(&server.loop);
    zmq_curve_keypair(keys.client_key.text, keys.server_secret.text);
    struct listener_options options = {"inproc://fuzz", &keys, .on_message = requests_take, .context = &server};
    server.listener = listener_create(&server.loop, &options, bound, &error);
    require(server.listener, "%s", error.text);
    server.socket = listener_socket(server.listener);
    server.saver.urgency = URGENCY_END; /* so that no request starts a checkpoint */
    credit_init(&server.credit, 4 * KIB);
    answers_init(&server);
    return &server;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct error error;
    struct server *server = idle_server();
    struct budget budget = {.limit = data[0] % 2 ? TIGHT_LIMIT : ROOMY_LIMIT};
    windows_parse(DEFAULT_WINDOWS, &server->options.windows, &error);
    server->model = model_create(&budget, &server->options.windows, NULL);
    server->epoch_ns = START_NS - clock_monotonic_ns();
    server->answers.revision = UINT64_MAX;
    server->answers.taken_ns = 0;

    converse(server, (struct text){(const char *)data, size});
    model_examine(server->model, &budget, server_read_clock(server));
    while (server->peers.count)
        peer_destroy(server, server->peers.items[0]);
    model_destroy(server->model);
    require(!server->lease_count && !server->agent_count && !server->credit.lent && !server->answers.unsent_size,
            "the peers left something behind");
    require(budget.used == 0, "%zu bytes were not given back", budget.used);
    return 0;
}
