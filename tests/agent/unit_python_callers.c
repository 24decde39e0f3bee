/* Which walk a sample takes, where two callers reach different native code through one frame. */
#include "agent/python/callers.h"
#include "tests/helpers/testing.h"

enum { CALLER_COUNT = 2, ROOT_AT = 0x1000, SHARED_AT = 0x1100, SAMPLE_COUNT = 5000 };

static const struct python_function function;
static struct code shared = {&function}, roots[CALLER_COUNT] = {{&function}, {&function}};

static void walk_under(size_t caller, struct python_walk *walk)
{
    *walk = (struct python_walk){{{&shared, SHARED_AT}, {&roots[caller], ROOT_AT, .is_entry = true}}, .depth = 2};
}

/* Only a walk within the sample's call is sure to find its caller. Returns how many samples got one. */
static size_t count_right_callers(size_t samples_per_sure_walk)
{
    struct budget budget = {0};
    struct callers callers;
    callers_open(&callers, &budget);
    struct python_frame top = {&shared, SHARED_AT, .is_entry = true};
    struct python_walk walk, stack;
    enum own_walk own;
    for (size_t caller = 0; caller < CALLER_COUNT; caller++) {
        walk_under(caller, &walk);
        callers_add_walk(&callers, &walk, &(struct tops){0}, WALK_LATE, &own);
    }
    size_t count = 0;
    for (uint32_t number = 1; number <= SAMPLE_COUNT; number++) {
        uint64_t chance = text_hash(TEXT(""), number);
        size_t caller = chance % CALLER_COUNT;
        enum walk_timing timing = number % samples_per_sure_walk ? (chance >> 16) % 2 : WALK_IN_SAME_CALL;
        struct tops tops = {&top, 1, true, .number = number, .native = 1 + caller, .entry = 3 + caller};
        walk_under(timing == WALK_IN_SAME_CALL ? caller : (chance >> 8) % CALLER_COUNT, &walk);
        uint32_t link = callers_add_walk(&callers, &walk, &tops, timing, &own);
        bool is_decided = callers_find(&callers, &tops, own, link, &stack);
        assert_int_equal(is_decided, !stack.is_cut);
        assert_int_equal(stack.depth, stack.is_cut ? 1 : 2);
        assert_true(stack.is_cut || stack.frames[1].code == &roots[caller]);
        count += !stack.is_cut;
    }
    callers_clear(&callers);
    assert_int_equal(budget.used, 0);
    return count;
}

static void native_code_keeps_its_own_caller_or_gets_none(void **state)
{
    (void)state;
    assert_in_range(count_right_callers(10), SAMPLE_COUNT * 98 / 100, SAMPLE_COUNT);
    assert_int_equal(count_right_callers(SAMPLE_COUNT + 1), 0);
}

static size_t depth_after(struct callers *callers, size_t caller, enum walk_timing timing)
{
    struct python_frame top = {&shared, SHARED_AT, .is_entry = true};
    struct tops tops = {&top, 1, true, .native = 1, .entry = 2};
    struct python_walk walk, stack;
    enum own_walk own;
    walk_under(caller, &walk);
    uint32_t link = callers_add_walk(callers, &walk, &tops, timing, &own);
    callers_find(callers, &tops, own, link, &stack);
    return stack.depth;
}

static void no_walk_counts_after_a_contradiction_until_many_have_held(void **state)
{
    (void)state;
    struct callers callers;
    callers_open(&callers, &(struct budget){0});
    depth_after(&callers, 0, WALK_LATE);
    assert_int_equal(depth_after(&callers, 1, WALK_IN_SAME_CALL), 2);
    assert_int_equal(depth_after(&callers, 0, WALK_CONTRADICTED), 1);
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(depth_after(&callers, i % CALLER_COUNT, WALK_IN_SAME_CALL), 1);
    size_t count = 1;
    while (count < 100 && depth_after(&callers, 1, WALK_REPEATED) == 1)
        count++;
    assert_in_range(count, 4, 16);
    callers_clear(&callers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(native_code_keeps_its_own_caller_or_gets_none),
                                       cmocka_unit_test(no_walk_counts_after_a_contradiction_until_many_have_held)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
