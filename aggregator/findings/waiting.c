/* Time that workers spend waiting in a runtime, and GPUs in collectives. */
#include "aggregator/findings/findings.h"

#define WAITING_SHARE_MIN 0.15
enum { SAMPLES_MIN = 20 };

/* The waiting of helper threads is deducted in this order. Waiting for a GPU is normal, so it has no name. */
static const struct runtime {
    enum category category;
    const char *name;
} runtimes[] = {
    {CATEGORY_MPI, "in MPI"},
    {CATEGORY_GPU, NULL},
    {CATEGORY_PTHREAD, "for locks"},
    {CATEGORY_OPENMP, "in OpenMP"},
};

static void report_waiting(struct analysis *analysis, const struct runtime *runtime, double wait, double weight)
{
    const struct rollup *rollup = analysis->rollup;
    if (!runtime->name || !(wait >= WAITING_SHARE_MIN * weight) || wait <= SAMPLES_MIN * rollup->noise.sample_weight)
        return;
    double workers = rollup->among[LEVEL_THREAD].count;
    double saving = workers > 0 ? wait / workers : wait / weight * analysis->walls[PROCESSOR_CPU];
    double uneven = rollup->among[LEVEL_THREAD].max - peers_mean(&rollup->among[LEVEL_THREAD]);
    struct buffer *text = analysis_add(analysis, FINDING_WAITING, runtime->category);
    buffer_printf(text, "threads spend %.0f%% of their time waiting %s", 100 * wait / weight, runtime->name);
    if (rollup->listed_worker_count > 1)
        buffer_printf(text,
                      uneven > saving / 2 ? ", mostly because their work is uneven" : ", though their work is even");
    analysis_conclude(analysis, "ending the wait", PROCESSOR_CPU, saving);
}

static void find_cpu_waiting(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    struct usage helpers = rollup->helpers_usage;
    double in_runtimes = 0, helpers_wait = wide_to_double(usage_wait(helpers));
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        in_runtimes += wide_to_double(rollup->categories[runtimes[i].category]);
    if (in_runtimes == 0)
        return;

    /* A runtime's polling in the kernel is waiting too. */
    double with_polling = wide_to_double(usage_wait(rollup->usage)) / in_runtimes;
    double weight = wide_to_double(wide_difference(rollup->usage.weight, helpers.weight));
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        double wait = wide_to_double(rollup->categories[runtimes[i].category]) * with_polling;
        report_waiting(analysis, &runtimes[i], wait - fmin(wait, helpers_wait), weight);
        helpers_wait -= fmin(wait, helpers_wait);
    }
}

void find_waiting(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    find_cpu_waiting(analysis);
    double wait_ns = wide_to_double(usage_wait(rollup->gpu.usage)), busy_ns = wide_to_double(rollup->gpu.usage.weight);
    double saving_ns = wait_ns / (double)rollup->device_count;
    if (wait_ns < WAITING_SHARE_MIN * busy_ns || !analysis_is_worth(analysis, PROCESSOR_GPU, saving_ns))
        return;
    buffer_printf(analysis_add(analysis, FINDING_WAITING, CATEGORY_GPU),
                  "GPUs spend %.0f%% of their busy time in collectives", 100 * wait_ns / busy_ns);
    analysis_conclude(analysis, "ending the wait", PROCESSOR_GPU, saving_ns);
}
