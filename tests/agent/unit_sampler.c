#include "agent/sampler/counters.h"
#include "agent/sampler/progress.h"
#include "agent/sampler/ring_sizes.h"
#include "agent/symbols/address_space.h"
#include "tests/helpers/testing.h"

static void a_counter_that_takes_turns_is_scaled_by_its_share_of_the_time(void **state)
{
    (void)state;
    assert_int_equal(counters_scale(1000, 250, 1000), 4000);
    assert_int_equal(counters_scale(1000, 995, 1000), 1000);
    assert_int_equal(counters_scale(1000, 1005, 1000), 1000);
    assert_int_equal(counters_scale(1000, 0, 1000), 1000);
}

static void a_new_mapping_replaces_exactly_what_it_overlaps(void **state)
{
    (void)state;
    enum { SIZE = 64, ROUNDS = 2000, MODULE_COUNT = 5 };
    struct budget budget = {0};
    struct modules *modules = modules_create(&budget);
    struct address_space space = {0};
    struct {
        const struct module *module;
        uint64_t offset;
    } expected[SIZE] = {0};

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t chance = text_hash(TEXT("mapping"), round), start = chance % SIZE;
        struct mapping mapping = {start, MIN(start + 1 + (chance >> 8) % 20, SIZE), (chance >> 16) % 1000,
                                  modules_get(modules, 1, "/library", 1, 1 + (chance >> 32) % MODULE_COUNT)};
        address_space_map(&budget, &space, mapping);
        for (uint64_t address = 0; address < SIZE; address++) {
            if (address >= mapping.start && address < mapping.end) {
                expected[address].module = mapping.module;
                expected[address].offset = mapping.offset + address - mapping.start;
            }
            const struct mapping *found = address_space_find(&space, address);
            assert_ptr_equal(found ? found->module : NULL, expected[address].module);
            assert_int_equal(found ? found->offset + address - found->start : 0, expected[address].offset);
        }
    }
    address_space_clear(&budget, &space);
    modules_destroy(modules);
    assert_int_equal(budget.used, 0);
}

/* The kernel's accounts of one user's locked memory, as the newest agent finds them. */
struct accounts {
    size_t shared_room, own_room;
};

static bool can_lock(void *context, size_t size)
{
    const struct accounts *accounts = context;
    return size <= accounts->shared_room + accounts->own_room;
}

static void the_rings_of_several_agents_fit_the_default_limits_on_any_number_of_cpus(void **state)
{
    (void)state;
    enum { PAGE = 4096, PERIOD_NS = 1000000000 / 99 };
    static const size_t own_limits[] = {64 * KIB, 8 * MIB};
    for (size_t limit = 0; limit < COUNT_OF(own_limits); limit++)
        for (size_t cpu_count = 1; cpu_count <= 1024; cpu_count++) {
            struct accounts accounts = {cpu_count * 516 * KIB, own_limits[limit]};
            struct lock_limits limits = {cpu_count, PAGE, accounts.own_room, can_lock, &accounts};
            for (int agent = 0; agent < 4; agent++) {
                size_t size = ring_size_with_stacks(&limits, PERIOD_NS), locked = cpu_count * (size + PAGE);
                assert_true(can_lock(&accounts, locked));
                accounts.shared_room -= MIN(locked, accounts.shared_room);
                bool is_usual = agent == 0 && accounts.own_room == 8 * MIB && cpu_count <= 224;
                assert_in_range(stack_copy_size(size, PERIOD_NS),
                                is_usual ? 40 * KIB
                                : agent  ? KIB
                                         : 20 * KIB,
                                size / 12);
            }
        }
}

/* The longest run of samples without progress, where `pct` of them move a message's data. */
static size_t longest_standstill(unsigned pct, size_t sample_count)
{
    struct thread_progress progress = {0};
    uint64_t seed = pct;
    size_t longest = 0;
    for (size_t i = 0, length = 0; i < sample_count; i++) {
        length = progress_weigh_sample(&progress, random_below(&seed, 100) < pct) ? 0 : length + 1;
        longest = MAX(longest, length);
    }
    return longest;
}

static void the_copies_of_polling_are_no_progress_but_those_of_messages_are(void **state)
{
    (void)state;
    enum { SECOND = 99, DAY = 86400 * SECOND };
    assert_int_equal(longest_standstill(1, DAY), DAY);
    assert_in_range(longest_standstill(10, DAY), 1, 10 * SECOND);
    assert_in_range(longest_standstill(50, DAY), 1, SECOND / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_counter_that_takes_turns_is_scaled_by_its_share_of_the_time),
        cmocka_unit_test(a_new_mapping_replaces_exactly_what_it_overlaps),
        cmocka_unit_test(the_rings_of_several_agents_fit_the_default_limits_on_any_number_of_cpus),
        cmocka_unit_test(the_copies_of_polling_are_no_progress_but_those_of_messages_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
