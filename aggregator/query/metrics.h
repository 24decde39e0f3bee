/* Figures that are derived from counters. A new one is a row in metrics.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { METRIC_INPUT_COUNT_MAX = 3, METRIC_COUNT_MAX = 16 };

struct metric {
    const char *name; /* of several with one name, the first whose inputs are there is used */
    const char *inputs[METRIC_INPUT_COUNT_MAX];
    double (*formula)(const double *inputs);
    const char *rate_name; /* for an amount of bytes: the name of that amount per nanosecond of kernel time */
};

/* A metric's index is its bit in a `pairing`, which checkpoints hold: add new ones at the end. */
extern const struct metric metrics[];
extern const size_t metric_count;

size_t metric_input_count(const struct metric *metric);

/* Which inputs of which metrics a counter serves as: bit 4 m + i for input i of metric m. `X_sum` serves as X does. */
uint64_t counter_roles(const char *name);

/* A bit for each metric that this counter is an input of, and whose other inputs were measured together with it. */
uint16_t counter_pairing(uint64_t own_roles, uint64_t all_roles);

/* False for clocks and levels, whose spread over the channels says nothing. */
bool counter_is_traffic(const char *name);
