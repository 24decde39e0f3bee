#include "agent/python/callers.h"

/* Callers that are no links. */
#define ROOT_LINK (NO_LINK - 1)
#define CUT_LINK (NO_LINK - 2)

#define ANY_LINE UINT32_MAX
enum { FRESH_SAMPLES = 256 };                /* a walk stands for so many of its thread's samples at most */
enum { RIVAL_SAMPLES = 16 * FRESH_SAMPLES }; /* for so many, another caller is still to be reckoned with */
enum { DOUBT_PER_CONTRADICTION = 8, DOUBT_MAX = 64 };
enum { CALLER_VARIES = 1 << 30, LINE_VARIES = 1 << 29, LINK_MASK = LINE_VARIES - 1 };

void callers_open(struct callers *callers, struct budget *budget)
{
    *callers =
        (struct callers){.links.indices.budget = budget, .last.indices.budget = budget, .only_links.budget = budget};
}

void callers_clear(struct callers *callers)
{
    keyed_free(&callers->links);
    keyed_free(&callers->last);
    map_free(&callers->only_links);
}

static uint64_t hash_of(const struct code *code, uint64_t address, uint64_t first, uint64_t second)
{
    uint64_t fields[] = {(uintptr_t)code, address, first, second};
    return text_hash((struct text){(const char *)fields, sizeof fields}, 0);
}

static const struct chain_link *link_at(const struct callers *callers, uint32_t index)
{
    return index < callers->links.count ? &callers->links.items[index] : NULL;
}

static void note_variation(struct callers *callers, uint32_t index)
{
    const struct chain_link *link = link_at(callers, index);
    uint64_t key = hash_of(link->code, link->address, 0, 0);
    uint32_t only = map_get(&callers->only_links, key);
    if (link->caller == CUT_LINK)
        return;
    if (only == MAP_ABSENT) {
        map_put(&callers->only_links, key, index);
        return;
    }
    const struct chain_link *first = link_at(callers, only & LINK_MASK);
    if (first->is_entry && link->is_entry)
        return;
    const struct chain_link *one = link_at(callers, first->caller), *other = link_at(callers, link->caller);
    if (first->is_entry != link->is_entry || !one || !other || one->code != other->code ||
        one->address != other->address)
        only |= CALLER_VARIES;
    map_put(&callers->only_links, key, first->call_offset == link->call_offset ? only : only | LINE_VARIES);
}

static uint32_t add_chain(struct callers *callers, const struct python_walk *walk)
{
    uint32_t caller = walk->is_cut ? CUT_LINK : ROOT_LINK;
    int32_t call_offset = 0;
    for (const struct python_frame *frame = walk->frames + walk->depth; frame-- > walk->frames;) {
        uint64_t key = hash_of(frame->code, frame->address, caller, (uint64_t)call_offset * 2 + frame->is_entry);
        uint32_t index = keyed_index(&callers->links, key);
        if (index == MAP_ABSENT) {
            const struct chain_link *outer = link_at(callers, caller);
            uint64_t path = walk->is_cut ? 0 : hash_of(frame->code, outer ? outer->path : 0, 0, 0);
            index = (uint32_t)callers->links.count;
            *keyed_add(&callers->links, key) =
                (struct chain_link){frame->code, frame->address, path, caller, call_offset, frame->is_entry};
            note_variation(callers, index);
        }
        caller = index;
        call_offset = frame->offset;
    }
    return caller;
}

void callers_add_chain(struct callers *callers, const struct python_walk *walk)
{
    add_chain(callers, walk);
}

static bool differ(const struct callers *callers, uint32_t one, uint32_t other)
{
    const struct chain_link *first = link_at(callers, one), *second = link_at(callers, other);
    return first && second && first->path && second->path && first->path != second->path;
}

/* Whether the chain passes through the sample's evaluation loops. */
static bool fits(const struct callers *callers, uint32_t index, const struct tops *tops)
{
    const struct chain_link *link = link_at(callers, index);
    if (!link || link->code != tops->frames->code || link->address != tops->frames->address)
        return false;
    size_t loop = 0;
    for (const struct chain_link *caller; (caller = link_at(callers, link->caller)); link = caller) {
        loop += link->is_entry;
        if (link->is_entry && loop < tops->count && tops->frames[loop].code && tops->frames[loop].code != caller->code)
            return false;
    }
    if (loop >= tops->count)
        return !tops->is_complete;
    return loop + 1 == tops->count || link->caller == CUT_LINK;
}

