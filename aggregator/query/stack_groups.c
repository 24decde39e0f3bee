#include "aggregator/query/stack_groups.h"

#include <inttypes.h>

#include "aggregator/query/workers.h"
#include "proto/function_names.h"

#define SILENT_AFTER_NS (5 * SECOND_NS)
#define END_SPREAD_NS (3 * SECOND_NS) /* over which a job's threads end, and are seen to */

struct gatherer {
    struct stack_groups groups;
    const struct query *query;
    const struct hang *hang;
    int64_t alive_at_ns;
    struct site_note {
        uint64_t hash; /* of its texts, since nodes may have learnt one line under two keys; 0 until it is needed */
        enum suspicion suspicion;
        bool is_shown, joins;
    } * notes;
    struct stack_group *latest;

    /* Of the node in hand. */
    const enum thread_part *parts;
    struct map joining;       /* the pids whose main threads wait for their other threads to end */
    struct map waiting_ranks; /* those that have a worker who waits for other ranks; filled when first needed */
    bool knows_waiting_ranks;
};

bool frame_is_shown(const struct site_entry *function, bool is_leaf)
{
    struct site site = site_of(function);
    return is_leaf || !(category_is_waiting(site.category) || function_starts_threads(site.module, site.name));
}

static enum suspicion suspicion_of_call(struct site call)
{
    static const struct {
        const char *part;
        enum suspicion suspicion;
    } names[] = {
        {"join", SUSPECT_IDLE},        {"wait4", SUSPECT_IDLE},       {"wait3", SUSPECT_IDLE},
        {"waitpid", SUSPECT_IDLE},     {"waitid", SUSPECT_IDLE},      {"sigsuspend", SUSPECT_IDLE},
        {"Recv", SUSPECT_MESSAGE},     {"send", SUSPECT_MESSAGE},     {"Send", SUSPECT_MESSAGE},
        {"MPI_Wait", SUSPECT_MESSAGE}, {"MPI_Test", SUSPECT_MESSAGE}, {"robe", SUSPECT_MESSAGE},
    };
    if (call_takes_lock(call.category, call.name))
        return SUSPECT_LOCK;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_contains(call.name, text_of(names[i].part)) &&
            (category_is_waiting(call.category) || names[i].suspicion == SUSPECT_IDLE))
            return names[i].suspicion;
    if (!category_is_waiting(call.category))
        return SUSPECT_BUSY;
    if (call.category == CATEGORY_OPENMP && !call.caller.length)
        return SUSPECT_IDLE;
    return call.category == CATEGORY_MPI || call.category == CATEGORY_OPENMP ? SUSPECT_COLLECTIVE : SUSPECT_WAIT;
}

static bool joins_threads(struct site site)
{
    if (site.language == LANGUAGE_PYTHON && site.kind != SITE_CALL)
        return text_is(site.module, "threading.py") &&
               (text_ends_with(site.name, "join") || text_is(site.name, "_shutdown"));
    return site.kind == SITE_CALL && site.category == CATEGORY_PTHREAD && text_contains(site.name, TEXT("join"));
}

static const struct site_note *note_of(const struct gatherer *gatherer, uint32_t number)
{
    struct site_note *note = &gatherer->notes[number];
    if (note->hash)
        return note;
    const struct site_entry *entry = gatherer->groups.job->catalog.sites.items[number];
    struct site site = site_of(entry);
    *note = (struct site_note){text_hash(site.name, text_hash(site.module, site.kind)) | 1,
                               .is_shown = frame_is_shown(entry, false), .joins = joins_threads(site)};
    if (site.kind == SITE_CALL) {
        note->hash = text_hash(site.source, text_hash(site.caller, note->hash)) | 1;
        note->suspicion = suspicion_of_call(site);
    }
    return note;
}

/* Of an agent that sends none, only the state is known. */
static struct thread_position position_at(const struct gatherer *gatherer, const struct node *node,
                                          const struct thread_entry *thread)
{
    const struct thread_positions *positions = node_positions(node, thread);
    const struct position_entry *entry = &positions->latest;
    const struct hang *hang = gatherer->hang;
    if (positions->earlier.place && hang->is_found && hang->is_over && entry->since_ns > hang->to_ns - END_SPREAD_NS)
        entry = &positions->earlier;
    if (entry->place)
        return position_of(entry);
    int64_t recent_ns = node->covered_until_ns - HUNG_AFTER_NS / 2;
    enum thread_state state = thread->worked_until_ns > recent_ns ? STATE_COMPUTE
                              : thread->ran_until_ns > recent_ns  ? STATE_WAIT
                                                                  : STATE_BLOCKED;
    return (struct thread_position){state, state == STATE_BLOCKED ? RUN_ASLEEP : RUN_RUNNING,
                                    MAX(thread->worked_until_ns, thread->began_ns), NO_CALL};
}

