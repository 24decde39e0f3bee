#include "agent/delivery/counter_set.h"

#include <assert.h>

static struct text channel_list(const struct counter *counter)
{
    return (struct text){(const char *)counter->channels,
                         counter->channels ? counter->channel_count * sizeof(uint16_t) : 0};
}

struct counter_set *counter_set_create(struct budget *budget, const struct counter *counters, size_t count)
{
    assert(count <= COUNTER_COUNT_MAX);
    size_t lists_size = 0, names_size = 0;
    for (size_t i = 0; i < count; i++) {
        lists_size += channel_list(&counters[i]).length;
        names_size += counters[i].name.length;
    }
    struct counter_set *set = budget_alloc(budget, sizeof *set + count * sizeof *counters + lists_size + names_size);
    *set = (struct counter_set){.budget = budget, .count = count};
    uint16_t *lists = (uint16_t *)&set->counters[count];
    char *names = (char *)lists + lists_size;

    for (size_t i = 0; i < count; i++) {
        struct counter *counter = &set->counters[i];
        *counter = counters[i];
        assert(counter->channel_count <= CHANNEL_COUNT_MAX);
        if (counter->channels && counter->channel_count &&
            counter->channels[counter->channel_count - 1] >= counter->channel_count) {
            counter->channels = memcpy(lists, counter->channels, channel_list(counter).length);
            lists += counter->channel_count;
        } else {
            counter->channels = NULL;
        }
        counter->name = text_head(counter->name, LABEL_LENGTH_MAX);
        if (counter->name.length)
            counter->name.bytes = memcpy(names, counter->name.bytes, counter->name.length);
        names += counter->name.length;

        set->width += counter_width(counter);
        set->hash = text_hash(counter->name, set->hash + 2 * counter->channel_count + counter->is_mean);
        if (counter->channels)
            set->hash = text_hash(channel_list(counter), set->hash);
    }
    assert(set->width <= COUNTER_VALUES_MAX);
    return set;
}

void counter_set_destroy(struct counter_set *set)
{
    if (set)
        budget_free(set->budget, set);
}
