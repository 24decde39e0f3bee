#include "agent/inspect/helper/calls.h"

#include "agent/classify/naming.h"
#include "proto/records.h"

enum { JUMPS_MAX = 32, JUMP_DEPTH_MAX = 3, STUB_SIZE = 8, WIDE_STUB_SIZE = 16 };
enum { CALL_SIZE_MIN = 4, CALL_SIZE_MAX = 6 };

struct search {
    struct packer *packer;
    struct binary *binary;
    Dwarf *dwarf;
    size_t count; /* of the calls packed */
};

/* A function, as a symbol's query describes it, and its code. */
struct body {
    const char *symbol; /* NULL for the function that was asked about, and for a nameless one */
    struct code code;
    struct origins origins;
    bool has_origins;
};

/* The address of the function or of the GOT's slot that the instruction passes control to; 0 if it is computed. */
static uint64_t target_of(const struct instruction *instruction)
{
    const struct effect *effect = &instruction->effect;
    bool is_through_slot =
        instruction->flow == FLOW_COMPUTED && effect->kind == EFFECT_LOAD && !effect->base && !effect->index;
    return is_through_slot ? effect->constant : instruction->target;
}

/* A function whose address is also taken has a stub that is no part of the PLT, and jumps through its slot. */
static uint64_t slot_behind(struct binary *binary, uint64_t stub)
{
    struct code code;
    if (!binary_decode(binary, stub, STUB_SIZE, &code) && !binary_decode(binary, stub, WIDE_STUB_SIZE, &code))
        return 0;
    uint64_t slot = 0;
    for (size_t i = 0; i < MIN(code.instructions.count, 2) && !slot; i++)
        slot = code.instructions.items[i].flow == FLOW_COMPUTED ? target_of(&code.instructions.items[i]) : 0;
    array_free(NULL, &code.instructions);
    return slot;
}

static struct symbol_query find_callee(struct binary *binary, uint64_t target)
{
    struct symbol_query callee = {.address = target};
    if (target)
        binary_find_callees(binary, &callee, 1);
    uint64_t slot = target && !callee.name ? slot_behind(binary, target) : 0;
    if (slot) {
        callee = (struct symbol_query){.address = slot};
        binary_find_callees(binary, &callee, 1);
    }
    return callee;
}

static void pack_name(struct packer *packer, const char *key, const char *symbol)
{
    struct buffer name = {0};
    demangle(text_of(symbol), &name);
    pack_if_given(packer, key, text_head(buffer_text(&name), LABEL_LENGTH_MAX));
    buffer_free(&name);
}

/* Where a header's code was inlined, as that of std::mutex is, the line is the one that called it. */
static void pack_origin(struct packer *packer, const struct body *body, uint32_t instruction)
{
    struct origin origin = body->has_origins ? body->origins.of[instruction] : (struct origin){0};
    const struct scope *scopes = body->origins.scopes.items;
    while (origin.scope && (origin.position.is_system || !origin.position.file))
        origin = (struct origin){scopes[origin.scope].parent, scopes[origin.scope].call};
    pack_name(packer, "caller", origin.scope ? scopes[origin.scope].symbol : body->symbol);
    if (!origin.position.file)
        return;
    struct buffer source = {0};
    buffer_printf(&source, "%s:%u", origin.position.file, origin.position.line);
    pack_text(packer, "source", text_head(buffer_text(&source), LABEL_LENGTH_MAX));
    buffer_free(&source);
}

static void pack_jumps(struct search *search, const struct symbol_query *function, unsigned depth);

static void pack_call(struct search *search, const struct body *body, uint32_t instruction, unsigned depth)
{
    struct symbol_query callee = find_callee(search->binary, target_of(&body->code.instructions.items[instruction]));
    search->count++;
    pack_map(search->packer, NULL);
    pack_name(search->packer, "callee", callee.name);
    pack_origin(search->packer, body, instruction);
    pack_end(search->packer);
    if (depth < JUMP_DEPTH_MAX)
        pack_jumps(search, &callee, depth + 1);
    budget_free(NULL, callee.name);
}

static void read_origins(const struct search *search, struct body *body)
{
    if (search->dwarf && !body->has_origins)
        body->has_origins = origins_read(search->dwarf, &body->code, &body->origins);
}

static void free_body(struct body *body)
{
    if (body->has_origins)
        origins_free(&body->origins);
    array_free(NULL, &body->code.instructions);
}

/* A function whose last act is a call jumps instead, so that the stack does not show it. */
static void pack_jumps(struct search *search, const struct symbol_query *function, unsigned depth)
{
    struct body body = {.symbol = function->name};
    if (!function->name || !binary_decode(search->binary, function->start, function->size, &body.code))
        return;
    for (uint32_t at = 0; at < body.code.instructions.count && search->count <= JUMPS_MAX; at++) {
        const struct instruction *jump = &body.code.instructions.items[at];
        uint64_t target = jump->flow == FLOW_CALL ? 0 : target_of(jump);
        if (target && code_find(&body.code, target) == NOWHERE) {
            read_origins(search, &body);
            pack_call(search, &body, at, depth);
        }
    }
    free_body(&body);
}

/* Decoding its whole function would take milliseconds. A call that shows its callee has one of few sizes, and of any
 * other only the address matters. */
static struct code decode_call(struct binary *binary, uint64_t last_byte)
{
    struct code code;
    for (uint64_t size = CALL_SIZE_MIN; size <= CALL_SIZE_MAX; size++) {
        if (!binary_decode(binary, last_byte + 1 - size, size, &code))
            continue;
        const struct instruction *call = code.instructions.items;
        if (call->size == size && call->flow == FLOW_CALL && target_of(call))
            return code;
        array_free(NULL, &code.instructions);
    }
    code = (struct code){0};
    *array_push(NULL, &code.instructions) = (struct instruction){.address = last_byte, .size = 1};
    return code;
}

void calls_pack(struct packer *packer, struct binary *binary, Dwarf *dwarf, uint64_t call)
{
    struct search search = {packer, binary, dwarf};
    struct body body = {.code = decode_call(binary, call)};
    read_origins(&search, &body);
    pack_array(packer, "calls");
    pack_call(&search, &body, 0, 0);
    pack_end(packer);
    free_body(&body);
}
