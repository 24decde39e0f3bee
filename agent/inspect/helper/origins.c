#include "agent/inspect/helper/origins.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "agent/classify/naming.h"

enum { NESTING_MAX = 512, UNITS_BETWEEN_RELEASES = 16 };

struct reader {
    const struct code *code;
    struct origins *origins;
    Dwarf_Die function;
    bool has_function;
};

static bool is_system_file(struct text path)
{
    return text_starts_with(path, "/usr/include/") || text_starts_with(path, "/usr/lib/") ||
           text_starts_with(path, "/rustc/") || text_contains(path, TEXT("/include/c++/")) ||
           text_contains(path, TEXT("/sysroot/usr/include/")) || text_contains(path, TEXT("/ompi/mpi/cxx/"));
}

static struct position position_of(const char *path, uint64_t line)
{
    if (!path || !line)
        return (struct position){0};
    return (struct position){module_short_name(text_of(path)).bytes, (unsigned)line, is_system_file(text_of(path))};
}

static struct position stated_position(Dwarf_Die *entry, unsigned file_attribute, unsigned line_attribute)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(entry, line_attribute, &attribute), &line) != 0 ||
        dwarf_formudata(dwarf_attr_integrate(entry, file_attribute, &attribute), &file) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return (struct position){0};
    return position_of(dwarf_filesrc(files, (size_t)file, NULL, NULL), line);
}

/* For Fortran, the source name is clearer than the linkage name. */
static const char *symbol_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *mangled = dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
    return text_starts_with(text_of(mangled), "_Z") ? mangled : dwarf_diename(entry);
}

static uint32_t add_scope(struct reader *reader, Dwarf_Die *entry, uint32_t parent)
{
    struct origins *origins = reader->origins;
    uint32_t scope = (uint32_t)origins->scopes.count;
    *array_push(NULL, &origins->scopes) =
        (struct scope){parent, symbol_of(entry), stated_position(entry, DW_AT_call_file, DW_AT_call_line)};
    const struct code *code = reader->code;
    Dwarf_Addr base, from, to;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &from, &to)) > 0;)
        for (size_t at = code_find(code, MAX(from, code->instructions.items->address));
             at < code->instructions.count && code->instructions.items[at].address < to; at++)
            origins->of[at].scope = scope;
    return scope;
}

/* Clang describes the body of a parallel region as a function inlined into the one that it made for that region. */
static bool is_openmp_wrapping(Dwarf_Die *inlined)
{
    return text_contains(text_of(dwarf_diename(inlined)), TEXT(".omp_outlined"));
}

static void add_scopes_within(struct reader *reader, Dwarf_Die *around, uint32_t scope, unsigned depth)
{
    Dwarf_Die entry;
    for (int status = dwarf_child(around, &entry); status == 0 && depth < NESTING_MAX;
         status = dwarf_siblingof(&entry, &entry)) {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && !is_openmp_wrapping(&entry))
            add_scopes_within(reader, &entry, add_scope(reader, &entry, scope), depth + 1);
        else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
            add_scopes_within(reader, &entry, scope, depth + 1);
    }
}

static int offer_function(Dwarf_Die *function, void *context)
{
    struct reader *reader = context;
    reader->function = *function;
    reader->has_function = dwarf_haspc(function, reader->code->instructions.items[0].address) > 0;
    return reader->has_function ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* Reading one unit can map megabytes around it, and what is mapped counts as resident. */
static void release_pages(Dwarf *dwarf)
{
    size_t size;
    char *file = elf_rawfile(dwarf_getelf(dwarf), &size);
    madvise(file, size, MADV_DONTNEED);
}

/* Scans for the unit that holds `address`, as Clang writes no index. `split` is its .dwo part, or itself. */
static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit, Dwarf_Die *split)
{
    size_t count = 0;
    for (Dwarf_CU *each = NULL; dwarf_get_units(dwarf, each, &each, NULL, NULL, unit, NULL) == 0;) {
        if (++count % UNITS_BETWEEN_RELEASES == 0)
            release_pages(dwarf);
        if (dwarf_haspc(unit, address) > 0) {
            if (dwarf_cu_info(each, NULL, NULL, NULL, split, NULL, NULL, NULL) != 0 || !split->addr)
                *split = *unit;
            return true;
        }
    }
    return false;
}

bool origins_read(Dwarf *dwarf, const struct code *code, struct origins *origins)
{
    Dwarf_Die unit, split;
    if (!find_unit(dwarf, code->instructions.items[0].address, &unit, &split))
        return false;
    *origins = (struct origins){.of = budget_alloc(NULL, code->instructions.count * sizeof *origins->of)};
    *array_push(NULL, &origins->scopes) = (struct scope){.parent = NOWHERE};
    struct reader reader = {code, origins};
    dwarf_getfuncs(&split, offer_function, &reader, 0);
    if (reader.has_function) {
        origins->scopes.items[0].call = stated_position(&reader.function, DW_AT_decl_file, DW_AT_decl_line);
        add_scopes_within(&reader, &reader.function, 0, 0);
    }
    for (size_t at = 0; at < code->instructions.count; at++) {
        Dwarf_Line *row = dwarf_getsrc_die(&unit, code->instructions.items[at].address);
        int line;
        if (!code->instructions.items[at].is_padding && dwarf_lineno(row, &line) == 0)
            origins->of[at].position = position_of(dwarf_linesrc(row, NULL, NULL), (unsigned)line);
    }
    return true;
}

void origins_free(struct origins *origins)
{
    array_free(NULL, &origins->scopes);
    budget_free(NULL, origins->of);
}

struct position origins_within(const struct origins *origins, uint32_t instruction, uint32_t scope)
{
    struct origin origin = origins->of[instruction];
    while (origin.scope > scope)
        origin = (struct origin){origins->scopes.items[origin.scope].parent, origins->scopes.items[origin.scope].call};
    return origin.scope == scope ? origin.position : (struct position){0};
}
