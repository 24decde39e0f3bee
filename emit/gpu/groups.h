/* Which counters `perfweir run --gpu-counters` wants, as it tells the AMD adapter through the environment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Counter groups, each ended by a semicolon. */
#define GROUPS_VARIABLE "PERFWEIR_GPU_GROUPS"
#define PERIOD_VARIABLE "PERFWEIR_GPU_PERIOD"

/* The L2 cache counts four events at a time. */
enum { GROUP_SIZE_MAX = 4, GROUP_COUNT_MAX = 32, COUNTER_NAME_SIZE = 56 };

struct group_names {
    bool is_optional; /* not every GPU has its counters */
    size_t count;     /* 0 for an empty line */
    char names[GROUP_SIZE_MAX][COUNTER_NAME_SIZE];
};

/* Parses "[optional] NAME...", up to a semicolon or NUL. Returns NULL or an error message. */
const char *group_parse(const char *line, struct group_names *group);
