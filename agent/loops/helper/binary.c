#include "agent/loops/helper/binary.h"

#include <errno.h>
#include <unistd.h>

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
