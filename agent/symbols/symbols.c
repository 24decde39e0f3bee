#include "agent/symbols/symbols.h"

#include "agent/symbols/frame_index.h"

enum {
    CHUNK_ENTRIES = 2048,
    ALIASES_MAX = 16, /* a linker can fold thousands of functions into one */
    BLOCK_BITS = 12,
    BLOCK_COUNT = 4096,
    PLT_ENTRY_SIZE = 16,
    GOT_RESERVED_SLOTS = 3,
    WALKED_NAMES_SIZE_MAX = 2 << 20,
};

struct search {
    struct budget *budget, *bounds_budget;
    ARRAY(struct symbol_query) queries; /* borrowed */
    bool block_is_wanted[BLOCK_COUNT];  /* dismisses most symbols without a binary search */
    struct buffer name;
};

static bool *wanted_flag(struct search *search, uint64_t address)
{
    return &search->block_is_wanted[(address >> BLOCK_BITS) % BLOCK_COUNT];
}

static bool may_be_wanted(struct search *search, uint64_t start, uint64_t size)
{
    return size >> BLOCK_BITS || *wanted_flag(search, start) || *wanted_flag(search, start + size);
}

static struct symbol_query *first_from(const struct search *search, uint64_t address)
{
    return search->queries.items + array_bisect(query, &search->queries, query->address < address);
}

static bool lies_within(const struct search *search, const struct symbol_query *query, uint64_t start, uint64_t size)
{
    return query < search->queries.items + search->queries.count && query->address - start < size;
}

/* Of two names for one function, users know the public one: `malloc`, not `__libc_malloc`. */
static bool is_better_alias(const char *name, bool is_local, const struct symbol_query *query)
{
    int order = ORDER(is_local, query->is_local);
    if (order == 0)
        order = ORDER(strspn(name, "_"), strspn(query->name, "_"));
    if (order == 0)
        order = ORDER(strlen(name), strlen(query->name));
    return (order ? order : strcmp(name, query->name)) < 0;
}

static void answer(struct search *search, struct symbol_query *query, uint64_t start, uint64_t size, bool is_local)
{
    budget_free(search->budget, query->name);
    query->name = text_copy(search->budget, buffer_text(&search->name));
    query->start = start;
    query->size = size;
    query->is_local = is_local;
}

/* The smallest function around an address wins. */
static bool could_improve(struct symbol_query *query, uint64_t size)
{
    if (query->is_answered)
        return false;
    return !query->name || size < query->size || (size == query->size && query->aliases_seen++ < ALIASES_MAX);
}

static void offer_symbol(struct search *search, const struct elf_file *file, enum section names,
                         const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || symbol->st_shndx == SHN_UNDEF)
        return;
    bool is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL, has_name = false;
    uint64_t thumb_bit = file->machine == EM_ARM ? 1 : 0, start = symbol->st_value & ~thumb_bit, size = symbol->st_size;
    for (struct symbol_query *query = first_from(search, start); lies_within(search, query, start, size); query++) {
        if (!could_improve(query, size))
            continue;
        if (!has_name && !(has_name = elf_file_string(file, names, symbol->st_name, &search->name)))
            return;
        search->name.length = strcspn(buffer_string(&search->name), "@"); /* a version may follow */
        if (!query->name || size < query->size || is_better_alias(buffer_string(&search->name), is_local, query))
            answer(search, query, start, size, is_local);
    }
}

