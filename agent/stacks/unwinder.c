#include "agent/stacks/unwinder.h"

#include "agent/stacks/rule_cache.h"

enum {
    WORD_SIZE = 8,
    SCANNED_SIZE = 512,
    GUESSES_MAX = 4, /* frames without rules in one stack */
    EXPECTED_STACK_COUNT = 256,
    EXPECTED_DEPTH = 32,

    /* Looking up one function takes a pass over a module's symbols, so fruitless lookups are rationed. */
    LOOKUP_PRICE = 64,
    LOOKUP_CREDIT_MAX = 16 * LOOKUP_PRICE,
};

struct frame {
    uint64_t registers[REGISTER_COUNT_MAX];
    uint64_t known;      /* a bit for each register */
    bool is_interrupted; /* by the sample or by a signal; otherwise it has made a call */
};

struct unwinder {
    struct budget *budget;
    struct modules *modules;
    const struct machine *machine;
    struct rule_cache *rules;
    unsigned lookup_credit;               /* each sample earns 1 */
    struct frame frames[STACK_DEPTH_MAX]; /* of the last stack */

    /* Where the frames of recent stacks ended, from the stack pointer on and by its hash. */
    uint16_t expected[EXPECTED_STACK_COUNT][EXPECTED_DEPTH];
};

/* The unwinding of one sample. */
struct walk {
    struct unwinder *unwinder;
    const struct machine *machine;
    uint32_t pid;
    const struct address_space *space;
    const struct stack_copy *copy;
    uint64_t copied_from;
    struct unwound_stack *stack;
    unsigned guess_count, signal_count;
    bool lacks_registers;

    /* Those of the last address, since a caller is mostly in its callee's module. */
    const struct mapping *mapping;
    struct module_file file;
};

struct unwinder *unwinder_create(struct budget *budget, struct modules *modules, const struct machine *machine)
{
    struct unwinder *unwinder = budget_alloc(budget, sizeof *unwinder);
    *unwinder = (struct unwinder){budget, modules, machine, rule_cache_create(budget, machine), LOOKUP_CREDIT_MAX};
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    rule_cache_destroy(unwinder->rules);
    budget_free(unwinder->budget, unwinder);
}

static bool read_stack(const struct walk *walk, uint64_t address, uint64_t *word)
{
    uint64_t at = address - walk->copied_from;
    if (at % WORD_SIZE)
        return false;
    if (at / WORD_SIZE >= walk->copy->stack_size / WORD_SIZE) {
        struct address_range *missed = &walk->stack->missed;
        if (at < walk->copy->room && (!missed->to || address < missed->to))
            *missed = (struct address_range){walk->copied_from + walk->copy->stack_size, address + WORD_SIZE};
        return false;
    }
    *word = stack_copy_word(walk->copy, walk->copy->stack_at + (size_t)at);
    return true;
}

/* Also sets walk->file, if the address is in a module. */
static struct code_location locate(struct walk *walk, uint64_t address)
{
    const struct mapping *mapping = walk->mapping;
    if (!mapping || address < mapping->start || address >= mapping->end) {
        walk->mapping = mapping = address_space_find(walk->space, address);
        if (!mapping)
            return (struct code_location){0};
        walk->file = module_open(walk->unwinder->modules, mapping->module, walk->pid);
    }
    return (struct code_location){mapping->module, address - mapping->start + mapping->offset};
}

/* `cfa` is NULL while that is being found. */
static bool follow(const struct walk *walk, const struct frame *frame, const uint64_t *cfa, struct recipe recipe,
                   uint64_t *value)
{
    if (recipe.base == BASE_CFA ? !cfa : recipe.base == BASE_UNKNOWN || !(frame->known >> recipe.base & 1))
        return false;
    *value = (recipe.base == BASE_CFA ? *cfa : frame->registers[recipe.base]) + (uint64_t)recipe.offset;
    if (!recipe.is_loaded)
        return true;
    /* A rule goes on naming a register's slot after the epilogue has popped it. */
    if (*value < frame->registers[walk->machine->sp] && walk->machine->preserved >> recipe.target & 1 &&
        frame->is_interrupted) {
        *value = frame->registers[recipe.target];
        return frame->known >> recipe.target & 1;
    }
    if (!read_stack(walk, *value, value))
        return false;
    *value += recipe.addend;
    return true;
}

