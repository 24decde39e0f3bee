/* Messages on standard error: one line each, after "perfweir: ", with control characters made visible. */
#pragma once

#include <stdint.h>

#define LOG_PREFIX "perfweir: "

void log_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Rate limit for messages that outsiders can cause. Starts zeroed. */
struct log_limit {
    int64_t period_start_ns;
    uint64_t said, held_back;
};

/* Logs at most ten messages a minute, and later how many were suppressed. */
void log_limited(struct log_limit *limit, const char *format, ...) __attribute__((format(printf, 2, 3)));
