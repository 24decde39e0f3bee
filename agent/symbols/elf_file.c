#include "agent/symbols/elf_file.h"

#include <endian.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/records.h"

enum { SMALL_SECTION_SIZE_MAX = 256 * 1024 }; /* notes and the dynamic section, which libelf reads whole */

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_SYMTAB] = ".symtab",
    [SECTION_STRTAB] = ".strtab",
    [SECTION_DYNSYM] = ".dynsym",
    [SECTION_DYNSTR] = ".dynstr",
    [SECTION_EH_FRAME] = ".eh_frame",
    [SECTION_PLT] = ".plt",
    [SECTION_PLT_SEC] = ".plt.sec",
    [SECTION_RELA_DYN] = ".rela.dyn",
    [SECTION_RELA_PLT] = ".rela.plt",
    [SECTION_DEBUGLINK] = ".gnu_debuglink",
    [SECTION_EH_FRAME_HDR] = ".eh_frame_hdr",
};

static void read_build_id(struct elf_file *file, Elf_Data *notes)
{
    GElf_Nhdr note;
    size_t name_at, id_at;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name_at, &id_at));) {
        const char *bytes = notes->d_buf;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_descsz > BUILD_ID_SIZE_MAX ||
            !text_equals((struct text){bytes + name_at, note.n_namesz}, TEXT(ELF_NOTE_GNU "\0")))
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            sprintf(file->build_id + 2 * i, "%02x", (unsigned char)bytes[id_at + i]);
    }
}

static void read_dynamic(struct elf_file *file, Elf_Data *dynamic)
{
    GElf_Dyn entry;
    for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++) {
        if (entry.d_tag == DT_SONAME)
            file->soname = entry.d_un.d_val;
        if (entry.d_tag == DT_PLTGOT)
            file->stub_slots = entry.d_un.d_ptr;
    }
}

static void read_sections(struct elf_file *file, Elf *elf, uint64_t file_size)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) < 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || header.sh_offset > file_size ||
            header.sh_size > file_size - header.sh_offset)
            continue;
        if (header.sh_type == SHT_NOTE && header.sh_size <= SMALL_SECTION_SIZE_MAX)
            read_build_id(file, elf_getdata(section, NULL));
        if (header.sh_type == SHT_DYNAMIC && header.sh_size <= SMALL_SECTION_SIZE_MAX)
            read_dynamic(file, elf_getdata(section, NULL));
        struct text name = text_of(elf_strptr(elf, names, header.sh_name));
        for (size_t i = 0; i < SECTION_COUNT; i++)
            if (text_is(name, section_names[i]))
                file->sections[i] = (struct extent){header.sh_offset, header.sh_size, header.sh_addr};
    }
}

static void read_segments(struct elf_file *file, Elf *elf)
{
    GElf_Phdr header;
    for (int i = 0; file->code_count < CODE_SEGMENTS_MAX && gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && header.p_filesz)
            file->loaded_end = header.p_vaddr + header.p_filesz;
        if (header.p_type == PT_LOAD && header.p_flags & PF_X)
            file->code[file->code_count++] = (struct extent){header.p_offset, header.p_filesz, header.p_vaddr};
        if (header.p_type == PT_GNU_EH_FRAME)
            file->sections[SECTION_EH_FRAME_HDR] = (struct extent){header.p_offset, header.p_filesz, header.p_vaddr};
    }
}

bool elf_file_open(struct elf_file *file, int descriptor)
{
    *file = (struct elf_file){.descriptor = descriptor};
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ, NULL);
    GElf_Ehdr header;
    struct stat status;
    bool is_usable = elf && fstat(descriptor, &status) == 0 && gelf_getehdr(elf, &header) &&
                     header.e_ident[EI_DATA] == (BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB);
    if (is_usable) {
        file->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
        file->machine = header.e_machine;
        file->entry_point = header.e_entry;
        read_segments(file, elf);
        read_sections(file, elf, (uint64_t)status.st_size);
    }
    elf_end(elf);
    return is_usable;
}

bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    for (const struct extent *segment = file->code; segment < file->code + file->code_count; segment++)
        if (offset - segment->offset < segment->size) {
            *address = offset - segment->offset + segment->address;
            return true;
        }
    return false;
}

static size_t read_section(const struct elf_file *file, enum section section, uint64_t at, void *bytes, size_t size)
{
    const struct extent *extent = &file->sections[section];
    if (at >= extent->size)
        return 0;
    ssize_t length = pread(file->descriptor, bytes, (size_t)MIN(size, extent->size - at), (off_t)(extent->offset + at));
    return length < 0 ? 0 : (size_t)length;
}

size_t elf_file_read(const struct elf_file *file, enum section section, uint64_t at, void *bytes, size_t size)
{
    struct recent_read *read = file->recent ? &file->recent->slots[at % COUNT_OF(file->recent->slots)] : NULL;
    if (!read || section != SECTION_EH_FRAME || size > sizeof read->bytes)
        return read_section(file, section, at, bytes, size);
    if (!read->length || read->at != at) {
        read->at = at;
        read->length = read_section(file, section, at, read->bytes, sizeof read->bytes);
    }
    memcpy(bytes, read->bytes, MIN(size, read->length));
    return MIN(size, read->length);
}

bool elf_file_string(const struct elf_file *file, enum section section, uint64_t at, struct buffer *string)
{
    string->length = 0;
    for (size_t step = 256; string->length < NAME_LENGTH_MAX; step *= 2) {
        size_t wanted = MIN(step, NAME_LENGTH_MAX - string->length);
        char *piece = buffer_reserve(string, wanted);
        size_t length = strnlen(piece, elf_file_read(file, section, at + string->length, piece, wanted));
        string->length += length;
        if (length < wanted)
            break;
    }
    return string->length > 0;
}
