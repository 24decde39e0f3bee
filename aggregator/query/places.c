#include "aggregator/query/places.h"

/* A thread may be started just before the one that it replaces has ended. */
enum { OVERLAP_DIVISOR = 10 };

struct life {
    int64_t from_ns, to_ns, slack_ns;
    uint32_t number, program, rank;
};

typedef ARRAY(struct life) life_list;

static int earliest_first(const void *left, const void *right)
{
    const struct life *a = left, *b = right;
    return a->from_ns != b->from_ns ? ORDER(a->from_ns, b->from_ns) : ORDER(a->number, b->number);
}

static life_list list_lives(const struct node *node, const enum thread_part *parts)
{
    life_list lives = {0};
    for (uint32_t number = 0; number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        const struct lineage *lineage = &thread->lineage;
        int64_t to_ns = parts[number] == PART_STARTER ? lineage->born_ns : lineage->died_ns;
        if (parts[number] && lineage->born_ns)
            *array_push(node->budget, &lives) =
                (struct life){lineage->born_ns,
                              to_ns ? to_ns : FOREVER_NS,
                              MAX(thread_last_ns(thread) - lineage->born_ns, 0) / OVERLAP_DIVISOR,
                              number,
                              thread->has_rank ? 0 : lineage->program,
                              thread->has_rank ? thread->rank : UINT32_MAX};
    }
    array_sort(&lives, earliest_first);
    return lives;
}

static bool follows(const struct life *later, const struct life *earlier)
{
    return earlier->to_ns - MIN(earlier->slack_ns, later->slack_ns) <= later->from_ns;
}

/* The lowest free place keeps the roles apart in a program that starts its threads anew for each step. */
static struct life *find_free(const life_list *places, const struct life *life)
{
    array_each (place, places)
        if (place->rank == life->rank && follows(life, place))
            return place;
    return NULL;
}

/* Whether all workers are ranks that still live, as in most jobs. Each then has a place of its own. */
static bool are_lasting_ranks(const struct node *node, const enum thread_part *parts)
{
    for (size_t number = 0; number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        if (parts[number] && (parts[number] == PART_STARTER || thread->lineage.died_ns || !thread->has_rank))
            return false;
    }
    return true;
}

struct places places_assign(const struct node *node, const enum thread_part *parts, uint32_t *first)
{
    struct places found = {0};
    if (are_lasting_ranks(node, parts))
        return found;
    life_list lives = list_lives(node, parts), places = {0};
    const struct life *longest = NULL;
    int64_t earliest_end_ns = FOREVER_NS; /* no later than any place's */
    array_each (life, &lives) {
        found.has_unlike |= longest && longest->program != life->program && !follows(life, longest);
        longest = longest && longest->to_ns >= life->to_ns ? longest : life;
        struct life *place = earliest_end_ns - life->slack_ns <= life->from_ns ? find_free(&places, life) : NULL;
        earliest_end_ns = MIN(earliest_end_ns, life->to_ns);
        if (!place) {
            *array_push(node->budget, &places) = *life;
            continue;
        }
        first[life->number] = place->number;
        place->to_ns = life->to_ns;
        place->slack_ns = life->slack_ns;
        found.has_successors = true;
    }
    array_free(node->budget, &lives);
    array_free(node->budget, &places);
    return found;
}