static uint32_t line_of(const struct python_frame *frame)
{
    return python_function_line(frame->code->function, frame->offset);
}

/* `outer` is the top of the next evaluation loop, which tells apart the callers that go through native code. */
static uint64_t position_key(const struct python_frame *top, uint32_t line, const struct code *outer, uint32_t tid)
{
    return hash_of(top->code, top->address, (uint64_t)tid << 32 | line, (uintptr_t)outer);
}

static uint64_t sample_key(const struct tops *tops, uint32_t line)
{
    return position_key(tops->frames, line, tops->count > 1 ? tops->frames[1].code : NULL, tops->tid);
}

/* Whether the sample's native code could belong to one of several callers. */
static bool is_ambiguous(const struct callers *callers, const struct tops *tops)
{
    const struct last_walks *last = tops->native ? keyed_find(&callers->last, sample_key(tops, ANY_LINE)) : NULL;
    return last && (int32_t)(tops->number - last->other_number) < RIVAL_SAMPLES && fits(callers, last->other, tops) &&
           fits(callers, last->any, tops);
}

static uint64_t native_key(const struct tops *tops, uint64_t hash)
{
    return sample_key(tops, line_of(tops->frames)) + hash;
}

static void remember(struct callers *callers, uint64_t key, uint32_t link, uint32_t number, bool is_claimed)
{
    struct last_walks *last = keyed_find(&callers->last, key);
    if (!last)
        *(last = keyed_add(&callers->last, key)) =
            (struct last_walks){.any = NO_LINK, .unclaimed = NO_LINK, .other = NO_LINK};
    if (differ(callers, last->any, link)) {
        last->other = last->any;
        last->other_number = number;
        callers->change_count++;
    }
    last->any = link;
    last->any_number = number;
    if (is_claimed)
        return;
    last->unclaimed = link;
    last->unclaimed_number = number;
}

static void weigh_doubt(struct callers *callers, const struct tops *tops, enum walk_timing timing)
{
    struct last_walks *last = keyed_find(&callers->last, sample_key(tops, ANY_LINE));
    if (last && timing == WALK_CONTRADICTED) {
        callers->change_count += !last->doubt;
        last->doubt = MIN(last->doubt + DOUBT_PER_CONTRADICTION, DOUBT_MAX);
    } else if (last && timing == WALK_REPEATED) {
        last->doubt -= last->doubt > 0;
    }
}

static bool is_doubted(const struct callers *callers, const struct tops *tops)
{
    const struct last_walks *last = keyed_find(&callers->last, sample_key(tops, ANY_LINE));
    return last && last->doubt;
}

enum rivalry callers_rivalry(const struct callers *callers, const struct tops *tops)
{
    return !is_ambiguous(callers, tops) ? RIVALS_NONE : is_doubted(callers, tops) ? RIVALS_TOO_FAST : RIVALS_TOLD_APART;
}

uint32_t callers_add_walk(struct callers *callers, const struct python_walk *walk, const struct tops *tops,
                          enum walk_timing timing, enum own_walk *own)
{
    uint32_t link = add_chain(callers, walk), line = line_of(walk->frames);
    *own = !tops->frames                   ? OWN_NONE
           : !fits(callers, link, tops)    ? OWN_MISSED
           : line == line_of(tops->frames) ? timing >= WALK_IN_SAME_CALL ? OWN_SAME_CALL : OWN_FITS
           : timing != WALK_LATE           ? OWN_FITS
                                           : OWN_OTHER_LINE;
    const struct code *outer = NULL;
    for (size_t i = 0; !outer && i + 1 < walk->depth; i++)
        outer = walk->frames[i].is_entry ? walk->frames[i + 1].code : NULL;
    remember(callers, position_key(walk->frames, line, outer, tops->tid), link, tops->number, *own >= OWN_FITS);
    remember(callers, position_key(walk->frames, ANY_LINE, outer, tops->tid), link, tops->number, *own >= OWN_FITS);
    if (tops->frames)
        weigh_doubt(callers, tops, timing);
    if (*own == OWN_SAME_CALL && callers_rivalry(callers, tops) == RIVALS_TOLD_APART) {
        remember(callers, native_key(tops, tops->native), link, tops->number, true);
        remember(callers, native_key(tops, tops->entry), link, tops->number, true);
    }
    return link;
}