/* Replaces the frame with its caller's. On failure it is unchanged. */
static bool step(const struct walk *walk, const struct rule *rule, struct frame *frame)
{
    const struct machine *machine = walk->machine;
    uint64_t cfa, return_address, sp = frame->registers[machine->sp], values[SAVED_COUNT_MAX];
    if (!follow(walk, frame, NULL, rule->cfa, &cfa) ||
        !follow(walk, frame, &cfa, rule->return_address, &return_address))
        return false;
    /* Only an innermost function can do without a frame. */
    if (rule->kind == RULE_CALL && (cfa < sp || (cfa == sp && !frame->is_interrupted)))
        return false;
    uint64_t known = (frame->known & machine->preserved) | UINT64_C(1) << machine->sp | UINT64_C(1) << machine->pc;
    size_t saved_count = rule->saved_count;
    for (size_t i = 0; i < saved_count; i++) {
        uint64_t bit = UINT64_C(1) << rule->saved[i].target;
        values[i] = 0;
        known = follow(walk, frame, &cfa, rule->saved[i], &values[i]) ? known | bit : known & ~bit;
    }
    for (size_t i = 0; i < saved_count; i++)
        frame->registers[rule->saved[i].target] = values[i];
    frame->registers[machine->sp] = cfa;
    frame->registers[machine->pc] = machine_strip_address(return_address);
    frame->known = known;
    frame->is_interrupted = rule->kind == RULE_SIGNAL;
    return true;
}

static bool climb(struct walk *walk, struct frame *frame);

/* What is supposed of a function that has no rules. */
struct guess {
    struct module_file file;
    uint64_t start, offset;  /* of the function, and of the instruction at which the frame is to resume */
    uint64_t return_address; /* 0 if any will do */
};

/* False if the call before `return_address` goes straight to another function. It may have ended in a jump to this one,
 * but may as well have returned long ago. */
static bool may_have_called(struct walk *walk, uint64_t return_address, const struct guess *guess)
{
    struct code_location caller = locate(walk, return_address);
    if (!caller.module)
        return false;
    uint8_t code[CALL_SIZE_MAX + INSTRUCTIONS_AHEAD_SIZE];
    int64_t distance;
    read_code(walk->file, caller.offset - CALL_SIZE_MAX, code, CALL_SIZE_MAX);
    if (walk->machine->call_before(code, &distance) != CALL_DIRECT)
        return true;
    uint64_t target = caller.offset + (uint64_t)distance;
    if (walk->file.version == guess->file.version && target == guess->start)
        return true;
    read_code(walk->file, target, code, INSTRUCTIONS_AHEAD_SIZE);
    return walk->machine->is_stub(code);
}

/* Tries the rule of the function's prologue, which stands only if the stack then unwinds to its root. */
static bool try_prologue(struct walk *walk, const struct frame *frame, const struct guess *guess)
{
    const struct machine *machine = walk->machine;
    uint8_t code[CHECKED_SIZE_MAX + INSTRUCTIONS_AHEAD_SIZE];
    size_t size = (size_t)MIN(guess->offset - guess->start, CHECKED_SIZE_MAX);
    read_code(guess->file, guess->start, code, size);
    memset(code + size, 0, INSTRUCTIONS_AHEAD_SIZE);
    struct rule rule = machine->read_prologue(code, size);
    if (rule.kind == RULE_DAMAGED)
        return false;
    if (frame->is_interrupted && (rule.saved_count || rule.cfa.offset > WORD_SIZE)) {
        read_code(guess->file, guess->offset, code, INSTRUCTIONS_AHEAD_SIZE);
        if (machine->is_in_epilogue(code))
            return false;
    }
    struct frame caller = *frame;
    size_t depth = walk->stack->depth;
    if (step(walk, &rule, &caller) &&
        (!guess->return_address || caller.registers[machine->pc] == guess->return_address) &&
        may_have_called(walk, caller.registers[machine->pc], guess) && climb(walk, &caller))
        return true;
    walk->stack->depth = depth;
    return false;
}

