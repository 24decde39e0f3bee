/* Finds the functions around addresses of an ELF file.
 *
 * A table can be far larger than the agent, so callers gather their addresses, and one pass answers all of them. */
#pragma once

#include "agent/symbols/elf_file.h"

struct symbol_query {
    uint64_t address; /* as the file's tables have it */
    uint64_t offset;  /* for the caller's use */

    /* The answer, all zeros at first. A size of 0 says that no known function holds the address. */
    uint64_t start, size;
    char *name;    /* from the budget, for the caller to free; NULL if only the bounds are known */
    bool is_local; /* other functions of the file may have the same name */

    bool is_fortran_io; /* it has no name, and lies among libgfortran's code for I/O statements */

    /* Private to symbols_find. */
    bool is_answered;
    unsigned aliases_seen;
};

/* Where the symbols of a file's two tables lie, in the tables' order. With them, a later pass reads only those that it
 * wants. They are kept as far as the budget has room. `{budget}` has none yet. */
struct symbol_bounds {
    struct budget *budget;
    struct kept_bounds {
        struct symbol_extent {
            uint32_t start, size;
        } * items;
        size_t count;
    } exported, all;
};

void symbol_bounds_free(struct symbol_bounds *bounds);

/* Sorts the queries by address and answers them. `debug` is the separate debug file, or NULL. `bounds` may be NULL. */
void symbols_find(struct budget *budget, const struct elf_file *file, const struct elf_file *debug,
                  struct symbol_bounds *bounds, struct symbol_query *queries, size_t count);

/* Sets `is_fortran_io` in answered queries of libgfortran. Its files for I/O are linked side by side, so their code
 * reaches from the first entry point of a statement to the first export after the last. */
void symbols_mark_fortran_io(const struct elf_file *file, struct symbol_query *queries, size_t count);

/* Visits each symbol that a table of a 64-bit file defines. It reads all their names at once, so the file should be
 * small. */
typedef void symbol_visitor(void *context, const Elf64_Sym *symbol, struct text name);
void symbols_walk(const struct elf_file *file, enum section table, enum section names, symbol_visitor *visit,
                  void *context);
