#include "aggregator/model/first_release.h"

#include "aggregator/store/downsample.h"

bool first_release_merge_threads(const struct job *job, struct node *node, struct sorted_run **sorted_run,
                                 struct ledger *ledger)
{
    struct renumbering renumbering = {0};
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);) {
        if (!key_rules(cursor.row.key)->by_thread)
            continue;
        uint32_t first = key_block(cursor.row.key) * LANE_COUNT;
        array_extend(node->budget, &renumbering.numbers, first + LANE_COUNT);
        each_lane (lane, cursor.row.mask)
            renumbering.numbers.items[first + lane] =
                node_has_thread(node, first + lane) ? first + (uint32_t)lane : POOLED;
    }
    renumbering.other = node_find_other_thread(node);
    if (renumbering.other != MAP_ABSENT)
        renumber_threads(node->budget, sorted_run, &renumbering);
    if (ledger)
        ledger_add(
            ledger,
            (struct loss){
                LOSS_FOLDED, UNIT_ITEM,
                TEXT("an earlier release pooled threads in part; some of their time may show under later threads"), 1,
                text_of(job->name)});
    array_free(node->budget, &renumbering.numbers);
    return renumbering.other != MAP_ABSENT;
}
