/* A sound heap of some version of CPython, damaged as the input says, and read as a process's memory.
 *
 * The first byte chooses the version. Each further four bytes are an edit: a kind, a word of the heap, and a value. */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/python/callers.h"
#include "agent/python/lines.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "tests/fuzz/target.h"

enum { WORD_SIZE = 8, OBJECT_SIZE = 256, HEAP_SIZE = 32 * OBJECT_SIZE, DEPTH = 3, EDITS_PER_HEAP = 4, EDIT_SIZE = 4 };
enum { RUNTIME, INTERPRETER, STATE, CFRAME, ENTRY, PATH, BYTES, NAMES, CODES = NAMES + DEPTH, FRAMES = CODES + DEPTH };
enum { CODE_TYPE = 0x1000, STRING_TYPE = 0x2000, BYTES_TYPE = 0x3000, ASCII_STATE = 0x64, BYTECODE_SIZE = 16 };
enum { STARTED_AT = 4 }; /* a frame at its first instruction has called nothing */

static const char *const names[DEPTH] = {"leaf", "middle", "root"};

static uint64_t address_of(const uint8_t *heap, size_t object)
{
    return (uintptr_t)heap + object * OBJECT_SIZE;
}

static void put(uint8_t *heap, size_t object, size_t offset, uint64_t word)
{
    memcpy(heap + object * OBJECT_SIZE + offset, &word, sizeof word);
}

static void put_head(uint8_t *heap, size_t object, uint64_t type, uint64_t size)
{
    put(heap, object, 0, 1);
    put(heap, object, OBJECT_TYPE_AT, type);
    put(heap, object, OBJECT_SIZE_AT, size);
}

static void put_string(uint8_t *heap, size_t object, const struct python_layout *layout, const char *string)
{
    put_head(heap, object, STRING_TYPE, strlen(string));
    put(heap, object, STRING_STATE_AT, ASCII_STATE);
    memcpy(heap + object * OBJECT_SIZE + layout->ascii_data, string, strlen(string) + 1);
}

static void put_function(uint8_t *heap, const struct python_layout *layout, size_t i)
{
    bool inlines = layout->minor >= PYTHON_INLINES_CALLS, has_entry = layout->minor >= PYTHON_HAS_ENTRY_FRAMES;
    put_string(heap, NAMES + i, layout, names[i]);
    put_head(heap, CODES + i, CODE_TYPE, BYTECODE_SIZE / CODE_UNIT_SIZE);
    put(heap, CODES + i, layout->code_name, address_of(heap, NAMES + i));
    put(heap, CODES + i, layout->code_file, address_of(heap, PATH));
    put(heap, CODES + i, layout->code_lines, address_of(heap, BYTES));
    put(heap, CODES + i, layout->code_bytecode, address_of(heap, BYTES));
    put(heap, FRAMES + i, layout->frame_code, address_of(heap, CODES + i));
    put(heap, FRAMES + i, layout->frame_instruction,
        inlines ? address_of(heap, CODES + i) + layout->code_bytecode + STARTED_AT : 0);
    if (i + 1 < DEPTH || has_entry)
        put(heap, FRAMES + i, layout->frame_previous, address_of(heap, i + 1 < DEPTH ? FRAMES + i + 1 : ENTRY));
    if (i + 1 == DEPTH && inlines)
        put(heap, has_entry ? ENTRY : FRAMES + i, layout->frame_entry, layout->entry_mark);
}

static void build_heap(uint8_t *heap, const struct python_layout *layout)
{
    bool has_cframe = layout->cframe_frame != NO_FIELD;
    put(heap, RUNTIME, layout->runtime_interpreters, address_of(heap, INTERPRETER));
    put(heap, INTERPRETER, layout->interpreter_threads, address_of(heap, STATE));
    put(heap, STATE, layout->thread_frame, address_of(heap, has_cframe ? CFRAME : FRAMES));
    put(heap, CFRAME, has_cframe ? layout->cframe_frame : 0, address_of(heap, FRAMES));
    put_string(heap, PATH, layout, "/a/__init__.py");
    put_head(heap, BYTES, BYTES_TYPE, BYTECODE_SIZE);
    for (size_t i = 0; i < DEPTH; i++)
        put_function(heap, layout, i);
}

