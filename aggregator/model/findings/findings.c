#include "aggregator/model/findings/inquiry.h"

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

static void (*const finders[])(struct inquiry *inquiry) = {
    find_uneven_functions, find_stragglers,    find_moving_imbalance, find_waiting,
    find_shared_cores,     find_idle_cores,    find_idle_gpus,        find_cache_trouble,
    find_stalls,           find_silent_agents, find_slowdown,         find_scalar_loops,
};

static double wall_of(const struct inquiry *inquiry, enum family family)
{
    return family == FAMILY_GPU ? inquiry->gpu_wall_ns : inquiry->cpu_wall;
}

struct buffer *inquiry_add(struct inquiry *inquiry, enum finding_kind kind, uint64_t subject)
{
    struct budget *budget = inquiry->survey->budget;
    struct finding *finding = array_push(budget, &inquiry->findings);
    *finding = (struct finding){kind, subject, .text.budget = budget, .saving = NAN};
    return &finding->text;
}

void inquiry_conclude(struct inquiry *inquiry, const char *remedy, enum family family, double saving)
{
    struct finding *finding = &inquiry->findings.items[inquiry->findings.count - 1];
    double wall = wall_of(inquiry, family);
    if (!(saving > 0 && wall > 0))
        return;
    finding->saving = round(fmin(saving, wall));
    finding->is_time = family == FAMILY_GPU || inquiry->survey->is_time;
    buffer_printf(&finding->text, "; %s saves up to ", remedy);
    if (finding->is_time)
        buffer_printf(&finding->text, "%s (%.0f%%)", duration_label(finding->saving).text,
                      100 * finding->saving / wall);
    else
        buffer_printf(&finding->text, "%.0f%%", 100 * finding->saving / wall);
}

bool inquiry_is_worth(const struct inquiry *inquiry, enum family family, double saving)
{
    return saving > 0 && saving >= SAVING_SHARE_MIN * wall_of(inquiry, family);
}

static void measure_walls(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    double longest = wide_to_double(survey->longest), busiest_ns = 0;
    array_each (device, &survey->devices)
        busiest_ns = fmax(busiest_ns, wide_to_double(device->work.usage.weight));
    inquiry->cpu_wall = fmax(survey->is_time ? survey->elapsed_ns : NAN, longest > 0 ? longest : NAN);
    inquiry->gpu_wall_ns = fmax(survey->elapsed_ns, busiest_ns > 0 ? busiest_ns : NAN);
}

static int most_saving_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = ORDER(fmax(b->saving, 0), fmax(a->saving, 0));
    order = order ? order : ORDER(a->kind, b->kind);
    return order ? order : ORDER(a->subject, b->subject);
}

void findings_make(struct inquiry *inquiry)
{
    measure_walls(inquiry);
    for (size_t i = 0; i < COUNT_OF(finders); i++)
        finders[i](inquiry);
    array_sort(&inquiry->findings, most_saving_first);
}

void findings_free(struct inquiry *inquiry)
{
    array_each (finding, &inquiry->findings)
        buffer_free(&finding->text);
    array_free(inquiry->survey->budget, &inquiry->findings);
}