static bool find_function_start(struct walk *walk, struct code_location location, uint64_t *start)
{
    struct unwinder *unwinder = walk->unwinder;
    struct code_range range;
    bool is_known = module_function(location.module, location.offset, &range);
    if (!is_known && unwinder->lookup_credit >= LOOKUP_PRICE) {
        module_want(unwinder->modules, location.module, walk->pid, location.offset);
        modules_resolve(unwinder->modules);
        is_known = module_function(location.module, location.offset, &range);
        unwinder->lookup_credit -= is_known ? 0 : LOOKUP_PRICE;
    }
    *start = is_known ? range.from : 0;
    return is_known;
}

/* Tries `word` as the return address of a nameless function. A direct call tells where the function starts. After an
 * indirect one it can be left only if it has no frame, so that the word must be `is_on_top`. */
static bool try_word(struct walk *walk, const struct frame *frame, struct guess guess, uint64_t word, bool is_on_top)
{
    guess.return_address = machine_strip_address(word);
    struct code_location caller = locate(walk, guess.return_address);
    if (!caller.module || (!is_on_top && walk->file.version != guess.file.version) ||
        !rule_cache_after_call(walk->unwinder->rules, walk->file, caller.offset))
        return false;
    uint8_t code[CALL_SIZE_MAX];
    int64_t distance;
    read_code(walk->file, caller.offset - sizeof code, code, sizeof code);
    enum call_kind kind = walk->machine->call_before(code, &distance);
    guess.start = kind == CALL_DIRECT ? caller.offset + (uint64_t)distance : guess.offset;
    bool may_be_ours = kind == CALL_DIRECT
                           ? walk->file.version == guess.file.version && guess.start <= guess.offset &&
                                 rule_cache_at(walk->unwinder->rules, guess.file, guess.start)->kind == RULE_MISSING
                           : kind == CALL_INDIRECT && is_on_top;
    return may_be_ours && try_prologue(walk, frame, &guess);
}

/* Scans the words above each register that points into the stack. */
static bool scan(struct walk *walk, const struct frame *frame, const struct guess *guess)
{
    const struct machine *machine = walk->machine;
    bool pushes = machine->link_register == BASE_UNKNOWN;
    if (!pushes && frame->known >> machine->link_register & 1 &&
        try_word(walk, frame, *guess, frame->registers[machine->link_register], true))
        return true;
    uint64_t sp = frame->registers[machine->sp], copied_to = walk->copied_from + walk->copy->stack_size, word;
    for (size_t base = 0; base < machine->register_count; base++) {
        uint64_t from = frame->registers[base], to = MIN(from + SCANNED_SIZE, copied_to);
        if (!(frame->known >> base & 1) || from < sp)
            continue;
        for (uint64_t at = from; at < to && read_stack(walk, at, &word); at += WORD_SIZE)
            if (try_word(walk, frame, *guess, word, pushes && at == sp && frame->is_interrupted))
                return true;
    }
    return false;
}

/* Leaves a function that has no rules. The stack is full of stale return addresses, so the place of the true one must
 * follow from the function's prologue. Its start comes from its symbol, or else from a scan for the call to it. */
static bool leave_without_rule(struct walk *walk, const struct frame *frame, struct code_location location)
{
    struct guess guess = {walk->file, .offset = location.offset + !frame->is_interrupted};
    if (++walk->guess_count > GUESSES_MAX)
        return false;
    bool is_named = guess.file.descriptor >= 0 && find_function_start(walk, location, &guess.start);
    return is_named ? try_prologue(walk, frame, &guess) : scan(walk, frame, &guess);
}

/* Leaves a function whose rule rests on a frame pointer that no callee has saved. The prologue gives the least that the
 * pointer can be, which is its value unless the frame has grown since. Past that, the call must be one to this
 * function. */