/* Any value, a pointer into the heap, or one to the same object in the shared mapping. */
static void edit(uint8_t *heap, const uint8_t *shared, const uint8_t bytes[EDIT_SIZE])
{
    size_t at = (size_t)(bytes[1] | bytes[0] << 8) * WORD_SIZE % ((FRAMES + DEPTH) * (size_t)OBJECT_SIZE);
    if (bytes[2] % 4 == 0)
        heap[at + bytes[2] / 4 % WORD_SIZE] = bytes[3];
    else if (bytes[2] % 4 == 1)
        put(heap, 0, at, (uint64_t)bytes[3] << bytes[2] / 4);
    else
        put(heap, 0, at,
            address_of(bytes[2] % 4 == 2 ? heap : shared, bytes[3] % 32U) + bytes[3] / 32U / 4 * (uint64_t)WORD_SIZE);
}

/* The depth of the stack that a sample gets; 0 if there is no walk. */
static size_t read_as_agent(struct codes *codes, struct callers *callers, const uint8_t *heap,
                            struct python_walk *stack)
{
    struct frame_values loop = {{address_of(heap, STATE)}};
    struct python_walk walk;
    codes_around(codes, address_of(heap, CODES + 1) - CODE_UNIT_SIZE, true, clock_monotonic_ns());
    if (!walk_thread(codes, walk_find_state(codes, &loop), &walk))
        return 0;
    struct tops tops = {walk.frames, 1, walk.depth % 2};
    enum own_walk own;
    uint32_t link = callers_add_walk(callers, &walk, &tops, WALK_LATE, &own);
    callers_find(callers, &tops, own, link, stack);
    for (size_t i = 0; i < stack->depth; i++) {
        struct code *code = stack->frames[i].code;
        require(text_is_utf8(code->function->site.name) && code->function->site.name.length, "a name is not text");
        require(code->address - (uintptr_t)heap < HEAP_SIZE, "a shared mapping was read");
        codes_confirm(codes, code, clock_monotonic_ns());
    }
    return walk.depth == DEPTH && text_is(walk.frames[DEPTH - 1].code->function->site.name, "root") ? DEPTH : 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct python_layout *layout = size ? python_layout_of(9U + data[0] % 7) : NULL;
    if (!layout)
        return 0;
    for (uint32_t offset = 0; offset < 512; offset += 30)
        python_line_at(layout->minor, (struct text){(const char *)data, size}, offset ? UINT32_MAX / offset : 0,
                       offset);

    uint8_t *heap = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *shared = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    build_heap(heap, layout);
    memcpy(shared, heap, HEAP_SIZE);
    struct budget budget = {0};
    struct interpreter interpreter = {*layout, {address_of(heap, RUNTIME), CODE_TYPE, STRING_TYPE, BYTES_TYPE}};
    struct python_functions functions = {.all.indices.budget = &budget};
    uint32_t pid = (uint32_t)getpid();
    struct codes codes = {&budget, &interpreter, &functions, {&budget, pid, procfs_open_memory(pid)}};
    struct callers callers;
    callers_open(&callers, &budget);

    struct python_walk stack;
    require(read_as_agent(&codes, &callers, heap, &stack) == DEPTH, "the sound heap was not read");
    require(!codes_at(&codes, address_of(shared, CODES), 0), "a shared mapping was read");
    for (size_t at = 1, count = 1; at + EDIT_SIZE <= size; at += EDIT_SIZE, count++) {
        edit(heap, shared, data + at);
        read_as_agent(&codes, &callers, heap, &stack);
        if (count % EDITS_PER_HEAP == 0) {
            memset(heap, 0, HEAP_SIZE);
            build_heap(heap, layout);
        }
    }
    callers_clear(&callers);
    codes_clear(&codes);
    python_functions_clear(&functions);
    memory_close(&codes.memory);
    munmap(heap, HEAP_SIZE);
    munmap(shared, HEAP_SIZE);
    require(budget.used == 0, "%zu bytes were not given back", budget.used);
    return 0;
}
