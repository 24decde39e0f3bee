#include "agent/sampler/event_list.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "base/array.h"
#include "base/text.h"

#define LOAD_MISSES(cache) ((cache) | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

/* `usual_rate`, in events a second, sets the period so that a busy thread is sampled about as often as by the clock. */
static const struct known_event {
    const char *name;
    uint32_t type;
    uint64_t config, usual_rate;
} known_events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 3000000000},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 4000000000},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, 3000000000},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, 1000000000},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, 1000000000},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 500000000},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 10000000},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 50000000},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 10000000},
    {"L1-dcache-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_L1D), 50000000},
    {"LLC-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_LL), 10000000},
    {"dTLB-load-misses", PERF_TYPE_HW_CACHE, LOAD_MISSES(PERF_COUNT_HW_CACHE_DTLB), 10000000},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 50000},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 100},
};
#define RAW_EVENT_USUAL_RATE 1000000000

/* Takes NAME or NAME/PERIOD from the start of `*list`. */
static bool parse_event(const char **list, unsigned hz, struct sampled_counter *counter)
{
    struct text name = {*list, strcspn(*list, "/,")};
    struct known_event event = {.type = PERF_TYPE_RAW};
    if (name.length > 1 && name.length <= 17 && **list == 'r' &&
        strspn(*list + 1, "0123456789abcdefABCDEF") == name.length - 1) {
        event.config = strtoull(*list + 1, NULL, 16);
        event.usual_rate = RAW_EVENT_USUAL_RATE;
    }
    for (size_t i = 0; i < COUNT_OF(known_events); i++)
        if (text_is(name, known_events[i].name))
            event = known_events[i];

    /* An odd period is less likely to keep step with a loop. */
    *counter =
        (struct sampled_counter){.type = event.type, .config = event.config, .period = event.usual_rate / hz | 1};
    snprintf(counter->name, sizeof counter->name, "%.*s", TEXT_ARGS(name));
    char *end = (char *)*list + name.length;
    counter->has_own_period = *end == '/' && isdigit((unsigned char)end[1]);
    if (counter->has_own_period)
        counter->period = strtoull(end + 1, &end, 10);
    *list = end + (*end == ',');
    return event.usual_rate && counter->period > 0 && counter->period <= UINT32_MAX && (*end == ',' || !*end);
}

bool event_list_parse(const char *list, unsigned hz, struct event_list *counters)
{
    while (*list && strcmp(list, "none") != 0) {
        struct sampled_counter counter;
        if (counters->count == SAMPLED_COUNTERS_MAX || !parse_event(&list, hz, &counter))
            return false;
        for (size_t i = 0; i < counters->count; i++)
            if (strcmp(counters->items[i].name, counter.name) == 0)
                return false;
        counters->items[counters->count++] = counter;
    }
    return true;
}

const char *event_list_check(const char *list)
{
    return event_list_parse(list, 1, &(struct event_list){0})
               ? NULL
               : "none, or up to 8 different NAME or NAME/PERIOD with commas between. A NAME is cycles, instructions, "
                 "ref-cycles, stalled-cycles-frontend, stalled-cycles-backend, branches, branch-misses, "
                 "cache-references, cache-misses, L1-dcache-load-misses, LLC-load-misses, dTLB-load-misses, "
                 "minor-faults, major-faults, or a raw code such as r01c2";
}
