/* Any bytes as a module and as its own debug file, asked about addresses all over its code. */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/classify/naming.h"
#include "agent/python/interpreter.h"
#include "agent/symbols/symbols.h"
#include "tests/fuzz/target.h"

enum { QUERY_COUNT_MAX = 256 };

static void check_answers(struct budget *budget, const struct symbol_query *queries, size_t count)
{
    struct buffer name = {0};
    for (const struct symbol_query *query = queries; query < queries + count; query++) {
        require(!query->size || query->address - query->start < query->size, "a function does not hold its address");
        require(!query->name || query->size, "a name has no bounds");
        demangle(text_of(query->name), &name);
        budget_free(budget, query->name);
    }
    buffer_free(&name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int descriptor = memfd_create("module", 0);
    require(write(descriptor, data, size) == (ssize_t)size, "cannot write the file");
    struct elf_file file;
    if (elf_file_open(&file, descriptor)) {
        struct budget budget = {0};
        struct symbol_query queries[QUERY_COUNT_MAX] = {0};
        size_t count = 0;
        for (uint64_t offset = 0; offset < size && count < QUERY_COUNT_MAX; offset += 7)
            count += elf_file_address(&file, offset, &queries[count].address);
        struct budget bounds_budget = {&budget, 4 * KIB};
        struct symbol_bounds bounds = {&bounds_budget};
        for (size_t pass = 0; pass < 2; pass++) {
            symbols_find(&budget, &file, size % 2 ? &file : NULL, &bounds, queries, count);
            check_answers(&budget, queries, count);
            for (size_t i = 0; i < count; i++)
                queries[i] = (struct symbol_query){queries[i].address};
        }
        symbol_bounds_free(&bounds);

#if HAVE_STACKS
        interpreter_read(&(struct interpreter){0}, descriptor, &(struct error){{0}});
#endif
        struct buffer soname = {0};
        elf_file_string(&file, SECTION_DYNSTR, file.soname, &soname);
        buffer_free(&soname);
        require(budget.used == 0, "%zu bytes were not given back", budget.used);
    }
    close(descriptor);
    return 0;
}
