/* How a quantity is spread over threads, ranks, nodes or devices, and how much of that may be noise. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

/* Zero-initialize. */
struct spread {
    double count, mean;
    double squares; /* of the distances from the mean, which stay accurate where the values are large and close */
};

void spread_add(struct spread *spread, const double *values, size_t count);

/* The sample deviation; 0 for one value. */
double spread_deviation(const struct spread *spread);

/* The loads of threads, ranks, nodes or devices that share some work. All zeros is none. */
struct peers {
    double count, sum, max;
    size_t heaviest; /* the caller's number for the first that has `max` */
};

static inline void peers_add(struct peers *peers, double value, size_t number)
{
    if (peers->count == 0 || value > peers->max) {
        peers->max = value;
        peers->heaviest = number;
    }
    peers->count++;
    peers->sum += value;
}

static inline double peers_mean(const struct peers *peers)
{
    return peers->sum / peers->count;
}

/* Mean over maximum: 1 is even. NAN if nothing ran, since an idle job is neither balanced nor not. */
static inline double peers_balance(const struct peers *peers)
{
    return peers->max > 0 ? fmin(peers_mean(peers) / peers->max, 1) : NAN;
}

/* What sampling alone does to the largest of many even counts. Each count is taken as binomial. */
struct noise {
    double peer_count;
    double sample_weight;           /* 0 for weights that were measured */
    double usual_score, rare_score; /* of the maximum, in standard deviations */
};

struct noise noise_make(double peer_count, double sample_weight);

/* The expected maximum from sampling noise alone. `possible` is the most weight that a peer could have. */
double noise_usual_max(const struct noise *noise, double mean, double possible);

/* Whether noise alone reaches `max` at least once in a thousand times. */
bool noise_explains(const struct noise *noise, double max, double mean, double possible);
