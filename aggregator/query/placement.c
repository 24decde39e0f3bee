#include "aggregator/query/placement.h"

static int compare_cores(const struct cpu_place *a, const struct cpu_place *b)
{
    return a->package != b->package ? ORDER(a->package, b->package) : ORDER(a->core, b->core);
}

static int compare_stays(const void *left, const void *right)
{
    const struct stay *a = left, *b = right;
    int order = compare_cores(&a->place, &b->place);
    order = order ? order : ORDER(a->place.cpu, b->place.cpu);
    order = order ? order : ORDER(b->weight, a->weight);
    return order ? order : ORDER(a->thread, b->thread);
}

bool placement_read(struct placement *placement, const struct node_figures *figures)
{
    const struct rollup *rollup = placement->rollup;
    const struct node *node = figures->node;
    struct merge *merge = &placement->merge;
    placement->stays.count = 0;
    placement->weight = 0;
    if (!(figures->row_kinds & 1U << ROW_PLACEMENT) || !wide_is_zero(rollup->facts[FACT_NO_PLACEMENT]))
        return false;
    merge->budget = rollup->budget;
    span_merge(&rollup->span, node, merge);
    while (merge_next(merge) && key_kind(merge->key) <= ROW_PLACEMENT) {
        if (key_kind(merge->key) < ROW_PLACEMENT)
            continue;
        struct row row;
        merge_unpack(merge, &row);
        struct stay stay = {.place = node_cpu_place(node, key_site(row.key))};
        each_lane (lane, row.mask) {
            stay.thread = figures->first_thread + (size_t)key_block(row.key) * LANE_COUNT + (size_t)lane;
            stay.weight = wide_to_double(row_at(&row, lane));
            placement->weight += stay.weight;
            if (rollup->threads.items[stay.thread].shown)
                *array_push(rollup->budget, &placement->stays) = stay;
        }
    }
    array_sort(&placement->stays, compare_stays);
    return placement->stays.count > 0;
}

void placement_free(struct placement *placement)
{
    merge_free(&placement->merge);
    array_free(placement->rollup->budget, &placement->stays);
}

const struct stay *placement_run_end(const struct placement *placement, const struct stay *first, bool same_cpu,
                                     double *weight)
{
    const struct stay *stay = first, *end = placement->stays.items + placement->stays.count;
    for (*weight = 0; stay < end && compare_cores(&stay->place, &first->place) == 0 &&
                      (!same_cpu || stay->place.cpu == first->place.cpu);
         stay++)
        *weight += stay->weight;
    return stay;
}
