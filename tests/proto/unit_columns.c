#include "proto/column.h"
#include "tests/helpers/testing.h"

enum { COUNT_MAX = 3000 };

struct trip {
    struct buffer frame, scratch;
    struct unpacker unpacker;
    struct buffer space;
    struct error error;
};

static const msgpack_object *send_column(struct trip *trip, const uint64_t *values, size_t count)
{
    struct packer packer = {.out = &trip->frame};
    trip->frame.length = trip->space.length = 0;
    pack_map(&packer, NULL);
    column_pack(&packer, "values", values, count, true, &trip->scratch);
    pack_end(&packer);
    return unpack(&trip->unpacker, buffer_text(&trip->frame), COUNT_MAX, &trip->error);
}

TEST(a_column_comes_back_in_each_form_and_not_with_another_count)
{
    static uint64_t values[COUNT_MAX];
    struct trip trip = {0};
    size_t sparse_count = 0, lz4_count = 0;
    uint64_t seed = 1;
    for (int round = 0; round < 600; round++) {
        size_t count = 1 + random_below(&seed, COUNT_MAX);
        uint64_t limit = UINT64_MAX >> random_below(&seed, 64), zero_pct = random_below(&seed, 120);
        for (size_t i = 0; i < count; i++)
            values[i] = random_below(&seed, 100) < zero_pct ? 0 : random_below(&seed, limit);
        const msgpack_object *map = send_column(&trip, values, count);
        sparse_count += field(field(map, "values"), "mask") != NULL;
        lz4_count += field(field(map, "values"), "lz4") != NULL;

        struct checker checker = {.error = &trip.error};
        struct column column = column_read(&trip.space, &checker, map, "values", count);
        assert_int_equal(checker.status, 0);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(column_at(column, i), values[i]);
        column_read(&trip.space, &checker, map, "values", 8 * count + 9);
        assert_int_not_equal(checker.status, 0);
    }
    assert_true(sparse_count > 50 && lz4_count > 50);
    buffer_free(&trip.frame);
    buffer_free(&trip.scratch);
    buffer_free(&trip.space);
    unpacker_free(&trip.unpacker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_column_comes_back_in_each_form_and_not_with_another_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
