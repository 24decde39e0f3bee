#include "aggregator/query/spread.h"

#include "base/vector.h"

/* Distances are taken from the first value, which is near enough to the mean for one pass to be accurate. */
VECTORISED void spread_add(struct spread *spread, const double *values, size_t count)
{
    if (count == 0)
        return;
    four_doubles sums = {0}, squares = {0};
    double first = values[0];
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        four_doubles some = *(const four_doubles *)(values + i) - first;
        four_doubles more = *(const four_doubles *)(values + i + 4) - first;
        sums += some + more;
        squares += some * some + more * more;
    }
    double sum = four_doubles_sum(&sums), square_sum = four_doubles_sum(&squares);
    for (; i < count; i++) {
        sum += values[i] - first;
        square_sum += (values[i] - first) * (values[i] - first);
    }
    double added = (double)count, share = added / (spread->count + added), shift = sum / added;
    double step = first - spread->mean + shift;
    spread->squares += square_sum - sum * shift + step * step * spread->count * share;
    spread->mean += step * share;
    spread->count += added;
}

double spread_deviation(const struct spread *spread)
{
    return spread->count > 1 ? sqrt(spread->squares / (spread->count - 1)) : 0;
}
