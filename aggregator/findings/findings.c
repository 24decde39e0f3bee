#include "aggregator/findings/analysis.h"

const char *const finding_kinds[] = {
    [FINDING_SILENT_AGENT] = "silent_agent",
    [FINDING_STALLED] = "stalled",
    [FINDING_SLOWDOWN] = "slowdown",
    [FINDING_SHARED_CORE] = "shared_core",
    [FINDING_SERIAL] = "serial",
    [FINDING_IMBALANCE] = "imbalance",
    [FINDING_STRAGGLER] = "straggler",
    [FINDING_MOVING_IMBALANCE] = "moving_imbalance",
    [FINDING_WAITING] = "waiting",
    [FINDING_SCALAR_LOOP] = "scalar_loop",
    [FINDING_HOT_CHANNEL] = "hot_channel",
    [FINDING_LOW_HIT_RATE] = "low_hit_rate",
    [FINDING_HIGH_LATENCY] = "high_latency",
    [FINDING_IDLE_GPUS] = "idle_gpus",
    [FINDING_IDLE_CORES] = "idle_cores",
};
const size_t finding_kind_count = COUNT_OF(finding_kinds);

static void (*const finders[])(struct analysis *analysis) = {
    find_uneven_functions, find_stragglers,    find_moving_imbalance, find_waiting,
    find_shared_cores,     find_idle_cores,    find_idle_gpus,        find_cache_trouble,
    find_stalls,           find_silent_agents, find_slowdown,         find_scalar_loops,
};

static double wall_of(const struct analysis *analysis, enum family family)
{
    return family == FAMILY_GPU ? analysis->gpu_wall_ns : analysis->cpu_wall;
}

struct buffer *analysis_add(struct analysis *analysis, enum finding_kind kind, uint64_t subject)
{
    struct budget *budget = analysis->rollup->budget;
    struct finding *finding = array_push(budget, &analysis->findings);
    *finding = (struct finding){kind, subject, .text.budget = budget, .saving = NAN};
    return &finding->text;
}

void analysis_conclude(struct analysis *analysis, const char *remedy, enum family family, double saving)
{
    struct finding *finding = &analysis->findings.items[analysis->findings.count - 1];
    double wall = wall_of(analysis, family);
    if (!(saving > 0 && wall > 0))
        return;
    finding->saving = round(fmin(saving, wall));
    finding->is_time = family == FAMILY_GPU || analysis->rollup->is_time;
    buffer_printf(&finding->text, "; %s saves up to ", remedy);
    if (finding->is_time)
        buffer_printf(&finding->text, "%s (%.0f%%)", duration_label(finding->saving).text,
                      100 * finding->saving / wall);
    else
        buffer_printf(&finding->text, "%.0f%%", 100 * finding->saving / wall);
}

bool analysis_is_worth(const struct analysis *analysis, enum family family, double saving)
{
    return saving > 0 && saving >= SAVING_SHARE_MIN * wall_of(analysis, family);
}

static void measure_walls(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    double longest = wide_to_double(rollup->longest), busiest_ns = 0;
    array_each (device, &rollup->devices)
        busiest_ns = fmax(busiest_ns, wide_to_double(device->work.usage.weight));
    analysis->cpu_wall = fmax(rollup->is_time ? rollup->elapsed_ns : NAN, longest > 0 ? longest : NAN);
    analysis->gpu_wall_ns = fmax(rollup->elapsed_ns, busiest_ns > 0 ? busiest_ns : NAN);
}

static int most_saving_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = ORDER(fmax(b->saving, 0), fmax(a->saving, 0));
    order = order ? order : ORDER(a->kind, b->kind);
    return order ? order : ORDER(a->subject, b->subject);
}

void findings_make(struct analysis *analysis)
{
    measure_walls(analysis);
    for (size_t i = 0; i < COUNT_OF(finders); i++)
        finders[i](analysis);
    array_sort(&analysis->findings, most_saving_first);
}

void findings_free(struct analysis *analysis)
{
    array_each (finding, &analysis->findings)
        buffer_free(&finding->text);
    array_free(analysis->rollup->budget, &analysis->findings);
}
