/* What sampling alone does to the largest of many even counts. Each count is taken as binomial. */
#ifndef AGGREGATOR_QUERY_NOISE_H
#define AGGREGATOR_QUERY_NOISE_H

#include <stdbool.h>

struct noise {
    double peer_count;
    double sample_weight;           /* 0 for weights that were measured */
    double usual_score, rare_score; /* of the maximum, in standard deviations */
};

struct noise noise_make(double peer_count, double sample_weight);

/* The maximum that even peers would show. Each could have had the weight `possible`, and had `mean`. */
double noise_usual_max(const struct noise *noise, double mean, double possible);

/* Whether even peers reach such a maximum at least once in a thousand times. */
bool noise_explains(const struct noise *noise, double max, double mean, double possible);

#endif
