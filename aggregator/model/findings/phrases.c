#include "aggregator/model/findings/phrases.h"

#include <inttypes.h>

#include "base/shorten.h"

const char *const level_nouns[] = {
    [LEVEL_NODE] = "node", [LEVEL_RANK] = "rank", [LEVEL_THREAD] = "thread", [LEVEL_DEVICE] = "GPU"};

const struct peers *level_peers(const struct survey *survey, enum level level)
{
    const struct peers *all[] = {&survey->among_nodes, &survey->among_ranks, &survey->among_threads,
                                 &survey->among_devices};
    return all[level];
}

size_t level_size(const struct survey *survey, enum level level)
{
    size_t all[] = {survey->nodes.count, survey->ranks.count, survey->threads.count, survey->devices.count};
    return all[level];
}

double member_load(const struct survey *survey, enum level level, size_t member)
{
    switch (level) {
    case LEVEL_NODE:
        return node_load(&survey->nodes.items[member]);
    case LEVEL_RANK:
        return rank_load(survey, &survey->ranks.items[member]);
    case LEVEL_THREAD:
        return thread_load(survey, &survey->threads.items[member]);
    default:
        return device_load(survey, &survey->devices.items[member]);
    }
}

static const char *node_name_of(const struct survey *survey, enum level level, size_t member)
{
    size_t place = level == LEVEL_NODE     ? member
                   : level == LEVEL_RANK   ? survey->ranks.items[member].node
                   : level == LEVEL_THREAD ? survey->threads.items[member].node
                                           : survey->devices.items[member].node;
    return survey->nodes.items[place].node->name;
}

uint64_t member_identity(const struct survey *survey, enum level level, size_t member)
{
    uint64_t number = 0;
    if (level == LEVEL_RANK)
        number = survey->ranks.items[member].rank;
    else if (level == LEVEL_THREAD)
        number = (uint64_t)survey_thread(survey, member)->pid << 32 | survey_thread(survey, member)->tid;
    else if (level == LEVEL_DEVICE)
        number = text_hash(text_of(survey_device(survey, member)->name), 0);
    return text_hash(text_of(node_name_of(survey, level, member)), number * LEVEL_COUNT + level);
}

static void say_name(struct buffer *text, const char *name)
{
    buffer_append_printable(text, text_of(name));
}

static void say_thread(struct buffer *text, const struct survey *survey, const struct thread_entry *thread)
{
    if (thread->has_rank)
        buffer_printf(text, "rank %" PRIu32, thread->rank);
    if (!thread->has_rank || survey->worker_count > survey->ranks.count)
        buffer_printf(text, "%sthread %" PRIu32, thread->has_rank ? " " : "", thread->tid);
}

void say_member(struct buffer *text, const struct survey *survey, enum level level, size_t member)
{
    const char *node = node_name_of(survey, level, member);
    bool says_node = survey->job->nodes.count > 1 && *node;
    if (level == LEVEL_NODE) {
        say_name(text, *node ? node : "the node");
    } else if (level == LEVEL_DEVICE) {
        say_name(text, says_node ? node : "");
        buffer_printf(text, "%sgpu ", says_node ? " " : "");
        say_name(text, survey_device(survey, member)->name);
    } else {
        if (level == LEVEL_RANK)
            buffer_printf(text, "rank %" PRIu32, survey->ranks.items[member].rank);
        else
            say_thread(text, survey, survey_thread(survey, member));
        say_name(text, says_node ? " on " : "");
        say_name(text, says_node ? node : "");
    }
}

void say_site(struct buffer *text, const struct site_entry *site)
{
    name_shorten(text, site_of(site).name, NAME_WIDTH);
}

void say_others(struct buffer *text, const char *verb, size_t count, const char *noun)
{
    const char *singular = strcmp(verb, "do") == 0 ? "does" : "is";
    if (count)
        buffer_printf(text, ", as %s %zu more %s%s", count == 1 ? singular : verb, count, noun, count == 1 ? "" : "s");
}
