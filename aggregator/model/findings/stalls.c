/* Ranks that have stopped working, and agents that have stopped reporting. Both speak of now, not of a stretch. */
#include "aggregator/model/findings/inquiry.h"
#include "base/clock.h"

#define STALLED_AFTER_NS (10 * SECOND_NS)
#define WORKING_FROM 0.05 /* of one thread's time: polling passes through some code that counts as work */

/* A rank or, in a job without ranks, a node. */
struct party {
    size_t member;
    bool is_alive, uses_cpu;
    double work, weight;     /* in the slice at hand */
    int64_t worked_until_ns; /* NEVER_NS until a slice is found in which it worked */
};

struct search {
    const struct survey *survey;
    enum level level;
    size_t next_rank;
    ARRAY(struct party) parties; /* of one node */
    struct map places;
    struct peers stalls[2]; /* how long, by whether the party still uses a CPU */
};

static struct party *party_of(const struct search *search, const struct node_figures *node, size_t number)
{
    const struct thread_entry *thread = &node->node->threads.items[number];
    if (!search->survey->threads.items[node->first_thread + number].worker)
        return NULL;
    uint32_t place = search->level == LEVEL_NODE ? 0
                     : thread->has_rank          ? map_get(&search->places, thread->rank)
                                                 : MAP_ABSENT;
    return place == MAP_ABSENT ? NULL : &search->parties.items[place];
}

static void add_party(struct search *search, size_t member)
{
    *array_push(search->survey->budget, &search->parties) = (struct party){member, .worked_until_ns = NEVER_NS};
}

static void gather_parties(struct search *search, size_t place)
{
    const struct survey *survey = search->survey;
    search->parties.count = 0;
    map_free(&search->places);
    if (search->level == LEVEL_NODE)
        add_party(search, place);
    for (; search->level == LEVEL_RANK && search->next_rank < survey->ranks.count &&
           survey->ranks.items[search->next_rank].node == place;
         search->next_rank++) {
        map_put(&search->places, survey->ranks.items[search->next_rank].rank, (uint32_t)search->parties.count);
        add_party(search, search->next_rank);
    }
    const struct node_figures *node = &survey->nodes.items[place];
    for (size_t number = 0; number < node->node->threads.count; number++) {
        struct party *party = party_of(search, node, number);
        if (party)
            party->is_alive |= node->node->threads.items[number].ended_ns == FOREVER_NS;
    }
}

/* Returns whether a party's last work is still to be found. Work on a GPU counts for all of its node. */
static bool read_slice(struct search *search, const struct node_figures *node, const struct slice *slice,
                       bool is_newest)
{
    struct row facts, row;
    row_begin(&facts, 0, 1);
    for (struct sheet_cursor cursor = sheet_begin(slice->sheet);
         sheet_next(&cursor) && key_kind(cursor.row.key) <= ROW_THREAD_TIME;) {
        row_unpack(key_kind(cursor.row.key) == ROW_FACTS ? &facts : &row, &cursor.row);
        each_lane (lane, key_kind(cursor.row.key) == ROW_FACTS ? 0 : row.mask) {
            struct party *party = party_of(search, node, (size_t)key_block(row.key) * LANE_COUNT + lane);
            if (!party)
                continue;
            party->work += key_site(row.key) == CLASS_WORK ? wide_to_double(row_at(&row, lane)) : 0;
            party->weight += wide_to_double(row_at(&row, lane));
        }
    }
    double least = WORKING_FROM * wide_to_double(row_at(&facts, FACT_COVERED_NS));
    bool goes_on = false;
    array_each (party, &search->parties) {
        if (party->worked_until_ns == NEVER_NS &&
            (party->work > least || !wide_is_zero(row_at(&facts, FACT_DISPATCHES))))
            party->worked_until_ns = timeline_end(&search->survey->span.timeline, slice->reach_ns);
        goes_on |= party->is_alive && party->worked_until_ns == NEVER_NS;
        party->uses_cpu |= is_newest && party->weight > least;
        party->work = party->weight = 0;
    }
    return goes_on;
}

static void search_node(struct search *search, size_t place)
{
    const struct node_figures *figures = &search->survey->nodes.items[place];
    const struct node *node = figures->node;
    gather_parties(search, place);
    if (node->covered_until_ns == NEVER_NS || node->state == AGENT_ENDED)
        return;
    for (size_t i = node->slices.count;
         i-- && read_slice(search, figures, &node->slices.items[i], i + 1 == node->slices.count);)
        continue;
    array_each (party, &search->parties)
        if (party->is_alive && party->worked_until_ns != NEVER_NS &&
            node->covered_until_ns - party->worked_until_ns >= STALLED_AFTER_NS)
            peers_add(&search->stalls[party->uses_cpu], (double)(node->covered_until_ns - party->worked_until_ns),
                      party->member);
}

/* In a hang, those that poll are waiting for the one that sleeps. */
void find_stalls(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    if (survey->span.kind == SPAN_STRETCH || !survey->is_time || survey->query->has_tid)
        return;
    struct search search = {survey, survey->job->has_ranks ? LEVEL_RANK : LEVEL_NODE, .places.budget = survey->budget};
    for (size_t place = 0; place < survey->nodes.count; place++)
        search_node(&search, place);
    array_free(survey->budget, &search.parties);
    map_free(&search.places);

    bool sleeps = search.stalls[false].count > 0;
    const struct peers *named = &search.stalls[!sleeps];
    if (named->count == 0)
        return;
    struct buffer *text = inquiry_add(inquiry, FINDING_STALLED, 0);
    say_member(text, survey, search.level, named->heaviest);
    buffer_printf(text, " has stopped making progress: it has %s for at least %s",
                  sleeps ? "been asleep or blocked" : "done nothing but wait", duration_label(named->max).text);
    size_t others = (size_t)(search.stalls[false].count + search.stalls[true].count) - 1;
    if (others)
        buffer_printf(text, ", and %zu more %s%s no work either", others, level_nouns[search.level],
                      others == 1 ? " does" : "s do");
    inquiry_conclude(inquiry, "avoiding that", FAMILY_CPU, named->max);
}

void find_silent_agents(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    struct peers silences = {0};
    for (size_t place = 0; survey->span.kind != SPAN_STRETCH && place < survey->nodes.count; place++) {
        const struct node *node = survey->nodes.items[place].node;
        if (node->state == AGENT_LATE || node->state == AGENT_GONE)
            peers_add(&silences, (double)MAX(inquiry->now_ns - node->heard_ns, 0), place);
    }
    if (silences.count == 0)
        return;
    struct buffer *text = inquiry_add(inquiry, FINDING_SILENT_AGENT, 0);
    buffer_printf(text, "the agent on ");
    say_member(text, survey, LEVEL_NODE, silences.heaviest);
    buffer_printf(text, " is silent");
    say_others(text, "are", (size_t)silences.count - 1, "agent");
    buffer_printf(text, ": nothing is known of its last %s", duration_label(silences.max).text);
}
