/* Where things lie in an ELF file. libelf reads the headers. Tables are left to the caller, to be read piece by piece:
 * libelf would hold a whole one in memory, and a mapping would be fatal if the file were cut short.
 *
 * Nothing in the file is trusted. */
#pragma once

#include <gelf.h>
#include <limits.h>

#include "base/buffer.h"

enum section {
    SECTION_SYMTAB,
    SECTION_STRTAB,
    SECTION_DYNSYM,
    SECTION_DYNSTR,
    SECTION_EH_FRAME,
    SECTION_EH_FRAME_HDR,
    SECTION_PLT,
    SECTION_PLT_SEC,
    SECTION_RELA_DYN,
    SECTION_RELA_PLT,
    SECTION_DEBUGLINK,
    SECTION_COUNT
};

/* A part of the file. One that is missing, or does not lie within the file, has size 0. */
struct extent {
    uint64_t offset, size, address;
};

enum { CODE_SEGMENTS_MAX = 16, BUILD_ID_SIZE_MAX = 64 };

/* What was lately read of the unwinding table. Each rule needs two of its records twice, and one is mostly the same. */
struct recent_reads {
    struct recent_read {
        uint64_t at;
        size_t length;
        char bytes[256];
    } slots[7];
};

struct elf_file {
    int descriptor; /* borrowed */
    bool is_64_bit;
    uint16_t machine;
    struct extent sections[SECTION_COUNT];
    struct extent code[CODE_SEGMENTS_MAX];
    size_t code_count;
    uint64_t loaded_end; /* the address past the last byte that is loaded from the file */
    uint64_t entry_point;
    char build_id[2 * BUILD_ID_SIZE_MAX + 1]; /* in hexadecimal; empty if there is none */
    uint64_t soname;                          /* an offset into SECTION_DYNSTR; 0 if there is none */
    uint64_t stub_slots;                      /* the address of the GOT's part for the PLT */
    struct recent_reads *recent;              /* NULL unless the owner gives it room */
};

/* Reads the headers. False unless ELF in this machine's byte order. There is nothing to close. */
bool elf_file_open(struct elf_file *file, int descriptor);

/* The address that the file's own tables use for the code at `offset`. */
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* Reads from `at` within a section, and returns how many bytes there were. */
size_t elf_file_read(const struct elf_file *file, enum section section, uint64_t at, void *bytes, size_t size);

/* Replaces `string` with the one at `at`, cut at NAME_LENGTH_MAX. False if it is empty. */
bool elf_file_string(const struct elf_file *file, enum section section, uint64_t at, struct buffer *string);

/* A function's entry in the unwinding table. */
struct frame_entry {
    uint64_t start, size; /* of the function */
    uint64_t at, cie_at;  /* of the entry and of its common part, in SECTION_EH_FRAME */
    size_t head_size;     /* of the entry, up to the end of `size` */
};

/* False if there is no sound entry at `at`. */
bool eh_frame_read(const struct elf_file *file, uint64_t at, struct frame_entry *entry);

/* Visits the bounds of each function in the unwinding table, which even stripped code keeps, up to its end or the first
 * damage. */
typedef void frame_visitor(void *context, const struct frame_entry *entry);
void eh_frame_walk(const struct elf_file *file, frame_visitor *visit, void *context);
