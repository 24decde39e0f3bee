/* Checkpoints hold these numbers. If a test here fails, files on users' disks would be misread: add, never renumber. */
#include "aggregator/query/metrics.h"
#include "aggregator/store/catalog.h"
#include "aggregator/store/frame_rows.h"
#include "aggregator/store/node.h"
#include "tests/helpers/testing.h"

static void assert_numbered(const int *members, size_t count, int enum_count)
{
    assert_int_equal(count, enum_count); /* a new member must be pinned too */
    for (size_t i = 0; i < count; i++)
        assert_int_equal(members[i], i);
}

#define ASSERT_NUMBERED(count, ...) assert_numbered((int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})), count)

TEST(kinds_and_lanes_keep_their_numbers)
{
    ASSERT_NUMBERED(ROW_KIND_COUNT, ROW_FACTS, ROW_THREAD_TIME, ROW_SITE, ROW_SITE_TOTAL, ROW_PLACEMENT,
                    ROW_THREAD_COUNTER, ROW_SITE_COUNTER, ROW_JOB_COUNTER, ROW_KERNEL, ROW_KERNEL_COUNTER,
                    ROW_KERNEL_RANGE, ROW_STATED_SPREAD, ROW_STACKED_TIME, ROW_FRAMES, ROW_ASLEEP);
    ASSERT_NUMBERED(FACT_COUNT, FACT_COVERED_NS, FACT_GPU_NS, FACT_NO_COUNTERS, FACT_NO_PLACEMENT, FACT_EVICTED_CPU,
                    FACT_EVICTED_GPU, FACT_UNSEEN_CPU, FACT_UNSEEN_GPU, FACT_DISPATCHES, FACT_STEPS,
                    FACT_COMPLETE_STACKS, FACT_INCOMPLETE_STACKS, FACT_NO_THREAD_COUNTERS);
    ASSERT_NUMBERED(ROOT_COUNT, ROOT_COMPLETE, ROOT_INCOMPLETE);
    ASSERT_NUMBERED(CLASS_COUNT, CLASS_WORK, CLASS_SYSTEM, CLASS_WAIT, CLASS_IO, CLASS_WAIT_ASLEEP, CLASS_IO_ASLEEP,
                    CLASS_BLOCKED, CLASS_ASLEEP_UNSEEN, CLASS_RUNQUEUE);
    assert_int_equal(FRAMES_EVICTED, 1);
    assert_int_equal(FRAMES_ASLEEP, 2);
    ASSERT_NUMBERED(4, TOTAL_WEIGHT, TOTAL_STATED_SPREADS, TOTAL_SPARED, TOTAL_COUNTERS_MOVED);
    ASSERT_NUMBERED(COUNTER_LANE_COUNT, COUNTER_WHOLE, COUNTER_NANOS, COUNTER_MEASURED);
    ASSERT_NUMBERED(JOB_COUNTER_COUNT, JOB_COUNTER_SUMMED, JOB_COUNTER_STATED);
    ASSERT_NUMBERED(KERNEL_LANE_COUNT, KERNEL_CALLS, KERNEL_TIMED_CALLS, KERNEL_TIME_NS);
    ASSERT_NUMBERED(RANGE_LANE_COUNT, RANGE_MAX_NS, RANGE_INVERTED_MIN_NS);
    ASSERT_NUMBERED(STATED_LANE_COUNT, STATED_THREADS, STATED_MAX, STATED_DEVIATION, STATED_SHARE_DEVIATION);
}

TEST(what_goes_into_the_key_of_a_site_keeps_its_number)
{
    ASSERT_NUMBERED(SITE_KIND_COUNT, SITE_FUNCTION, SITE_LOOP, SITE_REGION, SITE_KERNEL, SITE_CALL);
    ASSERT_NUMBERED(CATEGORY_COUNT, CATEGORY_APP, CATEGORY_MATH, CATEGORY_MEMORY, CATEGORY_STRING, CATEGORY_IO,
                    CATEGORY_SYSTEM, CATEGORY_OTHER, CATEGORY_OPENMP, CATEGORY_MPI, CATEGORY_PTHREAD, CATEGORY_GPU);
}

