#include "agent/symbols/symbol_index.h"
#include "base/text.h"
#include "tests/helpers/testing.h"

static uint32_t draw(uint64_t *seed, uint32_t below)
{
    return (uint32_t)(text_hash(TEXT(""), ++*seed) % below);
}

static size_t sum_of_holders(struct extent_run run, uint32_t address)
{
    size_t sum = 0;
    for (const struct symbol_extent *extent = run.first; extent < run.end; extent++)
        sum += (uint64_t)address - extent->start < extent->size ? extent->number : 0;
    return sum;
}

static void the_extents_near_an_address_include_all_that_hold_it(void **state)
{
    (void)state;
    enum { COUNT = 3000 };
    uint64_t seed = 0;
    for (uint32_t span = 100; span < UINT32_MAX / 8; span *= 8) {
        struct budget budget = {.limit = MIB};
        struct symbol_index index = {0};
        struct symbol_extent all[COUNT];
        assert_true(symbol_index_open(&index, &budget, COUNT));
        for (uint32_t i = 0; i < COUNT; i++)
            symbol_index_add(&index, all[i] = (struct symbol_extent){draw(&seed, span), draw(&seed, span / 50), i + 1});
        for (size_t i = 0; i < 200; i++) {
            uint32_t address = draw(&seed, span + span / 10);
            assert_int_equal(sum_of_holders(symbol_index_near(&index, &budget, address), address),
                             sum_of_holders((struct extent_run){all, all + COUNT}, address));
        }
        symbol_index_close(&index, &budget);
        assert_int_equal(budget.used, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_extents_near_an_address_include_all_that_hold_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