/* Python does so in a call that any lock has, a few frames further in. */
static bool is_joining(const struct gatherer *gatherer, const struct thread_position *position)
{
    enum { JOIN_DEPTH_MAX = 5 };
    if (position->call == NO_CALL || position->run_state != RUN_ASLEEP)
        return false;
    bool joins = note_of(gatherer, position->call)->joins;
    for (size_t i = 0; i < MIN(position->depth, JOIN_DEPTH_MAX); i++)
        joins |= note_of(gatherer, position->frames[i])->joins;
    return joins;
}

static enum suspicion suspicion_of(const struct gatherer *gatherer, const struct node *node,
                                   const struct thread_position *position)
{
    if (node->stream_count && node->covered_until_ns < gatherer->groups.job->last_ns - SILENT_AFTER_NS)
        return SUSPECT_SILENT;
    if (position->run_state > RUN_ASLEEP)
        return position->run_state == RUN_STOPPED ? SUSPECT_STOPPED : SUSPECT_UNINTERRUPTIBLE;
    if (position->call != NO_CALL)
        return is_joining(gatherer, position) ? SUSPECT_IDLE : note_of(gatherer, position->call)->suspicion;
    return position->state == STATE_WAIT ? SUSPECT_WAIT : SUSPECT_BUSY;
}

static bool is_wanted(const struct gatherer *gatherer, const struct thread_entry *thread)
{
    const struct query *query = gatherer->query;
    return thread->name && !thread_is_other(thread) && thread->ended_ns >= gatherer->alive_at_ns &&
           (!query->has_rank || (thread->has_rank && thread->rank == query->rank)) &&
           (!query->has_tid || thread->tid == query->tid);
}

static bool awaits_ranks(enum suspicion suspicion)
{
    return suspicion == SUSPECT_MESSAGE || suspicion == SUSPECT_COLLECTIVE;
}

static bool rank_awaits_others(struct gatherer *gatherer, const struct node *node, uint32_t rank)
{
    for (size_t i = 0; !gatherer->knows_waiting_ranks && i < node->threads.count; i++) {
        const struct thread_entry *thread = &node->threads.items[i];
        if (gatherer->parts[i] != PART_WORKER || !thread->has_rank || !is_wanted(gatherer, thread))
            continue;
        struct thread_position position = position_at(gatherer, node, thread);
        if (awaits_ranks(suspicion_of(gatherer, node, &position)))
            map_put(&gatherer->waiting_ranks, thread->rank, 0);
    }
    gatherer->knows_waiting_ranks = true;
    return map_get(&gatherer->waiting_ranks, rank) != MAP_ABSENT;
}

/* A thread may hang before it has done enough to be a worker, or may have hung before it was first watched. */
static bool is_worth_showing(struct gatherer *gatherer, const struct node *node, const struct thread_entry *thread,
                             enum suspicion suspicion)
{
    if (gatherer->query->has_tid)
        return true;
    if (thread->role == ROLE_HELPER || (gatherer->groups.job->has_ranks && !thread->has_rank))
        return false;
    bool may_lead = thread->tid == thread->pid || gatherer->hang->began_unseen;
    if (may_lead && thread->has_rank && (suspicion == SUSPECT_BUSY || suspicion == SUSPECT_WAIT))
        return !rank_awaits_others(gatherer, node, thread->rank); /* or it is a bystander, such as a monitor */
    if (may_lead || map_get(&gatherer->joining, thread->pid) != MAP_ABSENT)
        return suspicion != SUSPECT_IDLE;
    return suspicion == SUSPECT_LOCK || suspicion == SUSPECT_UNINTERRUPTIBLE;
}

static uint64_t key_of(const struct gatherer *gatherer, const struct thread_position *position,
                       enum suspicion suspicion)
{
    uint64_t key = text_hash(position->wait_channel, (uint64_t)suspicion * STATE_COUNT + position->state);
    key += position->call != NO_CALL ? note_of(gatherer, position->call)->hash : 0;
    for (size_t i = 0; i < position->depth; i++) {
        const struct site_note *note = note_of(gatherer, position->frames[i]);
        if (note->is_shown || (i == 0 && position->call == NO_CALL))
            key = (key ^ key >> 32) * 0x9e3779b97f4a7c15U + note->hash;
    }
    return key;
}