TEST(keys_and_site_refs_keep_their_layout)
{
    assert_int_equal(kernel_row_key(ROW_KERNEL_COUNTER, 3, 5, 2, 1), 0x900000c005002080);
    assert_int_equal(kernel_row_key(ROW_KERNEL_COUNTER, 3, 5, 15 * 4096 + 2, 1), 0x900000c029002f80);
    assert_int_equal(LANE_COUNT, 64);
    assert_int_equal(STORED_REF_OPENMP, 4);
    assert_int_equal(STORED_REF_NAMELESS, 8);
    assert_int_equal(STORED_REF_SHIFT, 4);
    assert_int_equal(OTHER_THREADS_TID, UINT32_MAX);
}

TEST(metrics_keep_their_bits_in_a_pairing)
{
    static const char *const names_and_last_inputs[][2] = {
        {"cpi", "instructions"},
        {"cpi_p_core", "instructions_p_core"},
        {"cpi_e_core", "instructions_e_core"},
        {"steps_per_s", "stepping_ns"},
        {"hit_rate_pct", "TCC_MISS"},
        {"read_latency_cycles", "TCC_EA_RDREQ"},
        {"write_latency_cycles", "TCC_EA_WRREQ"},
        {"atomic_latency_cycles", "TCC_EA_ATOMIC"},
        {"read_bytes", "TCC_EA_RDREQ_128B"},
        {"read_bytes", "TCC_BUBBLE"},
        {"read_bytes", "TCC_EA_RDREQ_32B"},
        {"written_bytes", "TCC_EA_WRREQ_64B"},
        {"write_starvation_pct", "TCC_BUSY"},
    };
    assert_int_equal(metric_count, COUNT_OF(names_and_last_inputs));
    for (size_t i = 0; i < COUNT_OF(names_and_last_inputs); i++) {
        assert_string_equal(metrics[i].name, names_and_last_inputs[i][0]);
        assert_string_equal(metrics[i].inputs[metric_input_count(&metrics[i]) - 1], names_and_last_inputs[i][1]);
    }
}

TEST(every_row_kind_has_rules_that_fit_together)
{
    for (const struct row_kind_rules *rules = row_kinds; rules < row_kinds + ROW_KIND_COUNT; rules++) {
        assert_int_equal(rules->subject == SUBJECT_INDEX, rules->index_count > 0);
        assert_false(rules->merges_by_max && rules->by_thread); /* the lanes of threads are always summed */
    }
}

TEST(threads_in_one_place_share_it_until_the_last_has_left)
{
    struct budget budget = {0};
    struct intern_pool pool = {.values.indices.budget = &budget};
    struct thread_positions one = {0}, other = {0};
    struct thread_position here = {.call = NO_CALL, .frames = (uint32_t[]){1, 2}, .depth = 2}, there = here;
    there.wait_channel = TEXT("nfs_wait");
    positions_set(&pool, &one, &here);
    positions_set(&pool, &other, &here);
    assert_ptr_equal(one.latest.place, other.latest.place);

    positions_set(&pool, &one, &there);
    assert_true(text_is(position_of(&one.latest).wait_channel, "nfs_wait"));
    assert_int_equal(position_of(&other.latest).frames[1], 2);
    positions_set(&pool, &other, &there);
    assert_int_equal(pool.values.count, 1);
    positions_release(&pool, &one);
    positions_release(&pool, &other);
    assert_int_equal(budget.used, 0);
}

TEST(a_trimmed_node_still_finds_its_threads)
{
    struct budget budget = {0};
    struct intern_pool pool = {.values.indices.budget = &budget};
    struct node *node = node_create(&budget, &pool, TEXT("node"));
    for (int round = 0; round < 2; round++) {
        for (uint32_t number = 0; number < 100; number++)
            assert_int_equal(node_thread(node, &(struct thread){1, number + 1, TEXT("solver")}, 0, 0), number);
        node_trim(node);
    }
    assert_int_equal(pool.values.count, 1);
    node_destroy(node);
    assert_int_equal(budget.used, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_and_lanes_keep_their_numbers),
        cmocka_unit_test(what_goes_into_the_key_of_a_site_keeps_its_number),
        cmocka_unit_test(keys_and_site_refs_keep_their_layout),
        cmocka_unit_test(metrics_keep_their_bits_in_a_pairing),
        cmocka_unit_test(every_row_kind_has_rules_that_fit_together),
        cmocka_unit_test(threads_in_one_place_share_it_until_the_last_has_left),
        cmocka_unit_test(a_trimmed_node_still_finds_its_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
