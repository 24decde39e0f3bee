#include "aggregator/findings/analysis.h"

static double wall_of(const struct analysis *analysis, enum processor processor)
{
    return processor == PROCESSOR_GPU ? analysis->gpu_wall_ns : analysis->cpu_wall;
}

struct buffer *analysis_add(struct analysis *analysis, enum finding_kind kind, uint64_t subject)
{
    struct budget *budget = analysis->rollup->budget;
    struct finding *finding = array_push(budget, &analysis->findings);
    *finding = (struct finding){kind, subject, .text.budget = budget, .saving = NAN};
    return &finding->text;
}

void analysis_conclude(struct analysis *analysis, const char *remedy, enum processor processor, double saving)
{
    struct finding *finding = &analysis->findings.items[analysis->findings.count - 1];
    double wall = wall_of(analysis, processor);
    if (!(saving > 0 && wall > 0))
        return;
    finding->saving = round(fmin(saving, wall));
    finding->is_time = processor == PROCESSOR_GPU || analysis->rollup->is_time;
    buffer_printf(&finding->text, "; %s saves up to ", remedy);
    if (finding->is_time)
        buffer_printf(&finding->text, "%s (%.0f%%)", duration_label(finding->saving).text,
                      100 * finding->saving / wall);
    else
        buffer_printf(&finding->text, "%.0f%%", 100 * finding->saving / wall);
}

bool analysis_is_worth(const struct analysis *analysis, enum processor processor, double saving)
{
    return saving > 0 && saving >= SAVING_SHARE_MIN * wall_of(analysis, processor);
}
