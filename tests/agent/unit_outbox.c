#include <errno.h>

#include "agent/delivery/spool.h"
#include "tests/helpers/testing.h"

static int flush_one(struct stream *stream, int64_t second, const char *position)
{
    struct error error;
    struct batcher *batcher = stream_batcher(stream);
    batcher_select(batcher, TEXT("job"), TEXT("node"));
    struct thread_record record = {.thread = batcher_thread(batcher, &(struct thread){.tid = 1}),
                                   .site = batcher_site(batcher, &(struct site){.name = TEXT("work")}),
                                   .weight = 1};
    batcher_add_thread(batcher, &record);
    return stream_flush(stream, second * SECOND_NS, (second + 1) * SECOND_NS, text_of(position), &error);
}

/* Lasts until the unpacker's next use. */
static const msgpack_object *newest_batch(struct unpacker *unpacker, const struct stream *stream)
{
    struct error error;
    return unpack(unpacker, (struct text){stream->last->frame, stream->last->size}, FRAME_VALUES_MAX, &error);
}

/* What an aggregator says of a stream that it gave up after `count` batches of one record. */
static struct opened given_up(uint64_t count, const char *position)
{
    return (struct opened){
        .marks = {.applied = count, .durable = count}, .records = count, .position = text_of(position)};
}

TEST(intervals_merge_while_the_spool_is_full)
{
    struct unpacker unpacker = {0};
    struct outbox *outbox = outbox_create(NULL, 1);
    struct stream *stream = stream_open(outbox, TEXT(""));
    assert_int_equal(flush_one(stream, 0, ""), 0);
    for (int64_t second = 1; second < 100; second++)
        assert_int_equal(flush_one(stream, second, ""), -EAGAIN);
    stream_release(stream, 1);
    assert_int_equal(flush_one(stream, 100, ""), 0);

    const msgpack_object *batch = newest_batch(&unpacker, stream);
    assert_true(as_bool(field(batch, "merged")));
    assert_int_equal(as_int(field(batch, "seq"), 0), 2);
    assert_int_equal(as_int(field(batch, "from"), 0), SECOND_NS);
    assert_int_equal(as_int(field(batch, "to"), 0), 101 * SECOND_NS);
    assert_int_equal(stream->records, 101);
    unpacker_free(&unpacker);
    outbox_destroy(outbox);
}

TEST(a_live_stream_that_was_given_up_starts_afresh_and_reports_its_loss)
{
    struct unpacker unpacker = {0};
    struct outbox *outbox = outbox_create(NULL, MIB);
    struct stream *stream = stream_open(outbox, TEXT(""));
    for (int64_t second = 0; second < 5; second++)
        assert_int_equal(flush_one(stream, second, ""), 0);
    stream_release(stream, 2);
    struct opened opened = given_up(2, "");
    stream_resume(stream, &opened);

    const msgpack_object *batch = newest_batch(&unpacker, stream), *loss = item_at(field(batch, "losses"), 0);
    assert_ptr_equal(stream->unsent, stream->last);
    assert_int_equal(as_int(field(batch, "seq"), 0), 3);
    assert_true(as_bool(field(batch, "forget")));
    assert_int_equal(as_int(field(loss, "count"), 0), 3);
    assert_true(text_contains(as_text(field(loss, "cause")), TEXT("gave their agent up")));

    assert_int_equal(flush_one(stream, 5, ""), 0);
    assert_int_equal(item_count(field(item_at(field(newest_batch(&unpacker, stream), "parts"), 0), "sites")), 1);
    unpacker_free(&unpacker);
    outbox_destroy(outbox);
}

TEST(a_live_stream_that_was_given_up_with_all_applied_reports_no_loss)
{
    struct unpacker unpacker = {0};
    struct outbox *outbox = outbox_create(NULL, MIB);
    struct stream *stream = stream_open(outbox, TEXT(""));
    assert_int_equal(flush_one(stream, 0, ""), 0);
    struct opened opened = given_up(1, "");
    stream_resume(stream, &opened);

    const msgpack_object *batch = newest_batch(&unpacker, stream);
    assert_true(as_bool(field(batch, "forget")));
    assert_int_equal(item_count(field(batch, "losses")), 0);
    unpacker_free(&unpacker);
    outbox_destroy(outbox);
}

/* A file's stream, of which three batches have been sent. */
static struct stream *send_three(struct outbox *outbox)
{
    struct text position;
    struct stream *stream = stream_open(outbox, TEXT("file"));
    stream_resume(stream, &(struct opened){0});
    assert_true(stream_poll_rewind(stream, &position));
    assert_int_equal(flush_one(stream, 0, "a") + flush_one(stream, 0, "b") + flush_one(stream, 0, "c"), 0);
    return stream;
}

TEST(a_file_that_was_given_up_is_read_again_from_what_was_counted)
{
    struct unpacker unpacker = {0};
    struct outbox *outbox = outbox_create(NULL, MIB);
    struct stream *stream = send_three(outbox);
    struct opened opened = given_up(2, "b");
    stream_resume(stream, &opened);

    struct text position;
    assert_true(stream_poll_rewind(stream, &position) && text_is(position, "b"));
    assert_int_equal(flush_one(stream, 0, "c"), 0);
    const msgpack_object *batch = newest_batch(&unpacker, stream);
    assert_true(as_int(field(batch, "seq"), 0) == 3 && as_bool(field(batch, "forget")));
    unpacker_free(&unpacker);
    outbox_destroy(outbox);
}

TEST(a_closed_file_that_was_given_up_fails_only_if_some_is_missing)
{
    for (uint64_t applied = 2; applied <= 3; applied++) {
        struct outbox *outbox = outbox_create(NULL, MIB);
        struct stream *stream = send_three(outbox);
        stream_close(stream);
        struct opened opened = given_up(applied, applied == 2 ? "b" : "c");
        stream_resume(stream, &opened);
        assert_int_equal(stream->status, applied == 2 ? -ESTALE : 0);
        assert_null(stream->unsent);
        outbox_destroy(outbox);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_merge_while_the_spool_is_full),
        cmocka_unit_test(a_live_stream_that_was_given_up_starts_afresh_and_reports_its_loss),
        cmocka_unit_test(a_live_stream_that_was_given_up_with_all_applied_reports_no_loss),
        cmocka_unit_test(a_file_that_was_given_up_is_read_again_from_what_was_counted),
        cmocka_unit_test(a_closed_file_that_was_given_up_fails_only_if_some_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
