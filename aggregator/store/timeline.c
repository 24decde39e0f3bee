#include "aggregator/store/timeline.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/units.h"

static int compare_lengths(const void *a, const void *b)
{
    return ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

int windows_parse(const char *list, struct windows *windows, struct error *error)
{
    *windows = (struct windows){0};
    for (const char *at = list + strspn(list, ", "); *at; at += strspn(at, ", ")) {
        struct text name = {at, strcspn(at, ", ")};
        at += name.length;
        int64_t length_ns;
        if (text_is(name, "total"))
            continue;
        if (!duration_parse(name, &length_ns) || !window_length_is_valid(length_ns))
            return error_set(error, EINVAL, "\"%.*s\" is not a window; give whole seconds from 1s to 30d",
                             TEXT_ARGS(name));
        if (bsearch(&length_ns, windows->length_ns, windows->count, sizeof length_ns, compare_lengths))
            continue;
        if (windows->count == WINDOW_COUNT_MAX)
            return error_set(error, EINVAL, "there can be at most %d windows", WINDOW_COUNT_MAX);
        windows->length_ns[windows->count++] = length_ns;
        qsort(windows->length_ns, windows->count, sizeof length_ns, compare_lengths);
    }
    return windows->count ? 0 : error_set(error, EINVAL, "name at least one window, as in " DEFAULT_WINDOWS);
}

bool window_length_is_valid(int64_t length_ns)
{
    return length_ns >= SECOND_NS && length_ns <= 30 * 86400 * SECOND_NS && length_ns % SECOND_NS == 0;
}

struct label window_label(int64_t length_ns)
{
    struct label label;
    int seconds = (int)(length_ns / SECOND_NS), unit = seconds % 3600 == 0 ? 3600 : seconds % 60 == 0 ? 60 : 1;
    snprintf(label.text, sizeof label.text, "%d%c", seconds / unit, unit == 1 ? 's' : unit == 60 ? 'm' : 'h');
    return label;
}

int64_t window_step_ns(int64_t length_ns)
{
    int64_t step_ns = SECOND_NS / 10;
    while (step_ns * 10 <= length_ns / 6)
        step_ns *= 10;
    return step_ns;
}

int64_t windows_recent_ns(const struct windows *windows)
{
    size_t index = 0;
    while (index + 1 < windows->count && windows->length_ns[index] < 60 * SECOND_NS)
        index++;
    return windows->length_ns[index];
}

int64_t next_history_step_ns(int64_t step_ns)
{
    const int64_t hour_ns = 3600 * SECOND_NS;
    return hour_ns % (3 * step_ns) == 0 ? 3 * step_ns : hour_ns % (5 * step_ns) == 0 ? 5 * step_ns : 2 * step_ns;
}

struct timeline timeline_at(const struct windows *windows, int64_t history_step_ns, int64_t now_ns)
{
    struct timeline timeline = {.count = windows->count, .now_ns = now_ns};
    timeline.step_ns[windows->count] = history_step_ns;
    for (size_t i = 0; i < windows->count; i++) {
        timeline.step_ns[i] = window_step_ns(windows->length_ns[i]);
        timeline.from_ns[i] = round_down(now_ns - windows->length_ns[i], timeline.step_ns[i]);
    }
    return timeline;
}

/* The shortest window that holds the instant; `count` for none. */
static size_t window_of(const struct timeline *timeline, int64_t instant_ns)
{
    size_t window = 0;
    while (window < timeline->count && instant_ns < timeline->from_ns[window])
        window++;
    return window;
}

int64_t timeline_start(const struct timeline *timeline, int64_t instant_ns)
{
    return round_down(instant_ns, timeline->step_ns[window_of(timeline, instant_ns)]);
}

int64_t timeline_end(const struct timeline *timeline, int64_t instant_ns)
{
    size_t window = window_of(timeline, instant_ns);
    int64_t end_ns = timeline_start(timeline, instant_ns) + timeline->step_ns[window];
    return window ? MIN(end_ns, timeline->from_ns[window - 1]) : end_ns;
}

bool timeline_is_history(const struct timeline *timeline, int64_t instant_ns)
{
    return window_of(timeline, instant_ns) == timeline->count;
}
