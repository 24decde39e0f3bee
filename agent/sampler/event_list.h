/* The list that --events takes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SAMPLED_COUNTERS_MAX = 8, COUNTER_NAME_SIZE = 32 };

struct sampled_counter {
    char name[COUNTER_NAME_SIZE];
    uint32_t type;
    uint64_t config, period;
    bool has_own_period; /* given by the user */
};

struct event_list {
    struct sampled_counter items[SAMPLED_COUNTERS_MAX];
    size_t count;
};

/* Appends to `counters`, with periods for about `hz` samples a second. False if the list is not good. */
bool event_list_parse(const char *list, unsigned hz, struct event_list *counters);

/* Validates --events: NULL if good, else what was expected. */
const char *event_list_check(const char *list);