static size_t entry_size_of(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

/* Reads up to `count` symbols from number `first` on, and returns how many there were. */
static size_t read_symbols(const struct elf_file *file, enum section table, size_t first, Elf64_Sym *symbols,
                           size_t count)
{
    size_t entry_size = entry_size_of(file);
    count = elf_file_read(file, table, (uint64_t)first * entry_size, symbols, count * entry_size) / entry_size;
    for (size_t i = file->is_64_bit ? 0 : count; i-- > 0;) {
        Elf32_Sym narrow;
        memcpy(&narrow, (char *)symbols + i * sizeof narrow, sizeof narrow);
        symbols[i] = (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                                 narrow.st_shndx, narrow.st_value, narrow.st_size};
    }
    return count;
}

static bool is_wanted(struct search *search, uint64_t start, uint64_t size)
{
    uint64_t odd = start & 1; /* it may be Thumb's mark */
    return size && may_be_wanted(search, start, size) &&
           lies_within(search, first_from(search, start - odd), start - odd, size + odd);
}

/* `kept` may be NULL. */
static void search_table(struct search *search, const struct elf_file *file, enum section table, enum section names,
                         struct kept_bounds *kept)
{
    Elf64_Sym chunk[CHUNK_ENTRIES];
    size_t all_count = (size_t)(file->sections[table].size / entry_size_of(file));
    if (kept && kept->count == all_count) {
        for (size_t i = 0; i < all_count; i++)
            if (is_wanted(search, kept->items[i].start, kept->items[i].size) && read_symbols(file, table, i, chunk, 1))
                offer_symbol(search, file, names, chunk);
        return;
    }
    bool keeps = kept && !kept->items && file->loaded_end <= UINT32_MAX &&
                 all_count <= budget_room(search->bounds_budget) / sizeof *kept->items;
    if (keeps)
        kept->items = budget_resize(search->bounds_budget, NULL, all_count * sizeof *kept->items);
    for (size_t first = 0, count; (count = read_symbols(file, table, first, chunk, CHUNK_ENTRIES)); first += count)
        for (const Elf64_Sym *symbol = chunk; symbol < chunk + count; symbol++) {
            if (keeps)
                kept->items[kept->count++] =
                    (struct symbol_extent){(uint32_t)symbol->st_value, (uint32_t)symbol->st_size};
            if (is_wanted(search, symbol->st_value, symbol->st_size))
                offer_symbol(search, file, names, symbol);
        }
}

void symbol_bounds_free(struct symbol_bounds *bounds)
{
    budget_free(bounds->budget, bounds->exported.items);
    budget_free(bounds->budget, bounds->all.items);
    *bounds = (struct symbol_bounds){bounds->budget};
}

/* Stub i jumps through slot i of the GOT, and that slot's relocation names the function. */
static const struct plt_layout {
    uint16_t machine;
    enum section section;
    uint64_t header_size;
} plt_layouts[] = {
    {EM_X86_64, SECTION_PLT, 16},
    {EM_X86_64, SECTION_PLT_SEC, 0},
    {EM_AARCH64, SECTION_PLT, 32},
};

static bool read_stub_name(struct search *search, const struct elf_file *file, uint64_t stub)
{
    uint64_t slot = file->stub_slots + (GOT_RESERVED_SLOTS + stub) * sizeof(Elf64_Addr);
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    /* The relocations are in the stubs' order, except that those without a name come last. */
    uint64_t index = MIN(stub + 1, file->sections[SECTION_RELA_PLT].size / sizeof relocation);
    for (unsigned tries = 0; index > 0 && tries < 64; tries++) {
        uint64_t at = --index * sizeof relocation;
        if (elf_file_read(file, SECTION_RELA_PLT, at, &relocation, sizeof relocation) < sizeof relocation ||
            relocation.r_offset != slot)
            continue;
        at = ELF64_R_SYM(relocation.r_info) * sizeof symbol;
        return elf_file_read(file, SECTION_DYNSYM, at, &symbol, sizeof symbol) == sizeof symbol &&
               elf_file_string(file, SECTION_DYNSTR, symbol.st_name, &search->name);
    }
    return false;
}

static void search_stubs(struct search *search, const struct elf_file *file, const struct plt_layout *layout)
{
    const struct extent *section = &file->sections[layout->section];
    if (file->machine != layout->machine || !file->is_64_bit || section->size < layout->header_size)
        return;
    uint64_t start = section->address + layout->header_size, size = section->size - layout->header_size;
    for (struct symbol_query *query = first_from(search, start); lies_within(search, query, start, size); query++) {
        uint64_t stub = (query->address - start) / PLT_ENTRY_SIZE;
        if (!query->name && read_stub_name(search, file, stub)) {
            buffer_printf(&search->name, "@plt");
            answer(search, query, start + stub * PLT_ENTRY_SIZE, PLT_ENTRY_SIZE, false);
        }
    }
}

/* Even stripped code keeps its functions' bounds in the unwinding table. */
static void search_frames(struct search *search, struct elf_file file)
{
    struct frame_index index;
    frame_index_open(&index, search->budget, &file);
    struct frame_entry entry = {0};
    bool is_function = false;
    array_each (query, &search->queries) {
        if (query->size)
            continue;
        if (query->address - entry.start >= entry.size)
            is_function = frame_index_find(&index, &file, query->address, &entry);
        query->start = is_function ? entry.start : 0;
        query->size = is_function ? entry.size : 0;
    }
    frame_index_close(&index, search->budget);
}

static bool is_finished(const struct search *search)
{
    array_each (query, &search->queries)
        if (query->size == 0)
            return false;
    return true;
}

static int compare_queries(const void *left, const void *right)
{
    return ORDER(((const struct symbol_query *)left)->address, ((const struct symbol_query *)right)->address);
}

void symbols_find(struct budget *budget, const struct elf_file *file, const struct elf_file *debug,
                  struct symbol_bounds *bounds, struct symbol_query *queries, size_t count)
{
    if (count == 0)
        return;
    qsort(queries, count, sizeof *queries, compare_queries);
    struct search search = {budget, bounds ? bounds->budget : NULL, .queries = {queries, count}, .name.budget = budget};
    for (size_t i = 0; i < count; i++)
        *wanted_flag(&search, queries[i].address) = true;

    /* Exported names come first, so that a function is called the same on nodes with and without debug files. */
    search_table(&search, file, SECTION_DYNSYM, SECTION_DYNSTR, bounds ? &bounds->exported : NULL);
    array_each (query, &search.queries)
        query->is_answered = query->name != NULL;
    if (!is_finished(&search))
        search_table(&search, debug ? debug : file, SECTION_SYMTAB, SECTION_STRTAB, bounds ? &bounds->all : NULL);
    for (size_t i = 0; i < COUNT_OF(plt_layouts); i++)
        search_stubs(&search, file, &plt_layouts[i]);
    if (!is_finished(&search))
        search_frames(&search, *file);
    buffer_free(&search.name);
}

void symbols_walk(const struct elf_file *file, enum section table, enum section names, symbol_visitor *visit,
                  void *context)
{
    size_t size = (size_t)MIN(file->sections[names].size, WALKED_NAMES_SIZE_MAX), count;
    char *strings = budget_alloc(NULL, size + 1);
    size = elf_file_read(file, names, 0, strings, size);
    Elf64_Sym chunk[CHUNK_ENTRIES];
    for (uint64_t at = 0; (count = elf_file_read(file, table, at, chunk, sizeof chunk) / sizeof *chunk);
         at += count * sizeof *chunk)
        for (const Elf64_Sym *symbol = chunk; symbol < chunk + count; symbol++)
            if (symbol->st_shndx != SHN_UNDEF && symbol->st_name < size)
                visit(context, symbol, text_of(strings + symbol->st_name));
    budget_free(NULL, strings);
}

struct io_range {
    uint64_t first, last, end;
};

static void note_io_entry(void *context, const Elf64_Sym *symbol, struct text name)
{
    struct io_range *io = context;
    if (text_starts_with(name, "_gfortran_st_") || text_starts_with(name, "_gfortran_transfer_")) {
        io->first = MIN(io->first, symbol->st_value);
        io->last = MAX(io->last, symbol->st_value);
    }
}

static void note_io_end(void *context, const Elf64_Sym *symbol, struct text name)
{
    (void)name;
    struct io_range *io = context;
    if (symbol->st_value > io->last)
        io->end = io->end ? MIN(io->end, symbol->st_value) : symbol->st_value;
}

void symbols_mark_fortran_io(const struct elf_file *file, struct symbol_query *queries, size_t count)
{
    struct io_range io = {.first = UINT64_MAX};
    if (!file->is_64_bit)
        return;
    symbols_walk(file, SECTION_DYNSYM, SECTION_DYNSTR, note_io_entry, &io);
    symbols_walk(file, SECTION_DYNSYM, SECTION_DYNSTR, note_io_end, &io);
    for (struct symbol_query *query = queries; query < queries + count; query++)
        query->is_fortran_io = !query->name && query->address >= io.first && query->address < io.end;
}
