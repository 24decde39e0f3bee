/* Threads, ranks, nodes and GPUs that the others have to wait for. */
#include "aggregator/model/findings/inquiry.h"

#define EXPLAINS_FROM (2.0 / 3) /* of a thread's excess: its rank or node is the straggler */
#define MOVING_SHARE_MIN 0.05

static enum family family_of(enum level level)
{
    return level == LEVEL_DEVICE ? FAMILY_GPU : FAMILY_CPU;
}

/* How many are nearer to the maximum than to the mean. */
static size_t count_laggards(const struct survey *survey, enum level level)
{
    const struct peers *peers = level_peers(survey, level);
    double middle = (peers->max + peers_mean(peers)) / 2;
    size_t count = 0;
    for (size_t member = 0; member < level_size(survey, level); member++)
        count += member_load(survey, level, member) > middle;
    return count;
}

/* What the heaviest has above the mean; 0 if that is little, or may be noise. */
static double excess_at(const struct inquiry *inquiry, enum level level)
{
    const struct survey *survey = inquiry->survey;
    const struct peers *peers = level_peers(survey, level);
    double mean = peers_mean(peers), excess = peers->max - mean;
    if (peers->count < 2 || peers->max < UNEVEN_FROM * mean || !inquiry_is_worth(inquiry, family_of(level), excess))
        return 0;
    if (level == LEVEL_DEVICE)
        return excess;
    size_t threads = level == LEVEL_NODE   ? survey->nodes.items[peers->heaviest].workers
                     : level == LEVEL_RANK ? survey->ranks.items[peers->heaviest].workers
                                           : 1;
    struct noise noise = noise_make(peers->count, survey->noise.sample_weight / (double)threads);
    return noise_explains(&noise, peers->max, mean, survey->ceiling) ? 0 : excess;
}

static size_t lightest_at(const struct survey *survey, enum level level)
{
    size_t lightest = level_peers(survey, level)->heaviest;
    for (size_t member = 0; member < level_size(survey, level); member++)
        if (member_load(survey, level, member) < member_load(survey, level, lightest))
            lightest = member;
    return lightest;
}

/* Where most are as heavy as the heaviest, the one to name is the one that has too little. */
static void tell_straggler(struct inquiry *inquiry, enum level level, double excess)
{
    const struct survey *survey = inquiry->survey;
    const struct peers *peers = level_peers(survey, level);
    size_t laggards = count_laggards(survey, level), lightest = lightest_at(survey, level);
    double mean = peers_mean(peers), least = member_load(survey, level, lightest);
    bool are_most = 2 * (double)laggards > peers->count && least < mean;
    size_t named = are_most ? lightest : peers->heaviest;
    struct buffer *text = inquiry_add(inquiry, FINDING_STRAGGLER, member_identity(survey, level, named));
    say_member(text, survey, level, named);
    if (are_most) {
        buffer_printf(text, " has too little to do: it works %.2f× as long as the mean %s", least / mean,
                      level_nouns[level]);
    } else {
        buffer_printf(text, " straggles");
        say_others(text, "do", laggards - 1, level_nouns[level]);
        buffer_printf(text, ": it works %.2f× as long as the mean %s", peers->max / mean, level_nouns[level]);
    }
    inquiry_conclude(inquiry, "evening that out", family_of(level), excess);
}

void find_stragglers(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    double excesses[LEVEL_COUNT], largest = 0;
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        excesses[level] = excess_at(inquiry, level);
    if (excesses[LEVEL_DEVICE] > 0)
        tell_straggler(inquiry, LEVEL_DEVICE, excesses[LEVEL_DEVICE]);
    if (isnan(survey_load_balance(survey)))
        return;
    if (survey->ranks.count == survey->nodes.count) /* then the rank's name has the node's in it */
        excesses[LEVEL_NODE] = 0;
    for (enum level level = 0; level <= LEVEL_THREAD; level++)
        largest = fmax(largest, excesses[level]);
    enum level level = 0;
    while (excesses[level] < EXPLAINS_FROM * largest)
        level++;
    if (largest > 0)
        tell_straggler(inquiry, level, excesses[level]);
}

void find_moving_imbalance(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    const struct peers *threads = &survey->among_threads;
    double lost = 0;
    size_t last = SIZE_MAX, before_last = SIZE_MAX;
    array_each (step, &inquiry->history->steps) {
        double mean = peers_mean(&step->rates) * step->covered_ns, max = step->rates.max * step->covered_ns;
        if (step->rates.count < 2 || max <= UNEVEN_FROM * mean ||
            noise_explains(&survey->noise, max, mean, step->covered_ns))
            continue;
        lost += max - mean;
        before_last = step->rates.heaviest == last ? before_last : last;
        last = step->rates.heaviest;
    }
    double hidden = lost - (threads->max - peers_mean(threads));
    if (before_last == SIZE_MAX || !(hidden >= MOVING_SHARE_MIN * inquiry->cpu_wall))
        return;
    struct buffer *text = inquiry_add(inquiry, FINDING_MOVING_IMBALANCE, 0);
    buffer_printf(text, "the imbalance moves between threads, lately from ");
    say_member(text, survey, LEVEL_THREAD, before_last);
    buffer_printf(text, " to ");
    say_member(text, survey, LEVEL_THREAD, last);
    buffer_printf(text, ": the balance is %.0f%% from moment to moment, and %.0f%% overall",
                  100 * inquiry->history->balance, 100 * peers_balance(threads));
    inquiry_conclude(inquiry, "dynamic scheduling", FAMILY_CPU, hidden);
}
