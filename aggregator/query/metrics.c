#include "aggregator/query/metrics.h"

#include <math.h>

#include "base/array.h"
#include "proto/records.h"

static double ratio(const double *inputs)
{
    return inputs[0] / inputs[1];
}

static double percentage(const double *inputs)
{
    return 100 * ratio(inputs);
}

static double per_second(const double *inputs)
{
    return 1e9 * ratio(inputs);
}

static double share_of_both(const double *inputs)
{
    return 100 * inputs[0] / (inputs[0] + inputs[1]);
}

/* Counters of different passes can make a part larger than its whole, hence each fmax. */

static double bytes_by_size(const double *requests)
{
    return 32 * requests[0] + 64 * requests[1] + 128 * requests[2];
}

static double bytes_with_bubbles(const double *inputs)
{
    double all = inputs[0], short_ones = inputs[1], bubbles = inputs[2];
    return 128 * bubbles + 64 * fmax(all - bubbles - short_ones, 0) + 32 * short_ones;
}

static double bytes_mostly_64(const double *inputs)
{
    return 32 * inputs[1] + 64 * fmax(inputs[0] - inputs[1], 0);
}

static double bytes_mostly_32(const double *inputs)
{
    return 64 * inputs[1] + 32 * fmax(inputs[0] - inputs[1], 0);
}

const struct metric metrics[] = {
    {"cpi", {"cycles", "instructions"}, ratio, NULL},
    {"cpi_p_core", {"cycles_p_core", "instructions_p_core"}, ratio, NULL},
    {"cpi_e_core", {"cycles_e_core", "instructions_e_core"}, ratio, NULL},
    {"steps_per_s", {STEPS_COUNTER, STEPPING_COUNTER}, per_second, NULL},
    {"hit_rate_pct", {"TCC_HIT", "TCC_MISS"}, share_of_both, NULL},
    {"read_latency_cycles", {"TCC_EA_RDREQ_LEVEL", "TCC_EA_RDREQ"}, ratio, NULL},
    {"write_latency_cycles", {"TCC_EA_WRREQ_LEVEL", "TCC_EA_WRREQ"}, ratio, NULL},
    {"atomic_latency_cycles", {"TCC_EA_ATOMIC_LEVEL", "TCC_EA_ATOMIC"}, ratio, NULL},
    /* MI350, MI300, and MI100 with MI200 */
    {"read_bytes", {"TCC_EA_RDREQ_32B", "TCC_EA_RDREQ_64B", "TCC_EA_RDREQ_128B"}, bytes_by_size, "read_gb_per_s"},
    {"read_bytes", {"TCC_EA_RDREQ", "TCC_EA_RDREQ_32B", "TCC_BUBBLE"}, bytes_with_bubbles, "read_gb_per_s"},
    {"read_bytes", {"TCC_EA_RDREQ", "TCC_EA_RDREQ_32B"}, bytes_mostly_64, "read_gb_per_s"},
    {"written_bytes", {"TCC_EA_WRREQ", "TCC_EA_WRREQ_64B"}, bytes_mostly_32, "written_gb_per_s"},
    {"write_starvation_pct", {"TCC_TOO_MANY_EA_WRREQS_STALL", "TCC_BUSY"}, percentage, NULL},
};
const size_t metric_count = COUNT_OF(metrics);
_Static_assert(COUNT_OF(metrics) <= METRIC_COUNT_MAX, "roles have four bits for each metric");

size_t metric_input_count(const struct metric *metric)
{
    size_t count = 0;
    while (count < METRIC_INPUT_COUNT_MAX && metric->inputs[count])
        count++;
    return count;
}

static struct text without_sum(const char *name)
{
    struct text text = text_of(name);
    return text_ends_with(text, "_sum") ? text_head(text, text.length - strlen("_sum")) : text;
}

uint64_t counter_roles(const char *name)
{
    struct text plain = without_sum(name);
    uint64_t roles = 0;
    for (size_t m = 0; m < metric_count; m++)
        for (size_t i = 0; i < metric_input_count(&metrics[m]); i++)
            roles |= (uint64_t)text_is(plain, metrics[m].inputs[i]) << (4 * m + i);
    return roles;
}

uint16_t counter_pairing(uint64_t own_roles, uint64_t all_roles)
{
    unsigned pairing = 0;
    for (size_t m = 0; own_roles && m < metric_count; m++)
        if ((own_roles >> 4 * m & 0xf) && (all_roles >> 4 * m & 0xf) == (1U << metric_input_count(&metrics[m])) - 1)
            pairing |= 1U << m;
    return (uint16_t)pairing;
}

bool counter_is_traffic(const char *name)
{
    struct text plain = without_sum(name);
    return !text_ends_with(plain, "_CYCLE") && !text_ends_with(plain, "_LEVEL");
}
