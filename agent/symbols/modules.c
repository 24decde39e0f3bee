#include "agent/symbols/modules.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/symbols/jit_code.h"
#include "agent/symbols/loaded_image.h"
#include "agent/symbols/module_file.h"
#include "agent/symbols/symbols.h"
#include "base/keyed.h"
#include "base/procfs.h"

#define JIT_SIZE_MAX (3 * MIB)
#define BOUNDS_SIZE_MAX MIB
#define FUNCTIONS_SIZE_MAX (2 * MIB) /* past this, the cache of functions is emptied */
enum { IDLE_MODULES_MAX = 256 };     /* kept for programs that are started again and again */

struct function {
    uint64_t from, to; /* offsets in the file */
    uint64_t key;
    struct code_kind kind;
    bool is_fortran_io;
    uint32_t symbol_length;
    char *symbol; /* NULL for code that lies in no known function */
};

struct module {
    struct budget *budget;
    uint64_t identity, inode;
    char *path, *name;
    uint32_t pid; /* of a process that had it mapped lately */
    size_t references;

    bool is_opened; /* even if that failed */
    int descriptor;
    uint64_t version; /* of the file that `functions` came from */

    /* From the first search of its symbols on, while it is open. */
    struct elf_file *headers, *debug; /* the latter is NULL if it has no separate debug file */
    bool lacks_debug_file;
    struct symbol_bounds bounds;

    ARRAY(struct function) functions; /* sorted and disjoint */
    ARRAY(struct symbol_query) queries;

    uint32_t compiler_pid; /* for code without a file, the process that made it; otherwise 0 */
    struct jit_code *jit;  /* from its first sample on */
    bool is_jit_wanted;
};

struct modules {
    struct budget *budget, function_budget, jit_budget, bounds_budget;
    bool reads_others;
    memory_opener *open_memory; /* or NULL */
    void *context;
    KEYED(struct module *) all; /* by identity */
};

struct modules *modules_create(struct budget *budget)
{
    struct modules *modules = budget_alloc(budget, sizeof *modules);
    *modules = (struct modules){.budget = budget,
                                .function_budget.parent = budget,
                                .jit_budget = {budget, JIT_SIZE_MAX},
                                .bounds_budget = {budget, BOUNDS_SIZE_MAX},
                                .all.indices.budget = budget};
    return modules;
}

void modules_read_others(struct modules *modules)
{
    modules->reads_others = true;
}

void modules_set_opener(struct modules *modules, memory_opener *open_memory, void *context)
{
    modules->open_memory = open_memory;
    modules->context = context;
}

int modules_open_memory(const struct modules *modules, uint32_t pid)
{
    if (!modules->reads_others && procfs_is_foreign(pid, false))
        return -EACCES;
    return modules->open_memory ? modules->open_memory(modules->context, pid) : procfs_open_memory(pid);
}

int modules_open_file(const struct modules *modules, uint32_t pid, const char *path, uint64_t inode)
{
    int descriptor = module_file_open(pid, path, inode);
    int memory = descriptor < 0 && inode ? modules_open_memory(modules, pid) : -1;
    if (memory < 0)
        return descriptor;
    descriptor = loaded_image_copy(pid, memory, inode);
    close(memory);
    return descriptor;
}

static void forget_functions(struct modules *modules, struct module *module)
{
    array_each (function, &module->functions)
        budget_free(&modules->function_budget, function->symbol);
    array_free(&modules->function_budget, &module->functions);
}

static void close_file(struct module *module)
{
    if (module->descriptor >= 0)
        close(module->descriptor);
    module->descriptor = -1;
    module->is_opened = module->lacks_debug_file = false;
    if (module->debug)
        close(module->debug->descriptor);
    budget_free(module->budget, module->debug);
    budget_free(module->budget, module->headers);
    module->headers = module->debug = NULL;
    symbol_bounds_free(&module->bounds);
}

static void remove_module(struct modules *modules, size_t index, struct batcher *batcher)
{
    struct module *module = modules->all.items[index];
    keyed_remove(&modules->all, index, module->identity, modules->all.items[modules->all.count - 1]->identity);
    close_file(module);
    jit_code_destroy(module->jit, batcher);
    forget_functions(modules, module);
    array_free(modules->budget, &module->queries);
    budget_free(modules->budget, module->path);
    budget_free(modules->budget, module->name);
    budget_free(modules->budget, module);
}

void modules_destroy(struct modules *modules)
{
    if (!modules)
        return;
    while (modules->all.count)
        remove_module(modules, 0, NULL);
    keyed_free(&modules->all);
    budget_free(modules->budget, modules);
}