static bool is_fresh(const struct tops *tops, uint32_t number)
{
    return tops->number - number + FRESH_SAMPLES < 2 * FRESH_SAMPLES;
}

static uint32_t borrow(const struct callers *callers, const struct tops *tops, uint64_t key, enum own_walk own)
{
    const struct last_walks *last = keyed_find(&callers->last, key);
    if (last && own != OWN_NONE && is_fresh(tops, last->unclaimed_number) && fits(callers, last->unclaimed, tops))
        return last->unclaimed;
    return last && is_fresh(tops, last->any_number) && fits(callers, last->any, tops) ? last->any : NO_LINK;
}

static struct python_frame caller_frame(const struct chain_link *caller, int32_t offset)
{
    return (struct python_frame){caller->code, caller->address, offset, caller->is_entry};
}

static void copy_chain(const struct callers *callers, const struct chain_link *link, struct python_walk *stack)
{
    stack->frames[0].is_entry = link->is_entry;
    for (const struct chain_link *caller; (caller = link_at(callers, link->caller)); link = caller)
        stack->frames[stack->depth++] = caller_frame(caller, link->call_offset);
    stack->is_cut = link->caller == CUT_LINK;
}

static void follow_only_callers(const struct callers *callers, const struct tops *tops, struct python_walk *stack)
{
    stack->is_cut = true;
    for (size_t loop = 0; stack->depth < WALK_DEPTH_MAX;) {
        struct python_frame *frame = &stack->frames[stack->depth - 1];
        uint32_t only = map_get(&callers->only_links, hash_of(frame->code, frame->address, 0, 0));
        frame->is_entry = false;
        if (only == MAP_ABSENT || only & CALLER_VARIES)
            return;
        const struct chain_link *link = link_at(callers, only & LINK_MASK);
        frame->is_entry = link->is_entry;
        if (!link->is_entry) {
            stack->frames[stack->depth++] =
                caller_frame(link_at(callers, link->caller), only & LINE_VARIES ? -1 : link->call_offset);
        } else if (++loop < tops->count && tops->frames[loop].code) {
            stack->frames[stack->depth++] = tops->frames[loop];
        } else {
            stack->is_cut = loop < tops->count || link->caller != ROOT_LINK;
            return;
        }
    }
}

static uint32_t choose_walk(const struct callers *callers, const struct tops *tops, enum own_walk own,
                            uint32_t own_link)
{
    uint32_t link = own >= OWN_FITS ? own_link : borrow(callers, tops, sample_key(tops, line_of(tops->frames)), own);
    return link != NO_LINK         ? link
           : own == OWN_OTHER_LINE ? own_link
                                   : borrow(callers, tops, sample_key(tops, ANY_LINE), own);
}

static uint32_t borrow_from_like_call(const struct callers *callers, const struct tops *tops, enum own_walk own)
{
    uint32_t link = tops->entry ? borrow(callers, tops, native_key(tops, tops->entry), own) : NO_LINK;
    return link != NO_LINK ? link : borrow(callers, tops, native_key(tops, tops->native), own);
}

bool callers_find(const struct callers *callers, const struct tops *tops, enum own_walk own, uint32_t own_link,
                  struct python_walk *stack)
{
    enum rivalry rivalry = callers_rivalry(callers, tops);
    bool has_rivals = rivalry != RIVALS_NONE, must_borrow = has_rivals && own != OWN_SAME_CALL;
    uint32_t link = rivalry == RIVALS_TOO_FAST ? NO_LINK
                    : must_borrow              ? borrow_from_like_call(callers, tops, own)
                                               : choose_walk(callers, tops, own, own_link);
    stack->frames[0] = tops->frames[0];
    stack->depth = 1;
    if (link == NO_LINK)
        follow_only_callers(callers, tops, stack);
    else
        copy_chain(callers, link_at(callers, link), stack);
    return link != NO_LINK || !has_rivals;
}
