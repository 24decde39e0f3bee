#include "agent/inspect/helper/binary.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "agent/symbols/module_file.h"
#include "base/map.h"

#define FUNCTION_SIZE_MAX (2 * MIB)

static const struct processor {
    uint16_t machine;
    cs_arch architecture;
    cs_mode mode;
    bool (*decode)(struct decoder *decoder, struct text bytes, struct instruction *instruction);
} processors[] = {
    {EM_X86_64, CS_ARCH_X86, CS_MODE_64, x86_decode},
    {EM_AARCH64, CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, aarch64_decode},
};

static void list_segments(struct binary *binary)
{
    Elf *elf = elf_begin(binary->file.descriptor, ELF_C_READ, NULL);
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_LOAD)
            *array_push(NULL, &binary->segments) = (struct extent){header.p_offset, header.p_filesz, header.p_vaddr};
    elf_end(elf);
}

int binary_open(struct binary *binary, int descriptor, uint32_t pid, const char *path, struct error *error)
{
    *binary = (struct binary){0};
    if (!elf_file_open(&binary->file, descriptor))
        return error_set(error, ENOEXEC, "%s is not an ELF file", path);
    for (size_t i = 0; i < COUNT_OF(processors); i++)
        if (processors[i].machine == binary->file.machine)
            binary->processor = &processors[i];
    struct decoder *decoder = &binary->decoder;
    if (!binary->processor || cs_open(binary->processor->architecture, binary->processor->mode, &decoder->capstone))
        return error_set(error, ENOTSUP, "%s is neither for x86-64 nor for AArch64", path);
    cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->decoded = cs_malloc(decoder->capstone);
    list_segments(binary);
    binary->has_debug = module_file_open_debug(pid, path, &binary->file, &binary->debug) >= 0;
    return 0;
}

void binary_close(struct binary *binary)
{
    if (binary->has_debug)
        close(binary->debug.descriptor);
    array_free(NULL, &binary->segments);
    cs_free(binary->decoder.decoded, 1);
    cs_close(&binary->decoder.capstone);
}

bool binary_read(const struct binary *binary, uint64_t address, void *bytes, size_t size)
{
    array_each (segment, &binary->segments) {
        uint64_t at = address - segment->address;
        if (at < segment->size && size <= segment->size - at)
            return pread(binary->file.descriptor, bytes, size, (off_t)(segment->offset + at)) == (ssize_t)size;
    }
    return false;
}

bool binary_has_code_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->file.code_count; i++)
        if (address - binary->file.code[i].address < binary->file.code[i].size)
            return true;
    return false;
}

bool binary_decode(struct binary *binary, uint64_t address, uint64_t size, struct code *code)
{
    if (size == 0 || size > FUNCTION_SIZE_MAX)
        return false;
    char *bytes = budget_alloc(NULL, (size_t)size);
    struct text all = {bytes, (size_t)size};
    bool is_valid = binary_read(binary, address, bytes, all.length);
    *code = (struct code){.hash = text_hash(all, 0)};
    for (size_t at = 0; is_valid && at < size;) {
        struct instruction *instruction = array_push(NULL, &code->instructions);
        *instruction = (struct instruction){.address = address + at};
        is_valid = binary->processor->decode(&binary->decoder, text_skip(all, at), instruction);
        at += instruction->size;
    }
    budget_free(NULL, bytes);
    if (!is_valid)
        array_free(NULL, &code->instructions);
    return is_valid;
}

uint32_t code_find(const struct code *code, uint64_t address)
{
    size_t index = array_bisect(each, &code->instructions, each->address + each->size <= address);
    return index < code->instructions.count && code->instructions.items[index].address <= address ? (uint32_t)index
                                                                                                  : NOWHERE;
}

enum { CALLEE_SIZE_MAX = 2048 }; /* a function that only reports an error is short */
enum { RELOCATIONS_AT_ONCE = 1024 };

/* Library functions that never return. */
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

/* Names the queries whose addresses are slots of the GOT, through which -fno-plt code calls. */
static void name_slots(const struct elf_file *file, struct symbol_query *queries, size_t count)
{
    struct map nameless = {0};
    for (size_t i = 0; i < count; i++)
        if (queries[i].size == 0)
            map_put(&nameless, queries[i].address, (uint32_t)i);
    Elf64_Rela chunk[RELOCATIONS_AT_ONCE];
    struct buffer name = {0};
    size_t size;
    for (uint64_t at = 0; nameless.count && (size = elf_file_read(file, SECTION_RELA_DYN, at, chunk, sizeof chunk));
         at += size)
        for (const Elf64_Rela *slot = chunk; slot < chunk + size / sizeof *chunk; slot++) {
            Elf64_Sym symbol;
            uint64_t symbol_at = ELF64_R_SYM(slot->r_info) * sizeof symbol;
            uint32_t index = map_get(&nameless, slot->r_offset);
            if (index != MAP_ABSENT && !queries[index].name &&
                elf_file_read(file, SECTION_DYNSYM, symbol_at, &symbol, sizeof symbol) == sizeof symbol &&
                elf_file_string(file, SECTION_DYNSTR, symbol.st_name, &name))
                queries[index].name = text_copy(NULL, buffer_text(&name));
        }
    buffer_free(&name);
    map_free(&nameless);
}

void binary_find_callees(const struct binary *binary, struct symbol_query *callees, size_t count)
{
    symbols_find(NULL, &binary->file, binary->has_debug ? &binary->debug : NULL, NULL, callees, count);
    name_slots(&binary->file, callees, count);
    for (struct symbol_query *callee = callees; callee < callees + count; callee++)
        if (callee->name)
            callee->name[strcspn(callee->name, "@")] = '\0';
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
    binary_find_callees(binary, callees.items, callees.count);
    array_each (callee, &callees) {
        map_put(&is_final, callee->address,
                (callee->name && has_final_name(callee->name)) || has_no_way_out(binary, callee));
        budget_free(NULL, callee->name);
    }
    array_each (call, &code->instructions)
        if (call->flow == FLOW_CALL && map_get(&is_final, call->target) == true)
            call->flow = FLOW_STOP;
    array_free(NULL, &callees);
    map_free(&is_final);
}
