/* Which slice an instant belongs to. Times here count from the job's origin.
 *
 * A window moves in steps of the largest power of ten that is at most a sixth of its length, and an instant lies in a
 * slice of the shortest window that still holds it. So every window begins where a slice does:
 *
 *   | history step | history step | 100 s | 100 s | 10 s | 10 s | 1 s | 1 s | now
 *                                 ^ 10m           ^ 1m          ^ 10s
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/units.h"

enum { WINDOW_COUNT_MAX = 8 };

/* Window lengths, ascending, without "total". */
struct windows {
    size_t count;
    int64_t length_ns[WINDOW_COUNT_MAX];
};

#define DEFAULT_WINDOWS "10s,1m,10m"
int windows_parse(const char *list, struct windows *windows, struct error *error);

/* The slices' boundaries at one instant. */
struct timeline {
    size_t count;
    int64_t from_ns[WINDOW_COUNT_MAX];
    int64_t step_ns[WINDOW_COUNT_MAX + 1]; /* of each window, and then of the history */
    int64_t now_ns;
};

struct timeline timeline_at(const struct windows *windows, int64_t history_step_ns, int64_t now_ns);

/* The start, and the end, of the slice that holds an instant. */
int64_t timeline_start(const struct timeline *timeline, int64_t instant_ns);
int64_t timeline_end(const struct timeline *timeline, int64_t instant_ns);

/* Whether no window holds the instant any more. */
bool timeline_is_history(const struct timeline *timeline, int64_t instant_ns);

bool window_length_is_valid(int64_t length_ns);
struct label window_label(int64_t length_ns);
int64_t window_step_ns(int64_t length_ns);

/* The length that RECENT_WINDOW stands for: the shortest of a minute or more, or else the longest. */
int64_t windows_recent_ns(const struct windows *windows);

/* A multiple of the step, chosen so that the steps come to quarter hours and whole hours. */
int64_t next_history_step_ns(int64_t step_ns);
