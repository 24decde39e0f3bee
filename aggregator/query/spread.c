#include "aggregator/query/spread.h"

#include "base/vector.h"

#define RARE 0.001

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

/* The standard score that is exceeded with this probability, which is at most a half. */
static double score_of(double probability)
{
    double low = 0, high = 10;
    for (int round = 0; round < 24; round++) {
        double middle = (low + high) / 2;
        if (erfc(middle / M_SQRT2) / 2 > probability)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct noise noise_make(double peer_count, double sample_weight)
{
    struct noise noise = {peer_count, sample_weight, 0, 0};
    if (sample_weight > 0 && peer_count > 1) {
        noise.usual_score = score_of(0.625 / (peer_count + 0.25)); /* Blom's rule for the expected maximum */
        noise.rare_score = score_of(RARE / peer_count);
    }
    return noise;
}

/* The binomial's quantile by the Cornish-Fisher expansion: the second term is its long tail where samples are few. */
static double max_at(const struct noise *noise, double score, double mean, double possible)
{
    double share = mean < possible ? mean / possible : 1;
    double deviation = sqrt(mean * noise->sample_weight * (1 - share));
    double tail = noise->sample_weight * fmax(score * score - 1, 0) * fmax(1 - 2 * share, 0) / 6;
    return fmin(mean + score * deviation + tail, mean * noise->peer_count);
}

double noise_usual_max(const struct noise *noise, double mean, double possible)
{
    return max_at(noise, noise->usual_score, mean, possible);
}

bool noise_explains(const struct noise *noise, double max, double mean, double possible)
{
    /* A sample may fall on either side of the span's edge. */
    return max <= max_at(noise, noise->rare_score, mean, possible) * (1 + 1e-12) + noise->sample_weight;
}
