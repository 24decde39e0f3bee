/* Messages on standard error: one line each, after "perfweir: ", with control characters made visible. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdint.h>

#define LOG_PREFIX "perfweir: "

void log_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For messages that outsiders can cause. Start it as all zeros. */
struct log_limit {
    int64_t period_start_ns;
    uint64_t said, held_back;
};

/* Says at most ten messages a minute, and with the next how many were held back. */
void log_limited(struct log_limit *limit, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
