#include "aggregator/server/listener.h"
#include "tests/helpers/testing.h"

/* A listener on loopback, and one client that can come and go. */
struct door {
    uv_loop_t loop;
    struct keys keys;
    char address[ADDRESS_SIZE];
    struct listener *listener;
    void *zmq, *client;
    zmq_msg_t *awaited;
};

static void on_message(void *context, zmq_msg_t *frames, size_t count)
{
    struct door *door = context;
    zmq_msg_init(door->awaited);
    zmq_msg_copy(door->awaited, &frames[count - 1]);
    door->awaited = NULL;
}

static void on_closed(void *has_closed)
{
    *(bool *)has_closed = true;
}

static void door_open(struct door *door)
{
    struct keys *keys = &door->keys;
    zmq_curve_keypair(keys->server_key.text, keys->server_secret.text);
    zmq_curve_keypair(keys->client_key.text, keys->client_secret.text);
    uv_loop_init(&door->loop);
    struct listener_options options = {"tcp://127.0.0.1:0", keys, 8, on_message, on_closed, door};
    door->listener = listener_create(&door->loop, &options, door->address, &(struct error){{0}});
    assert_non_null(door->listener);
    door->zmq = zmq_ctx_new();
    door->client = zmq_socket(door->zmq, ZMQ_DEALER);
    zmq_setsockopt(door->client, ZMQ_LINGER, &(int){0}, sizeof(int));
    zmq_setsockopt(door->client, ZMQ_CURVE_SERVERKEY, keys->server_key.text, sizeof keys->server_key.text);
    zmq_setsockopt(door->client, ZMQ_CURVE_PUBLICKEY, keys->client_key.text, sizeof keys->client_key.text);
    zmq_setsockopt(door->client, ZMQ_CURVE_SECRETKEY, keys->client_secret.text, sizeof keys->client_secret.text);
}

static void door_close(struct door *door)
{
    zmq_close(door->client);
    zmq_context_destroy(door->zmq);
    listener_destroy(door->listener);
    uv_run(&door->loop, UV_RUN_DEFAULT);
    uv_loop_close(&door->loop);
}

/* `frame` gets the new connection's first message, as the listener has received it. */
static void knock(struct door *door, zmq_msg_t *frame)
{
    assert_int_equal(zmq_connect(door->client, door->address), 0);
    zmq_send(door->client, "hello", 5, 0);
    for (door->awaited = frame; door->awaited;)
        uv_run(&door->loop, UV_RUN_ONCE);
}

static void go_away(struct door *door, const bool *has_closed)
{
    zmq_disconnect(door->client, door->address);
    while (!*has_closed) {
        zmq_poll(&(zmq_pollitem_t){.socket = door->client, .events = ZMQ_POLLIN}, 1, 1); /* lets it finish closing */
        uv_run(&door->loop, UV_RUN_NOWAIT);
    }
}

TEST(a_late_message_cannot_claim_the_connection_that_has_its_descriptor_now)
{
    struct door door = {0};
    door_open(&door);
    zmq_msg_t late, fresh;
    bool has_old_closed = false, has_new_closed = false;
    knock(&door, &late);
    int descriptor = listener_claim(door.listener, &late, &has_old_closed);
    assert_true(descriptor >= 0);
    go_away(&door, &has_old_closed);
    knock(&door, &fresh);
    assert_int_equal(zmq_msg_get(&fresh, ZMQ_SRCFD), descriptor);

    assert_int_equal(listener_claim(door.listener, &late, &has_old_closed), -1);
    assert_int_equal(listener_claim(door.listener, &fresh, &has_new_closed), descriptor);
    assert_int_equal(listener_claim(door.listener, &late, &has_old_closed), -1);
    assert_false(has_new_closed);
    zmq_msg_close(&late);
    zmq_msg_close(&fresh);
    door_close(&door);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_message_cannot_claim_the_connection_that_has_its_descriptor_now),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
