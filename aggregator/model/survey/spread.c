#include "aggregator/model/survey/spread.h"

#include "base/vector.h"

enum { STRAND_COUNT = 4 };

/* Sums in several strands, since the compiler may not reorder additions itself. */
static inline double sum_powers(const double *values, size_t count, double centre, int power)
{
    double sums[STRAND_COUNT] = {0};
    size_t i = 0;
    for (; i + STRAND_COUNT <= count; i += STRAND_COUNT)
        for (size_t strand = 0; strand < STRAND_COUNT; strand++)
            sums[strand] += (values[i + strand] - centre) * (power == 2 ? values[i + strand] - centre : 1);
    for (; i < count; i++)
        sums[0] += (values[i] - centre) * (power == 2 ? values[i] - centre : 1);
    return sums[0] + sums[1] + sums[2] + sums[3];
}

VECTORISED void spread_add(struct spread *spread, const double *values, size_t count)
{
    if (count == 0)
        return;
    double added = (double)count, all = spread->count + added;
    double mean = values[0] + sum_powers(values, count, values[0], 1) / added, step = mean - spread->mean;
    spread->squares += sum_powers(values, count, mean, 2) + step * step * spread->count * added / all;
    spread->mean += step * (added / all);
    spread->count = all;
}

double spread_deviation(const struct spread *spread)
{
    return spread->count > 1 ? sqrt(spread->squares / (spread->count - 1)) : 0;
}
