#include "aggregator/query/relays.h"

#include "base/clock.h"
#include "base/keyed.h"

#define OVERLAP_MAX 0.1       /* of the time for which two lives take turns */
#define STARTER_BUSY_MAX 0.25 /* of its life, unless its sleep matches the others' lives */
#define PAUSE_MIN_NS (SECOND_NS / 4)
#define ALL_BUT_FIRST UINT64_MAX /* the group of the node's first worker */

/* Of a worker, in the group of the main thread that may have started it. */
struct life {
    uint64_t group;
    int64_t from_ns, to_ns;
    uint32_t number;
};

typedef ARRAY(struct life) life_list;

/* The workers of one group. */
struct offspring {
    int64_t until_ns;
    double covered_ns; /* for which any of them lived */
    double cpu_ns;
};

static uint64_t program_key(const struct thread_entry *thread)
{
    return (uint64_t)thread->lineage.program << 32 | (thread->has_rank ? thread->rank : UINT32_MAX);
}

static bool leads_program(const struct thread_entry *thread)
{
    return thread->tid == thread->pid && !thread->lineage.is_forked;
}

static void add_life(const struct node *node, life_list *lives, uint64_t group, const struct thread_entry *thread)
{
    *array_push(node->budget, lives) =
        (struct life){group, thread->lineage.born_ns, thread_last_ns(thread), (uint32_t)(thread - node->threads.items)};
}

static int earliest_first(const void *left, const void *right)
{
    return ORDER(((const struct life *)left)->from_ns, ((const struct life *)right)->from_ns);
}

/* Without ranks, the first worker may have started all others, whatever program they run. */
static const struct thread_entry *first_worker(const struct node *node, const enum thread_part *parts)
{
    const struct thread_entry *first = NULL;
    array_each (thread, &node->threads)
        if (parts[thread - node->threads.items] && thread->lineage.born_ns &&
            (!first || thread->lineage.born_ns < first->lineage.born_ns))
            first = thread;
    return first;
}

static bool may_be_starter(const struct thread_entry *thread)
{
    return thread->role == ROLE_UNKNOWN && !thread->runs_openmp && leads_program(thread) && thread->lineage.born_ns;
}

/* Whether the thread slept while the others lived. Its totals do not say when it slept, so either that was about as
 * long as they lived, or it did little in all. */
static bool only_starts(const struct thread_entry *thread, const struct offspring *others)
{
    double asleep_ns = thread->lifetime_off_cpu - thread->lifetime_runqueue;
    double slack_ns = OVERLAP_MAX * fmin(others->covered_ns, others->cpu_ns);
    return asleep_ns >= others->covered_ns - slack_ns &&
           (asleep_ns <= others->covered_ns * (1 + OVERLAP_MAX) ||
            thread_lifetime(thread) < STARTER_BUSY_MAX * thread_life_ns(thread));
}

static bool may_have_starter(const struct node *node, const enum thread_part *parts)
{
    array_each (thread, &node->threads)
        if (parts[thread - node->threads.items] && may_be_starter(thread))
            return true;
    return false;
}

static void find_starters(const struct node *node, const struct thread_entry *first, enum thread_part *parts)
{
    life_list lives = {0};
    array_each (thread, &node->threads) {
        if (!parts[thread - node->threads.items] || !thread->lineage.born_ns)
            continue;
        if (!leads_program(thread))
            add_life(node, &lives, program_key(thread), thread);
        if (first && thread != first && thread->lineage.born_ns < thread_last_ns(first))
            add_life(node, &lives, ALL_BUT_FIRST, thread);
    }
    array_sort(&lives, earliest_first);
    KEYED(struct offspring) groups = {.indices.budget = node->budget};
    array_each (life, &lives) {
        struct offspring *others = keyed_find(&groups, life->group);
        if (!others)
            *(others = keyed_add(&groups, life->group)) = (struct offspring){life->from_ns};
        others->covered_ns += (double)MAX(life->to_ns - MAX(life->from_ns, others->until_ns), 0);
        others->until_ns = MAX(others->until_ns, life->to_ns);
        others->cpu_ns += thread_lifetime(&node->threads.items[life->number]);
    }
    array_each (thread, &node->threads) {
        enum thread_part *part = &parts[thread - node->threads.items];
        const struct offspring *others =
            *part && may_be_starter(thread) ? keyed_find(&groups, thread == first ? ALL_BUT_FIRST : program_key(thread))
                                            : NULL;
        if (others && only_starts(thread, others))
            *part = PART_STARTER;
    }
    keyed_free(&groups);
    array_free(node->budget, &lives);
}

/* A pause is a process that lives, for the most part, while no other worker does. Going from the latest to the earliest
 * prefers `sleep` to the subshell that waits for it. */
static void find_pauses(const struct node *node, int64_t from_ns, int64_t to_ns, enum thread_part *parts)
{
    life_list lives = {0};
    array_each (thread, &node->threads)
        if (thread->name && thread->lineage.born_ns &&
            (parts[thread - node->threads.items] ||
             (thread->tid == thread->pid && thread->role == ROLE_UNKNOWN && thread_life_ns(thread) >= PAUSE_MIN_NS &&
              thread_lives_in(thread, from_ns, to_ns))))
            add_life(node, &lives, 0, thread);
    array_sort(&lives, earliest_first);

    int64_t busy_until_ns = NEVER_NS, busy_from_ns = FOREVER_NS;
    array_each (life, &lives) {
        if (parts[life->number]) {
            busy_until_ns = MAX(busy_until_ns, life->to_ns);
            continue;
        }
        int64_t slack_ns = (int64_t)(OVERLAP_MAX * (double)(life->to_ns - life->from_ns));
        life->to_ns = busy_until_ns > life->from_ns + slack_ns ? FOREVER_NS : life->to_ns - slack_ns;
    }
    for (size_t i = lives.count; i-- > 0;) {
        const struct life *life = &lives.items[i];
        if (!parts[life->number] && life->to_ns < busy_from_ns)
            parts[life->number] = PART_WORKER;
        busy_from_ns = parts[life->number] ? life->from_ns : busy_from_ns;
    }
    array_free(node->budget, &lives);
}

void relays_find(const struct node *node, bool job_has_ranks, int64_t from_ns, int64_t to_ns, enum thread_part *parts)
{
    if (may_have_starter(node, parts))
        find_starters(node, job_has_ranks ? NULL : first_worker(node, parts), parts);
    if (!job_has_ranks)
        find_pauses(node, from_ns, to_ns, parts);
}
