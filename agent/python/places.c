#include "agent/python/places.h"

enum {
    AGREEMENT = 64, /* between equal values; between instructions it falls by 1 with each code unit */
    PROMPT_WEIGHT = 4,
    KNOWN_SCORE = 2 * AGREEMENT,
    SETTLED_SCORE = 128 * AGREEMENT,

    /* After so many walks only some of them vote, and at last none. */
    EAGER_WALKS = 512,
    WALKS_PER_LATE_VOTE = 16,
    WALKS_MAX = 1 << 20,
};

static bool inlines_calls(const struct codes *codes)
{
    return codes->interpreter->layout.minor >= PYTHON_INLINES_CALLS;
}

/* A pointer to the next instruction may lie just past the object. */
static uint64_t within_code(const struct codes *codes, uint64_t value)
{
    return inlines_calls(codes) ? value - CODE_UNIT_SIZE : value;
}

static int32_t agreement(const struct codes *codes, enum variable variable, uint64_t one, uint64_t other)
{
    uint64_t distance = MAX(one, other) - MIN(one, other);
    if (variable == VARIABLE_INSTRUCTION)
        return AGREEMENT - (int32_t)MIN(distance / CODE_UNIT_SIZE, AGREEMENT);
    if (distance && variable == VARIABLE_CODE && inlines_calls(codes)) {
        const struct code *code = codes_known_around(codes, within_code(codes, one));
        return code_holds(code, within_code(codes, one)) && code_holds(code, within_code(codes, other)) ? AGREEMENT : 0;
    }
    return distance ? 0 : AGREEMENT;
}

static bool is_in_bytecode(const struct code *code, uint64_t next_instruction)
{
    return next_instruction - CODE_UNIT_SIZE - code->bytecode < code->bytecode_size;
}

/* Outer loops count only in proportion to what a place has scored in the innermost one. */
static int32_t score_of(const struct places *places, enum variable variable, size_t place)
{
    int32_t score = places->scores[variable][place];
    return score + MIN(places->outer_scores[variable][place], PROMPT_WEIGHT * MAX(score, 0));
}

static void choose_best(struct places *places, enum variable variable)
{
    size_t best = 0;
    for (size_t i = 1; i < FRAME_VALUE_COUNT; i++)
        best = score_of(places, variable, i) > score_of(places, variable, best) ? i : best;
    places->best[variable] = best;
}

void places_vote(struct places *places, const struct codes *codes, const struct frame_values *sample,
                 struct frame_values *previous, const struct python_walk *walk, bool is_prompt)
{
    if (places->walk_count == WALKS_MAX ||
        (++places->walk_count > EAGER_WALKS && places->walk_count % WALKS_PER_LATE_VOTE))
        return;
    const struct code *code = walk->frames->code;
    const uint64_t truths[VARIABLE_COUNT] = {
        [VARIABLE_CODE] = inlines_calls(codes) ? code->bytecode : code->address,
        [VARIABLE_INSTRUCTION] = code->bytecode + (uint64_t)walk->frames->offset + CODE_UNIT_SIZE,
        [VARIABLE_FRAME] = walk->top_address,
    };
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++) {
        int32_t *scores = places->scores[variable];
        for (size_t i = 0; i < FRAME_VALUE_COUNT; i++) {
            uint64_t value = sample->words[i];
            if (variable != VARIABLE_INSTRUCTION || is_in_bytecode(code, value))
                scores[i] +=
                    (is_prompt ? PROMPT_WEIGHT : 1) * (2 * agreement(codes, variable, value, truths[variable]) -
                                                       agreement(codes, variable, value, previous->words[i]));
        }
        choose_best(places, variable);
    }
    *previous = *sample;
}