static bool leave_without_base(struct walk *walk, const struct frame *frame, struct rule rule,
                               struct code_location location)
{
    const struct machine *machine = walk->machine;
    struct guess guess = {walk->file};
    if (!machine->locals_size || ++walk->guess_count > GUESSES_MAX ||
        !find_function_start(walk, location, &guess.start))
        return false;
    uint8_t code[PROLOGUE_SIZE_MAX];
    read_code(guess.file, guess.start, code, sizeof code);
    uint64_t least = frame->registers[machine->sp] + machine->locals_size(code) +
                     (uint64_t)WORD_SIZE * (MAX(rule.saved_count, 1) - 1U);
    size_t depth = walk->stack->depth;
    for (uint64_t base = least; base < walk->copied_from + walk->copy->stack_size; base += WORD_SIZE) {
        struct frame caller = *frame;
        caller.registers[rule.cfa.base] = base;
        caller.known |= UINT64_C(1) << rule.cfa.base;
        if (step(walk, &rule, &caller) &&
            (base == least || may_have_called(walk, caller.registers[machine->pc], &guess)) && climb(walk, &caller))
            return true;
        walk->stack->depth = depth;
    }
    return false;
}

/* Lists the frame and its callers. True if they reach the root. */
static bool climb(struct walk *walk, struct frame *frame)
{
    struct unwound_stack *stack = walk->stack;
    struct rule_cache *rules = walk->unwinder->rules;
    while (stack->depth < STACK_DEPTH_MAX) {
        struct code_location location = locate(walk, frame->registers[walk->machine->pc] - !frame->is_interrupted);
        if (!location.module)
            return false;
        const struct rule *rule = frame->is_interrupted ? rule_cache_at(rules, walk->file, location.offset)
                                                        : rule_cache_after_call(rules, walk->file, location.offset + 1);
        if (!rule)
            return false;
        /* The code that a signal handler returns to has called nothing, and is no frame of the program. */
        walk->unwinder->frames[stack->depth] = *frame;
        if (rule->kind != RULE_SIGNAL || stack->depth == 0)
            stack->frames[stack->depth++] = location;
        else if (++walk->signal_count > STACK_DEPTH_MAX)
            return false;
        if (rule->kind == RULE_MISSING)
            return leave_without_rule(walk, frame, location);
        if (walk->lacks_registers && rule->kind == RULE_CALL && rule->cfa.base < walk->machine->register_count &&
            !(frame->known >> rule->cfa.base & 1))
            return leave_without_base(walk, frame, *rule, location);
        if (rule->kind == RULE_ROOT || rule->kind == RULE_DAMAGED || !step(walk, rule, frame))
            return rule->kind == RULE_ROOT;
    }
    return false;
}

/* The copy is in no cache, and each step depends on the last. But stacks that end at one address are mostly the same.
 */
static uint16_t *slots_expected(const struct walk *walk)
{
    return walk->unwinder->expected[(walk->copied_from * 0x9e3779b97f4a7c15U >> 32) % EXPECTED_STACK_COUNT];
}

static void prefetch_slots(const struct walk *walk)
{
    const struct stack_copy *copy = walk->copy;
    const uint16_t *slots = slots_expected(walk);
    for (size_t i = 0; i < EXPECTED_DEPTH && slots[i]; i++)
        __builtin_prefetch(copy->ring + ((copy->stack_at + slots[i] - 1) & (copy->ring_size - 1)));
}

static void note_slots(const struct walk *walk)
{
    uint16_t *slots = slots_expected(walk);
    for (size_t i = 1; i <= EXPECTED_DEPTH; i++)
        slots[i - 1] =
            i < walk->stack->depth ? (uint16_t)(unwinder_frame_bottom(walk->unwinder, i) - walk->copied_from) : 0;
}

static void run(struct walk *walk, struct frame *frame)
{
    struct unwinder *unwinder = walk->unwinder;
    struct unwound_stack *stack = walk->stack;
    unwinder->lookup_credit += unwinder->lookup_credit < LOOKUP_CREDIT_MAX;
    stack->depth = 0;
    stack->missed = (struct address_range){0};
    stack->frames[0] = (struct code_location){0};
    prefetch_slots(walk);
    stack->is_complete = climb(walk, frame);
    note_slots(walk);
    stack->depth = MAX(stack->depth, 1);
}