static bool is_same_place(const struct stack_group *one, const struct stack_group *other)
{
    const struct thread_position *a = &one->position, *b = &other->position;
    return one->suspicion == other->suspicion && a->state == b->state && a->call == b->call && a->depth == b->depth &&
           text_equals(a->wait_channel, b->wait_channel) &&
           (!a->depth || memcmp(a->frames, b->frames, a->depth * sizeof *a->frames) == 0);
}

/* The group of `alone`'s place, which is `alone` if there was none. Most threads are where the one before is. */
static struct stack_group *group_of(struct gatherer *gatherer, const struct stack_group *alone)
{
    if (gatherer->latest && is_same_place(gatherer->latest, alone))
        return gatherer->latest;
    uint64_t key = key_of(gatherer, &alone->position, alone->suspicion);
    if (!(gatherer->latest = keyed_find(&gatherer->groups.all, key)))
        *(gatherer->latest = keyed_add(&gatherer->groups.all, key)) = *alone;
    return gatherer->latest;
}

static bool knows_gpus(const struct node *node)
{
    for (uint32_t device = 0; device < node->devices.count; device++)
        if (gauges_find(&node->gauges, GAUGE_GPU_BUSY, device))
            return true;
    return false;
}

static void add_thread(struct gatherer *gatherer, const struct node *node, const struct thread_entry *thread)
{
    bool is_worker = gatherer->parts[thread - node->threads.items] == PART_WORKER;
    struct stack_groups *groups = &gatherer->groups;
    struct thread_position position = position_at(gatherer, node, thread);
    enum suspicion suspicion = suspicion_of(gatherer, node, &position);
    if (suspicion == SUSPECT_IDLE && thread->tid == thread->pid && is_joining(gatherer, &position))
        map_put(&gatherer->joining, thread->pid, 0);
    if (!is_worker && !is_worth_showing(gatherer, node, thread, suspicion))
        return;
    uint32_t innermost = position.call != NO_CALL || !position.depth ? position.call : position.frames[0];
    groups->may_have_busy_gpu |= innermost != NO_CALL &&
                                 groups->job->catalog.sites.items[innermost]->category == CATEGORY_GPU &&
                                 !knows_gpus(node);

    struct stack_group *group = group_of(gatherer, &(struct stack_group){node, thread, position, suspicion});
    group->thread_count++;
    group->has_worker |= is_worker;
    group->position.since_ns = MAX(group->position.since_ns, position.since_ns);
    if (thread->has_rank && !(group->ranks.count && group->ranks.items[group->ranks.count - 1] == thread->rank))
        *array_push(groups->job->budget, &group->ranks) = thread->rank;
    const struct process_entry *process =
        thread->has_rank || thread->tid != thread->pid ? NULL : keyed_find(&node->processes, thread->pid);
    group->has_main_thread |= process && process->is_main;
}

static void add_node(struct gatherer *gatherer, const struct node *node)
{
    const struct job *job = gatherer->groups.job;
    enum thread_part *parts = budget_alloc(job->budget, node->threads.count * sizeof *parts);
    workers_find(node, job->has_ranks, gatherer->alive_at_ns, FOREVER_NS, parts);
    gatherer->parts = parts;
    gatherer->joining = gatherer->waiting_ranks = (struct map){.budget = job->budget};
    gatherer->knows_waiting_ranks = false;
    for (int takes_main = true; takes_main >= 0; takes_main--) /* main threads first, for `joining` */
        array_each (thread, &node->threads)
            if ((thread->tid == thread->pid) == takes_main && is_wanted(gatherer, thread))
                add_thread(gatherer, node, thread);
    map_free(&gatherer->joining);
    map_free(&gatherer->waiting_ranks);
    budget_free(job->budget, parts);
}

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Nodes mostly come in the order of their ranks. */
static void sort_ranks(struct stack_group *group)
{
    size_t count = 1;
    while (count < group->ranks.count && group->ranks.items[count - 1] < group->ranks.items[count])
        count++;
    if (count >= group->ranks.count)
        return;
    array_sort(&group->ranks, ascending);
    count = 0;
    array_each (rank, &group->ranks)
        if (!count || group->ranks.items[count - 1] != *rank)
            group->ranks.items[count++] = *rank;
    group->ranks.count = count;
}

bool group_has_rank(const struct stack_group *group, uint32_t wanted)
{
    size_t index = array_bisect(rank, &group->ranks, *rank < wanted);
    return index < group->ranks.count && group->ranks.items[index] == wanted;
}

