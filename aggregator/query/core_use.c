#include "aggregator/query/core_use.h"

#include "aggregator/query/placement.h"

/* A core's hardware threads are taken to be busy at different times, as far as they can. */
static double busy_cores_of(const struct placement *placement, double covered_ns)
{
    double busy = 0, weight;
    for (const struct residency *residency = placement->residencies.items;
         residency < placement->residencies.items + placement->residencies.count;) {
        residency = placement_group_end(placement, residency, false, &weight);
        busy += fmin(weight / covered_ns, 1);
    }
    return busy;
}

struct core_use core_use_of(const struct rollup *rollup)
{
    struct core_use use = {0};
    struct placement placement = {.rollup = rollup};
    double examined_cpus = 0, examined_cores = 0;
    for (size_t index = 0; rollup->is_time && !rollup_is_by_thread(rollup) && index < rollup->nodes.count; index++) {
        const struct node_figures *node = &rollup->nodes.items[index];
        double covered_ns = (double)node->covered_ns;
        if (!node->node->cpu_count || covered_ns == 0)
            continue;
        use.cpus += (double)node->node->cpu_count;
        use.cores += (double)node->node->core_count;
        use.busy_cpus += fmin(wide_to_double(node->usage.weight) / covered_ns, (double)node->node->cpu_count);
        if (node->node->cpu_count > node->node->core_count && rollup_examines(rollup, index) &&
            placement_read(&placement, node)) {
            examined_cpus += placement.weight / covered_ns;
            examined_cores += busy_cores_of(&placement, covered_ns);
        }
    }
    placement_free(&placement);
    use.busy_cores =
        use.cpus == use.cores || use.busy_cpus == 0 ? use.busy_cpus : use.busy_cpus * examined_cores / examined_cpus;
    return use;
}
