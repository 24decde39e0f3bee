/* The readings of a node's gauges over time. Times count from the job's origin.
 *
 * A gauge is a list of steps. One that stands still is a single step, however long, and older steps merge as the slices
 * of the timeline do. Gauges are no rows, since they need a mean and a maximum, and most of them seldom change. */
#pragma once

#include "aggregator/store/timeline.h"
#include "base/keyed.h"
#include "proto/gauges.h"

struct gauge_step {
    int64_t from_ns, to_ns;
    float mean, max;
};

/* A step's least is taken to mirror its maximum. */
static inline double step_least(const struct gauge_step *step)
{
    return 2.0 * step->mean - step->max;
}

struct gauge_track {
    enum gauge gauge;
    uint32_t subject; /* for a device, its number on the node */
    uint64_t value, peak;
    double least; /* of all its steps, which spares reading them where a gauge is level */
    struct limit limit;
    ARRAY(struct gauge_step) steps; /* oldest first, and never empty; the last ends with the latest reading */
};

typedef KEYED(struct gauge_track) gauge_table;

static inline const struct gauge_track *gauges_find(const gauge_table *gauges, enum gauge gauge, uint32_t subject)
{
    return keyed_find(gauges, gauge_key(gauge, subject));
}

static inline int64_t track_read_ns(const struct gauge_track *track)
{
    return track->steps.items[track->steps.count - 1].to_ns;
}

/* How a track's steps are merged: those in one slice of the timeline, and for a process further, oldest first. */
struct step_rule {
    struct timeline timeline;
    size_t process_steps_max;
    bool joins_level_steps; /* of a process, which hardly differ */
};

/* `step` has the batch's interval, and the mean and the maximum in it. */
void gauges_add(gauge_table *gauges, const struct reading *reading, struct gauge_step step,
                const struct step_rule *rule);
void gauges_merge_steps(gauge_table *gauges, const struct step_rule *rule);
void gauges_remove(gauge_table *gauges, enum gauge gauge, uint32_t subject);
void gauges_free(gauge_table *gauges);

/* Approximate bytes. */
size_t gauges_size(const gauge_table *gauges);

/* Add keys to a checkpoint's item, and read them back. */
void track_pack(struct packer *packer, const struct gauge_track *track);
void gauges_load(gauge_table *gauges, struct checker *checker, const msgpack_object *item, int64_t time_max_ns);

/* A gauge over some time. All are NAN if there was no reading in it. */
struct gauge_sums {
    double mean, max, last;
    double covered_ns;
};

/* Over the time from `from_ns` to `to_ns`, which must not reach past what is known of the subject. Takes NULL. */
struct gauge_sums track_sums(const struct gauge_track *track, int64_t from_ns, int64_t to_ns);
