#include "agent/symbols/elf_file.h"

#include <endian.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/classify/naming.h"
#include "base/paths.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define VDSO_PATH "[vdso]"
enum { SMALL_SECTION_SIZE_MAX = 256 * 1024 }; /* notes and the dynamic section, which libelf reads whole */

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_SYMTAB] = ".symtab",           [SECTION_STRTAB] = ".strtab",     [SECTION_DYNSYM] = ".dynsym",
    [SECTION_DYNSTR] = ".dynstr",           [SECTION_EH_FRAME] = ".eh_frame", [SECTION_PLT] = ".plt",
    [SECTION_PLT_SEC] = ".plt.sec",         [SECTION_RELA_DYN] = ".rela.dyn", [SECTION_RELA_PLT] = ".rela.plt",
    [SECTION_DEBUGLINK] = ".gnu_debuglink",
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
    for (int i = 0; file->code_count < CODE_SEGMENTS_MAX && gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_LOAD && header.p_flags & PF_X)
            file->code[file->code_count++] = (struct extent){header.p_offset, header.p_filesz, header.p_vaddr};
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

size_t elf_file_read(const struct elf_file *file, enum section section, uint64_t at, void *bytes, size_t size)
{
    const struct extent *extent = &file->sections[section];
    if (at >= extent->size)
        return 0;
    ssize_t length = pread(file->descriptor, bytes, (size_t)MIN(size, extent->size - at), (off_t)(extent->offset + at));
    return length < 0 ? 0 : (size_t)length;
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

/* Opens a regular file if its inode matches (0: any). Overlayfs changes the device and the inode's high bits. */
static int open_regular(const char *path, uint64_t inode)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || (inode && (uint32_t)status.st_ino != (uint32_t)inode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Opens the path under the process's root, or else under ours, since the process may have ended. */
static int open_for(uint32_t pid, const char *path, uint64_t inode)
{
    char inside[PATH_MAX];
    int descriptor = path_format(inside, "/proc/%u/root%s", pid, path) ? open_regular(inside, inode) : -1;
    return descriptor >= 0 ? descriptor : open_regular(path, inode);
}

/* Every process has the same vDSO, so the agent's own serves. */
static int copy_vdso(void)
{
    const ElfW(Ehdr) *image = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    int descriptor = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (descriptor >= 0 && write(descriptor, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) < 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

int module_file_open(uint32_t pid, const char *path, uint64_t inode)
{
    if (strcmp(path, VDSO_PATH) == 0)
        return copy_vdso();
    if (inode == 0)
        return -1;
    int descriptor = open_for(pid, path, inode);
    char executable[PATH_MAX];
    if (descriptor < 0 && path_format(executable, "/proc/%u/exe", pid))
        descriptor = open_regular(executable, inode);
    return descriptor;
}

static int open_same_build(uint32_t pid, const char *path, const struct elf_file *file, struct elf_file *debug)
{
    int descriptor = open_for(pid, path, 0);
    if (descriptor < 0 || (elf_file_open(debug, descriptor) && strcmp(debug->build_id, file->build_id) == 0 &&
                           debug->sections[SECTION_SYMTAB].size))
        return descriptor;
    close(descriptor);
    return -1;
}

int module_file_open_debug(uint32_t pid, const char *path, const struct elf_file *file, struct elf_file *debug)
{
    static const struct {
        const char *before, *after; /* around the module's directory */
    } link_folders[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};

    char candidate[PATH_MAX], link[NAME_MAX + 1] = "";
    if (strlen(file->build_id) < 4 ||
        !path_format(candidate, DEBUG_ROOT "/.build-id/%.2s/%s.debug", file->build_id, file->build_id + 2))
        return -1;
    int descriptor = open_same_build(pid, candidate, file, debug);

    elf_file_read(file, SECTION_DEBUGLINK, 0, link, sizeof link - 1);
    int directory_length = (int)(module_short_name(text_of(path)).bytes - path);
    for (size_t i = 0; descriptor < 0 && *link && i < COUNT_OF(link_folders); i++)
        if (path_format(candidate, "%s%.*s%s%s", link_folders[i].before, directory_length, path, link_folders[i].after,
                        link))
            descriptor = open_same_build(pid, candidate, file, debug);
    return descriptor;
}
