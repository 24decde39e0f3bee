/* Finds the calls that do not return. */
#include <fnmatch.h>

#include "agent/loops/helper/binary.h"
#include "agent/symbols/symbols.h"
#include "base/map.h"

enum { CALLEE_SIZE_MAX = 2048 }; /* a function that only reports an error is short */
enum { RELOCATIONS_AT_ONCE = 1024 };

/* The runtimes' functions that never return. They are called through stubs. */
static const char *const final_functions[] = {
    "abort",
    "exit",
    "_[eE]xit",
    "quick_exit",
    "pthread_exit",
    "err",
    "errx",
    "*longjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__*chk_fail",
    "_Unwind_Resume",
    "__cxa_throw*",
    "__cxa_rethrow",
    "__cxa_bad_*",
    "_ZSt*__throw_*",
    "_ZSt9terminatev",
    "_ZSt*__glibcxx_assert_fail*",
    "_gfortran_runtime_error*",
    "_gfortran_os_error*",
    "_gfortran_stop_*",
    "_gfortran_error_stop_*",
    "_FortranAStopStatement*",
    "_FortranAReportFatalUserError",
};

static bool has_final_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(final_functions); i++)
        if (fnmatch(final_functions[i], name, 0) == 0)
            return true;
    return false;
}

static bool has_no_way_out(struct binary *binary, const struct symbol_query *callee)
{
    struct code code;
    if (callee->size > CALLEE_SIZE_MAX || !binary_decode(binary, callee->start, callee->size, &code))
        return false;
    bool has_way_out = false;
    array_each (each, &code.instructions)
        has_way_out |= each->flow == FLOW_RETURN || each->flow == FLOW_COMPUTED ||
                       (each->flow != FLOW_CALL && each->target && code_find(&code, each->target) == NOWHERE);
    /* Assembly may run on into the next function. */
    has_way_out |= code.instructions.items[code.instructions.count - 1].flow == FLOW_NEXT;
    array_free(NULL, &code.instructions);
    return !has_way_out;
}

/* Code that was built with -fno-plt calls through slots of the GOT. */
static void mark_final_slots(const struct elf_file *file, struct map *is_final)
{
    Elf64_Rela chunk[RELOCATIONS_AT_ONCE];
    struct buffer name = {0};
    size_t count;
    for (uint64_t at = 0; (count = elf_file_read(file, SECTION_RELA_DYN, at, chunk, sizeof chunk) / sizeof *chunk);
         at += count * sizeof *chunk)
        for (const Elf64_Rela *slot = chunk; slot < chunk + count; slot++) {
            Elf64_Sym symbol;
            uint64_t symbol_at = ELF64_R_SYM(slot->r_info) * sizeof symbol;
            if (map_get(is_final, slot->r_offset) != MAP_ABSENT &&
                elf_file_read(file, SECTION_DYNSYM, symbol_at, &symbol, sizeof symbol) == sizeof symbol &&
                elf_file_string(file, SECTION_DYNSTR, symbol.st_name, &name))
                map_put(is_final, slot->r_offset, has_final_name(buffer_string(&name)));
        }
    buffer_free(&name);
}

void dead_ends_mark(struct binary *binary, struct code *code)
{
    struct map is_final = {0}; /* by the callee's address */
    ARRAY(struct symbol_query) callees = {0};
    array_each (call, &code->instructions)
        if (call->flow == FLOW_CALL && call->target && map_get(&is_final, call->target) == MAP_ABSENT) {
            map_put(&is_final, call->target, false);
            *array_push(NULL, &callees) = (struct symbol_query){.address = call->target};
        }
    symbols_find(NULL, &binary->file, binary->has_debug ? &binary->debug : NULL, callees.items, callees.count);
    array_each (callee, &callees) {
        if (callee->name)
            callee->name[strcspn(callee->name, "@")] = '\0';
        map_put(&is_final, callee->address,
                (callee->name && has_final_name(callee->name)) || has_no_way_out(binary, callee));
        budget_free(NULL, callee->name);
    }
    mark_final_slots(&binary->file, &is_final);
    array_each (call, &code->instructions)
        if (call->flow == FLOW_CALL && map_get(&is_final, call->target) == true)
            call->flow = FLOW_STOP;
    array_free(NULL, &callees);
    map_free(&is_final);
}