void unwinder_run(struct unwinder *unwinder, uint32_t pid, const struct address_space *space,
                  const struct stack_copy *copy, struct unwound_stack *stack)
{
    const struct machine *machine = unwinder->machine;
    struct frame frame = {.known = (UINT64_C(1) << machine->register_count) - 1, .is_interrupted = true};
    for (size_t i = 0; i < machine->register_count; i++)
        frame.registers[machine->perf_numbers ? machine->perf_numbers[i] : i] =
            stack_copy_word(copy, copy->registers_at + i * WORD_SIZE);
    run(&(struct walk){unwinder, machine, pid, space, copy, frame.registers[machine->sp], stack}, &frame);
}

void unwinder_run_asleep(struct unwinder *unwinder, uint32_t pid, const struct address_space *space,
                         const struct sleeping_stack *sleeping, struct unwound_stack *stack)
{
    const struct machine *machine = unwinder->machine;
    struct frame frame = {.known = UINT64_C(1) << machine->sp | UINT64_C(1) << machine->pc, .is_interrupted = true};
    frame.registers[machine->sp] = sleeping->sp;
    frame.registers[machine->pc] = sleeping->pc;
    run(&(struct walk){unwinder, machine, pid, space, &sleeping->copy, sleeping->sp, stack, .lacks_registers = true},
        &frame);
}

uint64_t unwinder_frame_address(const struct unwinder *unwinder, size_t index)
{
    const struct frame *frame = &unwinder->frames[index];
    return frame->registers[unwinder->machine->pc] - !frame->is_interrupted;
}

void unwinder_frame_values(const struct unwinder *unwinder, const struct stack_copy *copy,
                           const struct unwound_stack *stack, size_t index, struct frame_values *values)
{
    const struct machine *machine = unwinder->machine;
    const struct frame *frame = &unwinder->frames[index];
    *values = (struct frame_values){.is_interrupted = frame->is_interrupted};
    for (size_t number = 0, count = 0; number < machine->register_count && count < FRAME_REGISTER_COUNT; number++)
        if (machine->preserved >> number & 1)
            values->words[count++] = frame->known >> number & 1 ? frame->registers[number] : 0;
    uint64_t sp = frame->registers[machine->sp], at = sp - unwinder->frames[0].registers[machine->sp];
    uint64_t size = at < copy->stack_size && at % WORD_SIZE == 0 ? copy->stack_size - at : 0;
    if (index + 1 < stack->depth)
        size = MIN(size, frame[1].registers[machine->sp] - sp);
    for (size_t slot = 0; slot < MIN(size / WORD_SIZE, FRAME_VALUE_COUNT - FRAME_REGISTER_COUNT); slot++)
        values->words[FRAME_REGISTER_COUNT + slot] =
            stack_copy_word(copy, copy->stack_at + (size_t)at + slot * WORD_SIZE);
}

uint64_t unwinder_frame_bottom(const struct unwinder *unwinder, size_t index)
{
    return unwinder->frames[index].registers[unwinder->machine->sp];
}

struct hashed_slots unwinder_hash_slots(const struct unwinder *unwinder, const struct stack_copy *copy,
                                        struct address_range range)
{
    uint64_t slots[HASHED_SIZE_MAX / WORD_SIZE], at = range.from - unwinder_frame_bottom(unwinder, 0);
    if (at % WORD_SIZE || at >= copy->stack_size || range.to <= range.from)
        return (struct hashed_slots){0};
    size_t count = (size_t)MIN(MIN(range.to - range.from, copy->stack_size - at), sizeof slots) / WORD_SIZE;
    for (size_t i = 0; i < count; i++)
        slots[i] = stack_copy_word(copy, copy->stack_at + (size_t)at + i * WORD_SIZE);
    size_t size = count * WORD_SIZE;
    return (struct hashed_slots){range.from, size, text_hash((struct text){(const char *)slots, size}, 0)};
}
