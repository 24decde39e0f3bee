/* Functions that the workers share unevenly, or not at all. */
#include "aggregator/model/findings/inquiry.h"
#include "aggregator/model/survey/sites.h"
#include "base/shorten.h"

#define SERIAL_FROM 0.9 /* of the imbalance that one thread in each process would give */
enum { UNEVEN_COUNT_MAX = 3 };

/* The wall time that would go if every worker took the mean. 0 for a site that is no worker's work. */
static double excess_of(const struct survey *survey, const struct site_figures *site, struct site_spread *spread)
{
    const struct site_entry *entry = survey_site(survey, site);
    /* Where threads wait, system time may be a runtime's polling. */
    bool may_be_waiting = category_is_waiting(entry->category) ||
                          (entry->category == CATEGORY_SYSTEM && !wide_is_zero(usage_wait(survey->usage)));
    if (!site->matches || entry->is_other || may_be_waiting || site_is_detail(entry->kind) ||
        entry->kind == SITE_KERNEL)
        return 0;
    *spread = site_spread_of(survey, site);
    if (!(spread->imbalance >= UNEVEN_FROM) || spread->within_noise ||
        (spread->has_slowest && !survey->threads.items[site->slowest].worker))
        return 0;
    return (spread->has_slowest ? site->scaled_max : wide_to_double(spread->max)) * (1 - 1 / spread->imbalance);
}

static bool is_serial(const struct survey *survey, const struct site_spread *spread)
{
    double workers = survey->among_threads.count, processes = (double)survey->process_count;
    bool in_each_process = processes > 0 && workers >= 2 * processes && spread->threads <= processes;
    return spread->imbalance >= SERIAL_FROM * workers / (in_each_process ? processes : 1);
}

/* Functions that are uneven in opposite ways make up for each other, so none can save more than workers lose in all. */
static double lost_by_a_worker(const struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    double useful = survey->listed_worker_count ? survey->among_threads.sum : wide_to_double(survey->usage.useful);
    return inquiry->cpu_wall - useful / survey->among_threads.count;
}

static void tell_uneven(struct inquiry *inquiry, const struct site_figures *site, struct text name, double saving)
{
    const struct survey *survey = inquiry->survey;
    struct site_spread spread = site_spread_of(survey, site);
    struct buffer *text = inquiry_add(inquiry, FINDING_IMBALANCE, survey_site(survey, site)->key);
    buffer_printf(text, "%.*s is uneven: ", TEXT_ARGS(name));
    if (spread.has_slowest)
        say_member(text, survey, LEVEL_THREAD, site->slowest);
    else
        buffer_printf(text, "its slowest thread");
    buffer_printf(text, " takes %.2f× the mean", spread.imbalance);
    inquiry_conclude(inquiry, "evening it out", FAMILY_CPU, saving);
}

/* They are often instances of one template, so their names are shortened together, and numbered by weight as in a list.
 */
static void tell_all_uneven(struct inquiry *inquiry, const struct ranking *uneven, double saving_max)
{
    const struct site_figures *sites = inquiry->survey->sites.items;
    const struct ranked *best = uneven->best.items;
    struct ranking by_weight = {inquiry->survey->budget, .limit = UNEVEN_COUNT_MAX};
    struct text names[UNEVEN_COUNT_MAX] = {0};
    struct buffer short_names[UNEVEN_COUNT_MAX] = {0};
    for (size_t i = 0; i < uneven->best.count; i++)
        ranking_offer(&by_weight, wide_to_double(sites[best[i].number].weight), i);
    ranking_sort(&by_weight);
    for (size_t i = 0; i < uneven->best.count; i++)
        names[i] = site_of(survey_site(inquiry->survey, &sites[best[by_weight.best.items[i].number].number])).name;
    names_shorten(short_names, names, uneven->best.count, NAME_WIDTH);
    for (size_t i = 0; i < uneven->best.count; i++) {
        const struct ranked *ranked = &best[by_weight.best.items[i].number];
        tell_uneven(inquiry, &sites[ranked->number], buffer_text(&short_names[i]), fmin(ranked->score, saving_max));
        buffer_free(&short_names[i]);
    }
    ranking_free(&by_weight);
}

static void tell_serial(struct inquiry *inquiry, const struct peers *serial, double saving)
{
    const struct survey *survey = inquiry->survey;
    const struct site_figures *site = &survey->sites.items[serial->heaviest];
    struct site_spread spread = site_spread_of(survey, site);
    struct buffer *text = inquiry_add(inquiry, FINDING_SERIAL, 0);
    say_site(text, survey_site(survey, site));
    buffer_printf(text, " is serial");
    say_others(text, "are", (size_t)serial->count - 1, "function");
    buffer_printf(text, ": ");
    if (spread.imbalance < SERIAL_FROM * survey->among_threads.count)
        buffer_printf(text, "one thread of each process");
    else if (spread.has_slowest)
        say_member(text, survey, LEVEL_THREAD, site->slowest);
    else
        buffer_printf(text, "one thread");
    buffer_printf(text, " runs it alone");
    inquiry_conclude(inquiry, "sharing it out", FAMILY_CPU, saving);
}

void find_uneven_functions(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    double lost = lost_by_a_worker(inquiry);
    if (survey->among_threads.count < 2 || !inquiry_is_worth(inquiry, FAMILY_CPU, lost))
        return;
    struct ranking uneven = {survey->budget, .limit = UNEVEN_COUNT_MAX};
    struct peers serial = {0};
    for (size_t place = 0; place < survey->sites.count; place++) {
        struct site_spread spread = {0};
        double excess = excess_of(survey, &survey->sites.items[place], &spread);
        if (excess > 0 && is_serial(survey, &spread))
            peers_add(&serial, excess, place);
        else if (inquiry_is_worth(inquiry, FAMILY_CPU, excess))
            ranking_offer(&uneven, excess, place);
    }
    ranking_sort(&uneven);
    tell_all_uneven(inquiry, &uneven, lost);
    if (inquiry_is_worth(inquiry, FAMILY_CPU, serial.sum))
        tell_serial(inquiry, &serial, fmin(serial.sum, lost));
    ranking_free(&uneven);
}