struct module *modules_get(struct modules *modules, uint32_t pid, const char *path, uint64_t device, uint64_t inode)
{
    struct text name = module_short_name(text_of(path));
    bool is_dump = jit_is_dump(name), is_jit = is_dump || (!inode && !text_is(name, VDSO_PATH));
    name = is_jit ? TEXT(ANONYMOUS_MODULE_NAME) : name;
    uint64_t identity = text_hash(name, is_jit ? pid : inode ^ device << 32);
    struct module **known = keyed_find(&modules->all, identity), *module = known ? *known : NULL;
    if (!module) {
        *keyed_add(&modules->all, identity) = module = budget_alloc(modules->budget, sizeof *module);
        *module = (struct module){.budget = modules->budget,
                                  .identity = identity,
                                  .inode = is_jit ? 0 : inode,
                                  .path = text_copy(modules->budget, text_of(path)),
                                  .name = text_copy(modules->budget, name),
                                  .descriptor = -1,
                                  .bounds.budget = &modules->bounds_budget,
                                  .compiler_pid = is_jit ? pid : 0};
    } else if (is_dump) {
        budget_free(modules->budget, module->path);
        module->path = text_copy(modules->budget, text_of(path));
    }
    module->pid = pid;
    /* This process may reach a file that others could not. */
    module->is_opened = module->descriptor >= 0;
    module->lacks_debug_file = false;
    module_hold(module);
    return module;
}

void module_hold(struct module *module)
{
    module->references++;
}

void module_release(struct module *module)
{
    /* Close an unused file: it may be rebuilt in place. */
    if (--module->references == 0)
        close_file(module);
}

static void open_file(struct modules *modules, struct module *module)
{
    if (module->is_opened)
        return;
    module->is_opened = true;
    module->descriptor = modules_open_file(modules, module->pid, module->path, module->inode);
    struct stat status;
    if (!module->inode || module->descriptor < 0 || fstat(module->descriptor, &status) < 0)
        return;
    int64_t facts[] = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size};
    uint64_t version = text_hash((struct text){(const char *)facts, sizeof facts}, 0);
    if (version != module->version)
        forget_functions(modules, module);
    module->version = version;
}

/* The first function that ends after `offset`. */
static size_t function_index(const struct module *module, uint64_t offset)
{
    return array_bisect(function, &module->functions, function->to <= offset);
}

static const struct function *find_function(const struct module *module, uint64_t offset)
{
    if (!module)
        return NULL;
    size_t index = function_index(module, offset);
    bool is_found = index < module->functions.count && module->functions.items[index].from <= offset;
    return is_found ? &module->functions.items[index] : NULL;
}

void module_want(struct modules *modules, struct module *module, uint32_t pid, uint64_t offset)
{
    module->pid = pid;
    module->is_jit_wanted = module->compiler_pid;
    open_file(modules, module);
    if (module->descriptor >= 0 && !find_function(module, offset))
        *array_push(modules->budget, &module->queries) = (struct symbol_query){.offset = offset};
}

/* A function's key is its name, so it matches between nodes whose libraries differ. A static one adds its address. */
static struct function describe(struct modules *modules, const struct module *module, const struct symbol_query *query)
{
    if (query->size == 0)
        return (struct function){.from = query->offset, .to = query->offset + 1};
    /* Clang before 17 gives the parallel regions of every file the same names, so they too go by their addresses. */
    bool is_region = query->name && text_starts_with(text_of(query->name), ".omp_");
    char by_address[NAME_MAX + 32];
    snprintf(by_address, sizeof by_address, "%.*s+0x%" PRIx64, NAME_MAX, is_region ? query->name : module->name,
             query->start);
    struct text symbol = text_of(query->name && !is_region ? query->name : by_address);
    uint64_t before = query->address - query->start;
    return (struct function){
        .from = query->offset - MIN(before, query->offset),
        .to = query->offset + MIN(query->size - before, UINT32_MAX),
        .key = text_hash(symbol, text_hash(text_of(module->name), query->is_local ? query->start : 0)),
        .kind = {category_of_function(category_rule_of_module(text_of(module->name)), symbol),
                 polling_call_of(text_of(module->name), symbol)},
        .is_fortran_io = query->is_fortran_io,
        .symbol_length = (uint32_t)symbol.length,
        .symbol = text_copy(&modules->function_budget, symbol),
    };
}

static void remember(struct modules *modules, struct module *module, const struct symbol_query *query)
{
    if (find_function(module, query->offset))
        return;
    struct function function = describe(modules, module, query);
    size_t index = function_index(module, query->offset), after = module->functions.count - index;
    struct function *slot = array_push(&modules->function_budget, &module->functions) - after;
    if (index > 0)
        function.from = MAX(function.from, slot[-1].to);
    if (after > 0)
        function.to = MIN(function.to, slot->from);
    memmove(slot + 1, slot, after * sizeof *slot);
    *slot = function;
}

/* Names a library by its soname, which is stable across releases. */
static void adopt_soname(struct modules *modules, struct module *module, const struct elf_file *file)
{
    struct buffer soname = {.budget = modules->budget};
    if (module->inode && file->soname && elf_file_string(file, SECTION_DYNSTR, file->soname, &soname)) {
        budget_free(modules->budget, module->name);
        module->name = text_copy(modules->budget, text_head(buffer_text(&soname), NAME_MAX));
    }
    buffer_free(&soname);
}

