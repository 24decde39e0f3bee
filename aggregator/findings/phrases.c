#include "aggregator/findings/phrases.h"

#include <inttypes.h>

#include "proto/shorten.h"

const char *const level_nouns[] = {
    [LEVEL_NODE] = "node", [LEVEL_RANK] = "rank", [LEVEL_THREAD] = "thread", [LEVEL_DEVICE] = "GPU"};

const struct peers *level_peers(const struct rollup *rollup, enum level level)
{
    const struct peers *all[] = {&rollup->among_nodes, &rollup->among_ranks, &rollup->among_threads,
                                 &rollup->among_devices};
    return all[level];
}

size_t level_size(const struct rollup *rollup, enum level level)
{
    size_t all[] = {rollup->nodes.count, rollup->ranks.count, rollup->threads.count, rollup->devices.count};
    return all[level];
}

double member_load(const struct rollup *rollup, enum level level, size_t member)
{
    switch (level) {
    case LEVEL_NODE:
        return node_load(&rollup->nodes.items[member]);
    case LEVEL_RANK:
        return rank_load(rollup, &rollup->ranks.items[member]);
    case LEVEL_THREAD:
        return thread_load(rollup, &rollup->threads.items[member]);
    default:
        return device_load(rollup, &rollup->devices.items[member]);
    }
}

static const char *node_name_of(const struct rollup *rollup, enum level level, size_t member)
{
    size_t index = level == LEVEL_NODE     ? member
                   : level == LEVEL_RANK   ? rollup->ranks.items[member].node
                   : level == LEVEL_THREAD ? rollup->threads.items[member].node
                                           : rollup->devices.items[member].node;
    return rollup->nodes.items[index].node->name;
}

uint64_t member_identity(const struct rollup *rollup, enum level level, size_t member)
{
    uint64_t number = 0;
    if (level == LEVEL_RANK)
        number = rollup->ranks.items[member].rank;
    else if (level == LEVEL_THREAD)
        number = (uint64_t)rollup_thread(rollup, member)->pid << 32 | rollup_thread(rollup, member)->tid;
    else if (level == LEVEL_DEVICE)
        number = text_hash(text_of(rollup_device(rollup, member)->name), 0);
    return text_hash(text_of(node_name_of(rollup, level, member)), number * LEVEL_COUNT + level);
}

static void say_name(struct buffer *text, const char *name)
{
    buffer_append_printable(text, text_of(name));
}

static void say_thread(struct buffer *text, const struct rollup *rollup, const struct thread_entry *thread)
{
    if (thread->has_rank)
        buffer_printf(text, "rank %" PRIu32, thread->rank);
    if (!thread->has_rank || rollup->worker_count > rollup->ranks.count)
        buffer_printf(text, "%sthread %" PRIu32, thread->has_rank ? " " : "", thread->tid);
}

void say_member(struct buffer *text, const struct rollup *rollup, enum level level, size_t member)
{
    const char *node = node_name_of(rollup, level, member);
    bool says_node = rollup->job->nodes.count > 1 && *node;
    if (level == LEVEL_NODE) {
        say_name(text, *node ? node : "the node");
    } else if (level == LEVEL_DEVICE) {
        say_name(text, says_node ? node : "");
        buffer_printf(text, "%sgpu ", says_node ? " " : "");
        say_name(text, rollup_device(rollup, member)->name);
    } else {
        if (level == LEVEL_RANK)
            buffer_printf(text, "rank %" PRIu32, rollup->ranks.items[member].rank);
        else
            say_thread(text, rollup, rollup_thread(rollup, member));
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
