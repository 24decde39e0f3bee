#include "base/buffer.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/units.h"
#include "base/wide.h"
#include "tests/helpers/testing.h"

TEST(map_agrees_with_an_array_and_gives_its_memory_back)
{
    enum { KEYS = 500 };
    struct budget parent = {0}, budget = {.parent = &parent};
    struct map map = {.budget = &budget};
    uint32_t expected[KEYS];
    memset(expected, 0xff, sizeof expected);
    uint64_t seed = 1;
    for (uint32_t step = 0; step < 50000; step++) {
        uint64_t key = random_below(&seed, KEYS), other = random_below(&seed, KEYS);
        expected[key] = random_below(&seed, 2) ? step : MAP_ABSENT;
        if (expected[key] == MAP_ABSENT)
            map_remove(&map, key << 40);
        else
            map_put(&map, key << 40, step);
        assert_int_equal(map_get(&map, other << 40), expected[other]);
    }
    uint64_t keys[MAP_MANY_MAX];
    uint32_t values[MAP_MANY_MAX];
    for (size_t count = 0; count <= MAP_MANY_MAX; count++) {
        for (size_t i = 0; i < count; i++)
            keys[i] = random_below(&seed, KEYS) << 40;
        map_get_many(&map, keys, count, values);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(values[i], expected[keys[i] >> 40]);
    }
    assert_true(parent.used >= map.count * sizeof *map.slots);
    map_free(&map);
    assert_int_equal(parent.used, 0);
}

TEST(wide_products_divide_back)
{
    uint64_t seed = 2;
    for (int i = 0; i < 10000; i++) {
        uint64_t value = random_next(&seed);
        uint32_t first = (uint32_t)random_next(&seed) | 1, second = (uint32_t)random_next(&seed) | 1;
        struct wide product = wide_sum(wide_product(wide_of(value), (uint64_t)first * second), wide_of(first - 1));
        assert_int_equal(wide_divide(&product, first), first - 1);
        assert_int_equal(wide_divide(&product, second), 0);
        assert_int_equal(wide_compare(product, wide_of(value)), 0);
    }
    char digits[WIDE_DIGITS_SIZE];
    assert_string_equal(wide_format(wide_product(wide_of(UINT64_MAX), 2), digits), "36893488147419103230");
}

TEST(outside_text_cannot_drive_a_terminal)
{
    struct buffer out = {0};
    buffer_append_printable(&out, TEXT("é\x1b[2J\xc2\x9b\xff\xed\xa0\x80"));
    assert_string_equal(buffer_string(&out), "é\\x1b[2J\\xc2\\x9b\\xff\\xed\\xa0\\x80");
    buffer_free(&out);
    char *copy = text_copy_valid(NULL, TEXT("a\0é\xc0\x80\xe2\x82"));
    assert_string_equal(copy, "a?é????");
    budget_free(NULL, copy);
}

TEST(sizes_and_durations_are_read_as_people_write_them)
{
    size_t bytes;
    int64_t duration_ns;
    assert_true(size_parse(TEXT("1.5gib"), &bytes));
    assert_int_equal(bytes, 1536 * MIB);
    assert_string_equal(size_label(bytes).text, "1.5G");
    assert_true(duration_parse(TEXT("1h30m"), &duration_ns));
    assert_int_equal(duration_ns, 5400 * SECOND_NS);
    assert_string_equal(duration_label(999.7e6).text, "1.00 s");
    const char *const wrong[] = {"", "M", "-1", "1.2.3", "16Q", "1e3", "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_false(size_parse(text_of(wrong[i]), &bytes));
        assert_false(duration_parse(text_of(wrong[i]), &duration_ns));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array_and_gives_its_memory_back),
        cmocka_unit_test(wide_products_divide_back),
        cmocka_unit_test(outside_text_cannot_drive_a_terminal),
        cmocka_unit_test(sizes_and_durations_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