static bool read_headers(struct modules *modules, struct module *module)
{
    module->headers = budget_alloc(module->budget, sizeof *module->headers);
    if (!elf_file_open(module->headers, module->descriptor)) {
        close_file(module);
        module->is_opened = true;
        return false;
    }
    adopt_soname(modules, module, module->headers);
    return true;
}

static void find_debug_file(struct module *module)
{
    struct elf_file debug;
    if (module->headers->sections[SECTION_SYMTAB].size || module->debug || module->lacks_debug_file)
        return;
    module->lacks_debug_file = module_file_open_debug(module->pid, module->path, module->headers, &debug) < 0;
    if (!module->lacks_debug_file)
        *(module->debug = budget_alloc(module->budget, sizeof debug)) = debug;
}

static void resolve(struct modules *modules, struct module *module)
{
    if (!module->headers && !read_headers(modules, module))
        return;
    struct elf_file *file = module->headers;
    size_t count = 0;
    array_each (query, &module->queries)
        if (elf_file_address(file, query->offset, &query->address))
            module->queries.items[count++] = *query;
    module->queries.count = count;

    find_debug_file(module);
    symbols_find(modules->budget, file, module->debug, &module->bounds, module->queries.items, count);
    if (text_starts_with(text_of(module->name), "libgfortran"))
        symbols_mark_fortran_io(file, module->queries.items, count);
    array_each (query, &module->queries) {
        remember(modules, module, query);
        budget_free(modules->budget, query->name);
    }
}

static void resolve_jit(struct modules *modules, struct module *module)
{
    const char *dump_path = jit_is_dump(module_short_name(text_of(module->path))) ? module->path : NULL;
    if (!module->jit)
        module->jit =
            jit_code_create(&modules->jit_budget, modules, module->compiler_pid, dump_path, modules->reads_others);
    jit_code_refresh(module->jit);
    module->is_jit_wanted = false;
}

void modules_resolve(struct modules *modules)
{
    array_each (module, &modules->all)
        if ((*module)->is_jit_wanted) {
            resolve_jit(modules, *module);
        } else if ((*module)->queries.count) {
            resolve(modules, *module);
            array_free(modules->budget, &(*module)->queries);
        }
}

struct code_kind module_kind(const struct module *module, uint64_t offset)
{
    const struct function *function = find_function(module, offset);
    return function ? function->kind : (struct code_kind){CATEGORY_APP};
}

uint32_t module_site(const struct module *module, uint64_t offset, struct batcher *batcher)
{
    return frame_site(module_frame(module, offset), batcher);
}

struct stack_frame module_frame(const struct module *module, uint64_t offset)
{
    if (module && module->jit)
        return jit_code_frame(module->jit, offset);
    const struct function *function = find_function(module, offset);
    struct text name = text_of(module ? module->name : "");
    if (!function || !function->symbol)
        return (struct stack_frame){.module = name, .symbol = TEXT(UNKNOWN_SITE_NAME)};
    return (struct stack_frame){
        function->key, name, {function->symbol, function->symbol_length}, function->is_fortran_io};
}

bool module_function(const struct module *module, uint64_t offset, struct code_range *range)
{
    const struct function *function = find_function(module, offset);
    if (!function || !function->symbol)
        return false;
    uint64_t file = module->identity ^ module->version;
    *range = (struct code_range){file + function->from, file, function->from, function->to};
    return true;
}

struct site module_describe(const struct module *module, uint64_t offset, struct batcher *batcher)
{
    const struct function *function = find_function(module, offset);
    struct site site = batcher_name_function(batcher, text_of(module->name), text_of(function->symbol));
    site.key = function->key;
    return site;
}

struct text module_name(const struct module *module)
{
    return text_of(module->name);
}

bool module_is_systems(const struct module *module)
{
    struct text path = text_of(module->path);
    return text_starts_with(path, "/usr/bin/") || text_starts_with(path, "/usr/lib") || text_starts_with(path, "/lib");
}

bool module_has_file(const struct module *module)
{
    return module->inode != 0;
}

struct module_file module_file_of(const struct module *module)
{
    return (struct module_file){module->descriptor, module->pid, module->path, module->identity ^ module->version};
}

struct module_file module_open(struct modules *modules, struct module *module, uint32_t pid)
{
    module->pid = pid;
    open_file(modules, module);
    return module_file_of(module);
}

void modules_tidy(struct modules *modules, struct batcher *batcher)
{
    bool is_overfull = modules->function_budget.used > FUNCTIONS_SIZE_MAX;
    size_t idle_count = 0;
    for (size_t index = modules->all.count; index-- > 0;) {
        struct module *module = modules->all.items[index];
        if (is_overfull)
            forget_functions(modules, module);
        if (module->jit)
            jit_code_check(module->jit);
        /* A user's file may be rebuilt before its first sample. Most of the system's many never get one. */
        if (module->references && !module_is_systems(module))
            open_file(modules, module);
        else if (!module->references && (module->functions.count == 0 || ++idle_count > IDLE_MODULES_MAX))
            remove_module(modules, index, batcher);
    }
}
