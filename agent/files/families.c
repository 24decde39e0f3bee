#include "agent/files/families.h"

struct family *families_find(struct families *families, const struct file *file)
{
    struct budget *budget = families->places.budget;
    if (map_get(&families->places, file->head.membership.group) == MAP_ABSENT) {
        struct family *family = budget_alloc(budget, sizeof *family);
        *family = (struct family){.order = file->order, .turns.budget = budget, .claims.budget = budget};
        map_put(&families->places, file->head.membership.group, (uint32_t)families->list.count);
        *array_push(budget, &families->list) = family;
    }
    return families->list.items[map_get(&families->places, file->head.membership.group)];
}

void families_free(struct families *families)
{
    array_each (family, &families->list) {
        map_free(&(*family)->turns);
        map_free(&(*family)->claims);
        budget_free(families->places.budget, *family);
    }
    array_free(families->places.budget, &families->list);
    map_free(&families->places);
}

static void give_turn(struct family *family, uint64_t precedence, uint32_t turn)
{
    if (map_get(&family->turns, precedence) != MAP_ABSENT)
        return;
    map_put(&family->turns, precedence, turn);
    family->turn_count = MAX(family->turn_count, turn + 1);
}

static int compare_turns(const void *a, const void *b)
{
    const struct file *one = *(struct file *const *)a, *other = *(struct file *const *)b;
    return one->turn != other->turn ? ORDER(one->turn, other->turn) : strverscmp(one->path, other->path);
}

void family_arrange(struct family *family, struct file **members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (members[i]->transfer && members[i]->transfer->match.goal.offset)
            give_turn(family, members[i]->head.membership.precedence, (uint32_t)members[i]->transfer->match.goal.turn);
    for (size_t i = 0; i < count; i++) {
        give_turn(family, members[i]->head.membership.precedence, family->turn_count);
        members[i]->turn = map_get(&family->turns, members[i]->head.membership.precedence);
        members[i]->claims = &family->claims;
        members[i]->has_turn = true;
    }
    qsort((void *)members, count, sizeof(struct file *), compare_turns);
}
