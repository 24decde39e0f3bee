#include "aggregator/query/noise.h"

#include <math.h>

#define RARE 0.001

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
