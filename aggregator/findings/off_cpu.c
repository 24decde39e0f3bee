/* Workers that lose their time to file I/O, or asleep for another reason than waiting for their peers. */
#include "aggregator/findings/activity.h"
#include "aggregator/findings/excuses.h"
#include "aggregator/query/states.h"

#define SHARE_MIN 0.1 /* of the time on the clock, less that in the run queue */

static bool is_much(const struct analysis *analysis, double time_ns)
{
    const struct rollup *rollup = analysis->rollup;
    double queued_ns = rollup->states.ns[STATE_RUNQUEUE] / rollup->among[LEVEL_THREAD].count;
    return time_ns >= SHARE_MIN * (analysis->walls[PROCESSOR_CPU] - queued_ns) && time_ns >= (double)START_NS;
}

/* Begins the sentence, of the heaviest worker or, if they are much alike, of all. `verbs` are for one and for several.
 * Returns whether a call site was named. */
static bool report_state(struct analysis *analysis, enum finding_kind kind, enum thread_state state,
                         const char *const verbs[2], const char *what, unsigned category_mask)
{
    const struct rollup *rollup = analysis->rollup;
    const struct peers *loads = &rollup->among[LEVEL_THREAD];
    struct states own = member_states(rollup, LEVEL_THREAD, loads->heaviest);
    bool is_alone = state_is_heaviests_alone(rollup, state);
    const struct states *states = is_alone ? &own : &rollup->states;
    struct buffer *text = analysis_add(analysis, kind, 0);
    struct culprit culprit = culprit_of(rollup, LEVEL_THREAD, loads->heaviest);
    if (is_alone) {
        analysis_blame(analysis, culprit);
        say_member(text, rollup, LEVEL_THREAD, loads->heaviest);
    } else {
        buffer_printf(text, loads->count > 1 ? "the workers" : "the program");
    }
    bool is_one = is_alone || loads->count == 1;
    buffer_printf(text, " %s %.0f%% of %s time%s", verbs[!is_one], 100 * states->ns[state] / states_total(states),
                  is_one ? "its" : "their", what);
    return say_heaviest_call(text, analysis, category_mask, states->ns[state], is_alone ? &culprit : NULL);
}

void find_io(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    const struct peers *loads = &rollup->among[LEVEL_THREAD];
    if (!rollup->job->facts.has_off_cpu || !rollup->listed_worker_count)
        return;
    double io_ns = member_states(rollup, LEVEL_THREAD, loads->heaviest).ns[STATE_IO] *
                   member_node(rollup, LEVEL_THREAD, loads->heaviest)->scale;
    if (!is_much(analysis, io_ns))
        return;
    report_state(analysis, FINDING_IO, STATE_IO, (const char *[]){"spends", "spend"}, " in file I/O",
                 1U << CATEGORY_IO);
    struct io_volume volume = io_volume_of(rollup);
    if (volume.bytes_per_s > 0)
        buffer_printf(analysis_text(analysis), ": the job reads %s and writes %s, at %s a second",
                      number_label(byte_steps, volume.read_bytes).text,
                      number_label(byte_steps, volume.written_bytes).text,
                      number_label(byte_steps, volume.bytes_per_s).text);
    analysis_conclude(analysis, "batching it, or overlapping it with work,", PROCESSOR_CPU, io_ns);
}

/* The time for which even the least blocked worker was, since one that sleeps while another works on delays nothing. */
static double blocked_in_common(const struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    double least = 1;
    struct places_reader places = {0};
    array_each (node, &rollup->nodes) {
        places_read(&places, rollup, node);
        array_each (place, &places.states)
            least = fmin(least, place->ns[STATE_BLOCKED] / states_total(place)); /* NAN where there is no place */
    }
    array_free(rollup->budget, &places.states);
    double count = rollup->among[LEVEL_THREAD].count;

    /* Without stacks, that may be a wait for a peer that had no CPU. */
    double for_peers = count > 1 && !rollup->job->catalog.has_call_sites ? rollup->states.ns[STATE_RUNQUEUE] : 0;
    return fmax(least * states_total(&rollup->states) / count - for_peers, 0);
}

void find_blocked(struct analysis *analysis)
{
    const struct rollup *rollup = analysis->rollup;
    const struct peers *loads = &rollup->among[LEVEL_THREAD];
    if (!rollup->times || !rollup->listed_worker_count || !is_much(analysis, rollup->states.ns[STATE_BLOCKED]))
        return;
    double blocked_ns = blocked_in_common(analysis) + rollup->times[loads->heaviest].blocking;
    if (!is_much(analysis, blocked_ns))
        return;
    unsigned categories = 0;
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        categories |= (unsigned)(state_asleep_in(category) == STATE_BLOCKED) << category;
    bool has_call = report_state(analysis, FINDING_BLOCKED, STATE_BLOCKED,
                                 (const char *[]){"is blocked", "are blocked"}, "", categories);
    if (!say_busy_helpers(analysis_text(analysis), analysis, blocked_ns) && !has_call)
        buffer_printf(analysis_text(analysis), ": the cause is not known");
    analysis_conclude(analysis, "ending that", PROCESSOR_CPU, blocked_ns);
}