void places_vote_outer(struct places *places, const struct codes *codes, const struct frame_values *outer,
                       const struct python_walk *walk)
{
    size_t entry = 0;
    while (entry < walk->depth && !walk->frames[entry].is_entry)
        entry++;
    if (!inlines_calls(codes) || entry + 1 >= walk->depth || places->walk_count > EAGER_WALKS)
        return;
    const struct python_frame *top = &walk->frames[entry + 1];
    for (size_t i = 0; i < FRAME_VALUE_COUNT; i++) {
        if (code_holds(top->code, within_code(codes, outer->words[i])))
            places->outer_scores[VARIABLE_CODE][i] += PROMPT_WEIGHT * AGREEMENT;
        if (top->address && top->address == outer->words[i])
            places->outer_scores[VARIABLE_FRAME][i] += PROMPT_WEIGHT * AGREEMENT;
    }
    choose_best(places, VARIABLE_CODE);
    choose_best(places, VARIABLE_FRAME);
}

static int32_t best_code_score(const struct places *places)
{
    return score_of(places, VARIABLE_CODE, places->best[VARIABLE_CODE]);
}

/* On a rare path the best place may hold something else. One that has been nearly as good then stands in. */
static bool may_stand_in(const struct places *places, enum variable variable, size_t place)
{
    size_t best = places->best[variable];
    return place != best && score_of(places, variable, place) > score_of(places, variable, best) / 8 * 7;
}

bool places_are_known(const struct places *places)
{
    return best_code_score(places) >= KNOWN_SCORE;
}

bool places_are_settled(const struct places *places)
{
    return best_code_score(places) >= SETTLED_SCORE;
}

/* Of the places that point into the code, a register wins, since a slot keeps its value when the variable has moved on.
 */
static int32_t find_offset(const struct places *places, const struct code *code, const struct frame_values *loop)
{
    const int32_t *scores = places->scores[VARIABLE_INSTRUCTION];
    int32_t offset = -1, score = 0;
    for (size_t i = 0; i < FRAME_VALUE_COUNT && !(i == FRAME_REGISTER_COUNT && offset >= 0); i++)
        if (scores[i] > score && is_in_bytecode(code, loop->words[i])) {
            score = scores[i];
            offset = (int32_t)(loop->words[i] - CODE_UNIT_SIZE - code->bytecode);
        }
    return offset;
}

static struct code *code_in(struct codes *codes, uint64_t value, bool may_search, int64_t now_ns)
{
    return inlines_calls(codes) ? codes_around(codes, within_code(codes, value), may_search, now_ns)
                                : codes_at(codes, value, now_ns);
}

static struct code *find_code(const struct places *places, struct codes *codes, const struct frame_values *loop,
                              bool may_search, int64_t now_ns)
{
    struct code *code = code_in(codes, loop->words[places->best[VARIABLE_CODE]], may_search, now_ns);
    for (size_t i = 0; !code && i < FRAME_VALUE_COUNT; i++)
        if (may_stand_in(places, VARIABLE_CODE, i))
            code = code_in(codes, loop->words[i], false, now_ns);
    return code;
}

static uint64_t find_frame(const struct places *places, const struct frame_values *loop)
{
    uint64_t address = loop->words[places->best[VARIABLE_FRAME]];
    for (size_t i = 0; !address && i < FRAME_VALUE_COUNT; i++)
        if (may_stand_in(places, VARIABLE_FRAME, i))
            address = loop->words[i];
    return address;
}

struct python_frame places_read(const struct places *places, struct codes *codes, const struct frame_values *loop,
                                bool may_search, int64_t now_ns)
{
    struct code *code = find_code(places, codes, loop, may_search, now_ns);
    struct python_frame frame = {code, .offset = code ? find_offset(places, code, loop) : -1, .is_entry = true};
    if (code && !code->function->facts.is_resumable)
        frame.address = find_frame(places, loop);
    /* A loop that has only just begun still has the code object of an earlier one in its slot. */
    if (!inlines_calls(codes) && loop->is_interrupted && frame.offset < 0)
        frame.code = NULL;
    return frame;
}
