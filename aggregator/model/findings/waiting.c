/* Time that workers spend waiting in a runtime, and GPUs in collectives. */
#include "aggregator/model/findings/inquiry.h"

#define WAITING_SHARE_MIN 0.15
enum { SAMPLES_MIN = 20 };

/* In the order in which helpers are likely to wait in them. To wait for a GPU is what its host is there for. */
static const struct runtime {
    enum category category;
    const char *name;
} runtimes[] = {
    {CATEGORY_MPI, "in MPI"},
    {CATEGORY_GPU, NULL},
    {CATEGORY_PTHREAD, "for locks"},
    {CATEGORY_OPENMP, "in OpenMP"},
};

static void tell_waiting(struct inquiry *inquiry, const struct runtime *runtime, double wait, double weight)
{
    const struct survey *survey = inquiry->survey;
    if (!runtime->name || !(wait >= WAITING_SHARE_MIN * weight) || wait <= SAMPLES_MIN * survey->noise.sample_weight)
        return;
    double workers = survey->among_threads.count;
    double saving = workers > 0 ? wait / workers : wait / weight * inquiry->cpu_wall;
    double uneven = survey->among_threads.max - peers_mean(&survey->among_threads);
    struct buffer *text = inquiry_add(inquiry, FINDING_WAITING, runtime->category);
    buffer_printf(text, "threads spend %.0f%% of their time waiting %s", 100 * wait / weight, runtime->name);
    if (survey->listed_worker_count > 1)
        buffer_printf(text,
                      uneven > saving / 2 ? ", mostly because their work is uneven" : ", though their work is even");
    inquiry_conclude(inquiry, "ending the wait", FAMILY_CPU, saving);
}

static void find_cpu_waiting(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    struct usage helpers = survey->helpers_usage;
    double in_runtimes = 0, helpers_wait = wide_to_double(usage_wait(helpers));
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        in_runtimes += wide_to_double(survey->categories[runtimes[i].category]);
    if (in_runtimes == 0)
        return;

    /* A runtime's polling in the kernel is waiting too. */
    double with_polling = wide_to_double(usage_wait(survey->usage)) / in_runtimes;
    double weight = wide_to_double(wide_difference(survey->usage.weight, helpers.weight));
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        double wait = wide_to_double(survey->categories[runtimes[i].category]) * with_polling;
        tell_waiting(inquiry, &runtimes[i], wait - fmin(wait, helpers_wait), weight);
        helpers_wait -= fmin(wait, helpers_wait);
    }
}

void find_waiting(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    find_cpu_waiting(inquiry);
    double wait_ns = wide_to_double(usage_wait(survey->gpu.usage)), busy_ns = wide_to_double(survey->gpu.usage.weight);
    double saving_ns = wait_ns / (double)survey->device_count;
    if (wait_ns < WAITING_SHARE_MIN * busy_ns || !inquiry_is_worth(inquiry, FAMILY_GPU, saving_ns))
        return;
    buffer_printf(inquiry_add(inquiry, FINDING_WAITING, CATEGORY_GPU),
                  "GPUs spend %.0f%% of their busy time in collectives", 100 * wait_ns / busy_ns);
    inquiry_conclude(inquiry, "ending the wait", FAMILY_GPU, saving_ns);
}
