#include "aggregator/findings/excuses.h"

#include "aggregator/query/states.h"

#define ALONE_BELOW 0.7           /* the mean worker's time in a state, over the heaviest one's */
#define DISPATCHER_LOAD_MAX 0.1   /* of the mean worker's */
#define DISPATCHER_GROSS_MAX 0.5  /* the same, with its start and with chance */
#define SLACK (UNEVEN_FROM - 1.0) /* of the load */

static bool listens(struct text call)
{
    static const char *const calls[] = {"MPI_Recv",    "MPI_Probe",   "MPI_Iprobe",   "MPI_Mprobe",  "MPI_Improbe",
                                        "MPI_Waitany", "MPI_Testany", "MPI_Waitsome", "MPI_Testsome"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (text_is(call, calls[i]))
            return true;
    return false;
}

static bool is_of_rank_0(const struct rollup *rollup, size_t thread)
{
    return rollup_thread(rollup, thread)->has_rank && rollup_thread(rollup, thread)->rank == 0;
}

/* Whether a sampled time is above a limit by more than chance. */
static bool exceeds(const struct rollup *rollup, double time_ns, double limit_ns)
{
    return time_ns > limit_ns && !noise_explains(&rollup->noise, time_ns, limit_ns, rollup->possible_weight);
}

/* A start costs some I/O and sleep however short the job is, so that much of them is not counted. */
static bool is_nearly_idle(const struct rollup *rollup, size_t rank)
{
    double load = member_load(rollup, LEVEL_RANK, rank), mean = peers_mean(&rollup->among[LEVEL_THREAD]);
    if (!(load < DISPATCHER_GROSS_MAX * mean))
        return false;
    double compute = member_states(rollup, LEVEL_RANK, rank).ns[STATE_COMPUTE] *
                     member_node(rollup, LEVEL_RANK, rank)->scale / (double)rollup->ranks.items[rank].workers.count;
    return !exceeds(rollup, fmax(compute, load - (double)START_NS), DISPATCHER_LOAD_MAX * mean);
}

/* One that yields its CPU while it listens may have no samples at all, so only its other calls can speak against it. */
static bool rank_0_mostly_listens(const struct rollup *rollup)
{
    double listening = 0, other = 0, maybe_starting = 0;
    array_each (site, &rollup->sites) {
        struct site call = site_of(rollup_site(rollup, site));
        if (call.kind != SITE_CALL || !(site->times.count > 0) || !rollup->threads.items[site->slowest].worker ||
            !is_of_rank_0(rollup, site->slowest) || text_starts_with(call.name, "MPI_Init") ||
            text_is(call.name, "MPI_Finalize"))
            continue;
        if (listens(call.name))
            listening += site->scaled_max;
        else if (category_is_waiting(call.category) && call.caller.length)
            other += site->scaled_max;
        else /* I/O, a sleep, or a call whose stack was cut, perhaps inside MPI_Init or MPI_Finalize */
            maybe_starting += site->scaled_max;
    }
    other += fmax(maybe_starting - (double)START_NS, 0);
    return !exceeds(rollup, other, fmax(listening, SLACK * peers_mean(&rollup->among[LEVEL_THREAD])));
}

/* In a task farm, rank 0 does next to nothing but listen for requests from several others. */
static bool has_dispatcher(const struct rollup *rollup)
{
    size_t first = 0;
    while (first < rollup->ranks.count && rollup->ranks.items[first].rank != 0)
        first++;
    return rollup->ranks.count >= 3 && first < rollup->ranks.count && rollup->job->catalog.has_call_sites &&
           is_nearly_idle(rollup, first) && rank_0_mostly_listens(rollup);
}

/* Whether the workers have been at work, or ready for it, equally long. */
static bool are_equally_occupied(const struct rollup *rollup, bool without_rank_0)
{
    struct places_reader places = {0};
    struct peers occupied = {0};
    array_each (node, &rollup->nodes) {
        places_read(&places, rollup, node);
        for (size_t number = 0, thread = places.first; number < places.states.count; number++, thread++) {
            double load = member_load(rollup, LEVEL_THREAD, thread);
            if (!isnan(load) && !(without_rank_0 && is_of_rank_0(rollup, thread)))
                peers_add(&occupied, load + places.states.items[number].ns[STATE_RUNQUEUE], thread);
        }
    }
    array_free(rollup->budget, &places.states);
    double mean = peers_mean(&occupied);
    return occupied.max < UNEVEN_FROM * mean ||
           noise_explains(&rollup->noise, occupied.max, mean, rollup->possible_weight);
}

enum excuse excuse_find(const struct rollup *rollup)
{
    if (rollup->has_unlike_workers)
        return EXCUSE_UNLIKE;
    if (!rollup->listed_worker_count)
        return EXCUSE_NONE;
    if (has_dispatcher(rollup))
        return are_equally_occupied(rollup, true) ? EXCUSE_DISPATCHER : EXCUSE_NONE;

    /* A rank that yields its CPU while it waits is in the run queue too. */
    double slack = SLACK * rollup->among[LEVEL_THREAD].sum;
    bool only_queue =
        !rollup->job->has_ranks && rollup->states.ns[STATE_RUNQUEUE] > slack && rollup->states.ns[STATE_WAIT] < slack;
    return only_queue && are_equally_occupied(rollup, false) ? EXCUSE_RUNQUEUE : EXCUSE_NONE;
}

static double heaviests_time(const struct rollup *rollup, enum thread_state state)
{
    return member_states(rollup, LEVEL_THREAD, rollup->among[LEVEL_THREAD].heaviest).ns[state];
}

bool state_is_heaviests_alone(const struct rollup *rollup, enum thread_state state)
{
    return rollup->states.ns[state] / rollup->among[LEVEL_THREAD].count < ALONE_BELOW * heaviests_time(rollup, state);
}

double shared_io_excess(const struct rollup *rollup)
{
    if (!rollup->job->facts.has_off_cpu || !rollup->listed_worker_count || state_is_heaviests_alone(rollup, STATE_IO))
        return 0;
    return fmax(heaviests_time(rollup, STATE_IO) - rollup->states.ns[STATE_IO] / rollup->among[LEVEL_THREAD].count, 0);
}
