/* Which of an evaluation loop's registers are believed to hold its code and its frame. */
#include "agent/python/places.h"
#include "tests/helpers/testing.h"

enum { ROOT_AT = 0x1000, LEAF_AT = 0x1100, WALK_COUNT = 100, EARLY_WALK_COUNT = 20 };
enum { FICKLE_CODE, FICKLE_FRAME, TRUE_CODE, TRUE_FRAME };

/* The fickle ones are right in the innermost loop, and by chance do better at first. */
static void outer_loops_overturn_an_early_lead(void **state)
{
    (void)state;
    struct code leaf = {.bytecode = 0x10000, .bytecode_size = 64}, root = {.bytecode = 0x20000, .bytecode_size = 64};
    struct interpreter interpreter = {.layout.minor = PYTHON_INLINES_CALLS};
    struct codes codes = {.interpreter = &interpreter};
    struct python_walk walk = {
        {{&leaf, LEAF_AT, .is_entry = true}, {&root, ROOT_AT, .is_entry = true}}, .depth = 2, .top_address = LEAF_AT};
    struct places places = {0};
    struct frame_values previous = {0};
    for (size_t i = 0; i < WALK_COUNT; i++) {
        bool is_early = i < EARLY_WALK_COUNT;
        struct frame_values inner = {{leaf.bytecode, LEAF_AT, is_early ? 0 : leaf.bytecode, is_early ? 0 : LEAF_AT}};
        struct frame_values outer = {{is_early ? root.bytecode : 0, is_early ? ROOT_AT : 0, root.bytecode, ROOT_AT}};
        places_vote(&places, &codes, &inner, &previous, &walk, true);
        places_vote_outer(&places, &codes, &outer, &walk);
        if (is_early)
            assert_int_equal(places.best[VARIABLE_CODE], FICKLE_CODE);
    }
    assert_int_equal(places.best[VARIABLE_CODE], TRUE_CODE);
    assert_int_equal(places.best[VARIABLE_FRAME], TRUE_FRAME);
}

static void a_place_that_is_as_good_stands_in_for_an_empty_one(void **state)
{
    (void)state;
    struct python_function function = {0};
    struct code leaf = {&function, .bytecode = 0x10000, .bytecode_size = 64, .last_read_ns = INT64_MAX};
    struct interpreter interpreter = {.layout.minor = PYTHON_INLINES_CALLS};
    struct codes codes = {.interpreter = &interpreter, .live = {(struct code *[]){&leaf}, 1}};
    struct python_walk walk = {{{&leaf, LEAF_AT, .is_entry = true}}, .depth = 1, .top_address = LEAF_AT};
    struct places places = {0};
    struct frame_values previous = {0}, loop = {{leaf.bytecode + CODE_UNIT_SIZE, LEAF_AT, ROOT_AT, LEAF_AT}};
    for (size_t i = 0; i < WALK_COUNT; i++)
        places_vote(&places, &codes, &loop, &previous, &walk, true);
    loop.words[places.best[VARIABLE_FRAME]] = 0;
    assert_int_equal(places_read(&places, &codes, &loop, false, 0).address, LEAF_AT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(outer_loops_overturn_an_early_lead),
                                       cmocka_unit_test(a_place_that_is_as_good_stands_in_for_an_empty_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