/* Only the largest can have them all, and those that are as large if it has. */
static void mark_groups_of_all_ranks(struct stack_groups *groups)
{
    const struct stack_group *largest = groups->all.items;
    array_each (group, &groups->all)
        largest = group->ranks.count > largest->ranks.count ? group : largest;
    array_each (group, &groups->all)
        for (size_t i = 0; group != largest && i < group->ranks.count; i++)
            if (!group_has_rank(largest, group->ranks.items[i]))
                return;
    array_each (group, &groups->all)
        group->has_all_ranks = group->ranks.count > 1 && group->ranks.count == largest->ranks.count;
}

/* What all ranks do alike is nobody's fault, and without ranks the program's main thread tells most. */
static unsigned tier_of(const struct stack_group *group)
{
    if (group->suspicion <= SUSPECT_STOPPED || group->suspicion == SUSPECT_IDLE)
        return group->suspicion;
    bool stands_out = group->ranks.count ? group->suspicion <= SUSPECT_BUSY && !group->has_all_ranks
                                         : group->suspicion <= SUSPECT_LOCK || group->has_main_thread;
    return SUSPECT_STOPPED + 1 + !stands_out;
}

/* Of threads that hold each other up, none is likelier. Which of them counts as a worker can change as the job ends. */
static bool is_main_at_lock(const struct stack_group *group)
{
    return group->suspicion == SUSPECT_LOCK && group->thread->tid == group->thread->pid;
}

static int likeliest_first(const void *left, const void *right)
{
    const struct stack_group *a = left, *b = right;
    int order = ORDER(tier_of(a), tier_of(b));
    order = order ? order : ORDER(a->ranks.count, b->ranks.count);
    order = order ? order : ORDER(a->suspicion, b->suspicion);
    order = order ? order : ORDER(is_main_at_lock(b), is_main_at_lock(a));
    order = order ? order : ORDER(b->has_worker, a->has_worker);
    order = order ? order : ORDER(a->thread_count, b->thread_count);
    order = order ? order : ORDER(a->thread->rank, b->thread->rank);
    return order ? order : ORDER(a->thread->tid, b->thread->tid);
}

struct stack_groups stack_groups_of(const struct job *job, const struct query *query, const struct outcome *outcome,
                                    const struct hang *hang)
{
    struct gatherer gatherer = {{job, .all.indices.budget = job->budget}, query, hang};
    int64_t until_ns = job_lived_until_ns(job);
    if (until_ns == NEVER_NS)
        return gatherer.groups;
    bool has_ended = outcome->has_ended || !job->stream_count;
    gatherer.groups.at_ns = hang->is_found && has_ended ? hang->to_ns : until_ns;
    gatherer.alive_at_ns = has_ended ? MIN(gatherer.groups.at_ns - SECOND_NS, outcome->troubled_ns) : FOREVER_NS;
    if (hang->is_found && has_ended)
        gatherer.alive_at_ns = hang->to_ns - SECOND_NS;
    gatherer.notes = budget_alloc(job->budget, job->catalog.sites.count * sizeof *gatherer.notes);
    array_each (node, &job->nodes)
        if ((*node)->covered_until_ns != NEVER_NS && (!query->node.length || text_is(query->node, (*node)->name)))
            add_node(&gatherer, *node);
    budget_free(job->budget, gatherer.notes);

    map_free(&gatherer.groups.all.indices);
    array_each (group, &gatherer.groups.all)
        sort_ranks(group);
    mark_groups_of_all_ranks(&gatherer.groups);
    array_sort(&gatherer.groups.all, likeliest_first);
    return gatherer.groups;
}

void stack_groups_free(struct stack_groups *groups)
{
    array_each (group, &groups->all)
        array_free(groups->job->budget, &group->ranks);
    keyed_free(&groups->all);
}

void say_ranks(struct buffer *text, const struct stack_group *group, size_t most)
{
    const uint32_t *ranks = group->ranks.items;
    for (size_t first = 0, last, said = 0; first < group->ranks.count; first = last + 1) {
        for (last = first; last + 1 < group->ranks.count && ranks[last + 1] == ranks[last] + 1;)
            last++;
        if (most && said++ == most) {
            buffer_printf(text, ",…");
            return;
        }
        buffer_printf(text, "%s%" PRIu32, first ? "," : "", ranks[first]);
        if (last > first)
            buffer_printf(text, "-%" PRIu32, ranks[last]);
    }
}
