#include "agent/classify/categories.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/array.h"

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Both lists hold shell patterns and end in NULL; a missing list matches anything. Modules are matched by file name,
 * in any letter case. */
struct category_rule {
    enum category category;
    const char *const *modules, *const *symbols;
};

/* Module rules come first, because runtimes are stripped. */
static const struct category_rule module_rules[] = {
    {CATEGORY_OPENMP, .modules = ANY_OF("libgomp*", "libomp*", "libiomp5*", "libnvomp*", "libcraymp*", "vcomp*.dll")},
    {CATEGORY_MPI, .modules = ANY_OF("libmpi*", "libopen-pal*", "libopen-rte*", "mca_*", "libpmix*", "libuc[pst][._-]*",
                                     "libfabric*", "lib*-fi.so*", "libpsm2*", "impi.dll", "msmpi.dll")},
    {CATEGORY_PTHREAD, .modules = ANY_OF("libpthread*")},
    {CATEGORY_GPU,
     .modules = ANY_OF("libhsa-runtime64*", "libamdhip64*", "libcuda*", "librccl*", "libnccl*", "nvcuda*.dll")},
    {CATEGORY_MATH, .modules = ANY_OF("libm.so*", "libm-[0-9]*", "libmvec*", "libimf*", "libsvml*", "libamdlibm*",
                                      "libalm.so*", "lib*blas*", "libblis*", "lib*lapack*", "libflame*", "libmkl*",
                                      "mkl_*", "libarmpl*", "libsci_*", "lib*fft*", "libmmd.dll", "svml_*.dll")},
    {CATEGORY_MEMORY, .modules = ANY_OF("libjemalloc*", "libtcmalloc*", "libmimalloc*", "*tbbmalloc*")},
    {CATEGORY_SYSTEM, .modules = ANY_OF("\\[kernel*", "\\[guest.kernel*", "vmlinu[xz]*", "*.ko", "*.ko.[gxz]*",
                                        "\\[vdso*", "\\[vsyscall]", "linux-vdso*", "ld-linux*", "ld-[0-9]*.so",
                                        "ld64.so*", "ld-musl*", "ntoskrnl.exe", "hal.dll", "*.sys")},
};

static const struct category_rule c_library = {
    CATEGORY_SYSTEM, .modules = ANY_OF("libc.so*", "libc-[0-9]*", "libc.musl*", "libdl[.-]*", "librt[.-]*", "ntdll.dll",
                                       "kernel32.dll", "kernelbase.dll", "ucrtbase*.dll", "msvcrt.dll", "vcruntime*")};

/* Symbol rules tell the parts of libc apart, and find statically linked runtimes. */
static const struct category_rule symbol_rules[] = {
    /* The body of a parallel region is the program's own work, whatever its function is called. */
    {CATEGORY_APP, .symbols = ANY_OF("*._omp_fn.*", "*.omp_outlined*")},
    {CATEGORY_OPENMP, .symbols = ANY_OF("*__kmp*", "kmp_flag*", "* kmp_flag_*::*", "_Z*[0-9]kmp_flag*", "GOMP_*",
                                        "gomp_*", "_Z*[0-9]GOMP_*", "_Z*[0-9]gomp_*")},
    {CATEGORY_MPI, .symbols = ANY_OF("MPI_*", "PMPI_*", "MPID*", "MPIR_*", "ompi_*", "opal_progress*")},
    {CATEGORY_PTHREAD, .symbols = ANY_OF("pthread_spin_*", "pthread_mutex_*", "pthread_cond_*", "pthread_rwlock_*",
                                         "pthread_barrier_*", "__lll_*", "futex_wait*", "__futex_abstimed_wait*")},
    {CATEGORY_MEMORY,
     .symbols =
         ANY_OF("malloc", "calloc", "realloc", "free", "cfree", "memalign", "posix_memalign", "aligned_alloc",
                "_int_malloc", "_int_free*", "_int_realloc", "_int_memalign", "malloc_consolidate", "sysmalloc",
                "unlink_chunk*", "tcache_get*", "tcache_put*", "operator new*", "operator delete*", "_Zn[wa]m*",
                "_Zd[la]Pv*", "memcpy", "mempcpy", "memmove", "memset", "memcmp", "bzero", "__memcpy_*", "__mempcpy_*",
                "__memmove_*", "__memset_*", "__memcmp*", "_intel_fast_mem*", "__intel_*_mem*", "Rtl*Heap*")},
    {CATEGORY_STRING, .symbols = ANY_OF("strlen", "strnlen", "strcmp", "strncmp", "strcpy", "strncpy", "strcat",
                                        "strchr", "strrchr", "strstr", "memchr", "__str*_sse*", "__str*_avx*",
                                        "__str*_evex*", "__mem*chr_*", "__rawmemchr_*")},
    {CATEGORY_MATH, .symbols = ANY_OF("__ieee754_*", "__svml_*", "__libm_*", "cblas_*", "mkl_*", "fftw*_*",
                                      "[sdcz]gemm_*", "[sdcz]gemv_*", "_ZGV[a-e][NM][0-9]*")},
};

/* Only for libc, where a name such as `open` or `strip` cannot be the program's. */
static const struct category_rule c_library_rules[] = {
    {CATEGORY_PTHREAD, .symbols = ANY_OF("*pthread_spin_*", "*pthread_mutex_*", "*pthread_cond_*", "*pthread_rwlock_*",
                                         "*pthread_barrier_*", "*lll_lock*", "*futex_*", "*sem_wait*")},
    {CATEGORY_MEMORY,
     .symbols = ANY_OF("*alloc", "*alloc@*", "*_free", "cfree@*", "*memcpy*", "*memmove*", "*memset*", "*memcmp*")},
    {CATEGORY_IO,
     .symbols = ANY_OF("*_IO_*", "*printf*", "*scanf*", "*read", "*read64", "*readv", "*write", "*write64", "*writev",
                       "*open", "*open64", "*openat*", "*close", "*seek*", "*fflush*", "*fsync", "*puts", "*putc",
                       "*gets", "*getc", "*getline", "*getdelim", "*stat", "*stat64", "*statat*", "*send", "*sendto",
                       "*sendmsg", "*recv", "*recvfrom", "*recvmsg", "*ReadFile", "*WriteFile")},
    {CATEGORY_STRING, .symbols = ANY_OF("str*", "*_str*", "stp*", "*_stp*", "wcs*", "*_wcs*", "*memchr*", "*memmem")},
};

/* Kernels in which a GPU spins, waiting for its peers. */
static const struct category_rule kernel_rules[] = {
    {CATEGORY_GPU, .symbols = ANY_OF("[nr]ccl*", "msccl*", "void [nr]ccl*", "void msccl*")},
};

/* Whether the name starts with the pattern's letters up to its first wildcard, in either case. */
static bool starts_alike(const char *pattern, const char *name)
{
    for (; *pattern && *pattern != '*' && *pattern != '?' && *pattern != '['; pattern++, name++) {
        pattern += pattern[0] == '\\' && pattern[1];
        if (!*name || (*pattern | ' ') != (*name | ' '))
            return false;
    }
    return true;
}

/* A cheap prefilter that spares nearly every call of fnmatch. */
static bool may_match(const char *pattern, const char *name, int flags)
{
    if (pattern[0] != '*')
        return starts_alike(pattern, name);
    if (strchr("*?[\\", pattern[1]) || (flags & FNM_CASEFOLD && isalpha((unsigned char)pattern[1])))
        return true;
    while ((name = strchr(name, pattern[1])) && !starts_alike(pattern + 1, name))
        name++;
    return name != NULL;
}

static bool matches_any(const char *const *patterns, const char *name, int flags)
{
    if (!patterns)
        return true;
    while (*patterns && (!may_match(*patterns, name, flags) || fnmatch(*patterns, name, flags) != 0))
        patterns++;
    return *patterns != NULL;
}

/* Copies the text as a C string, and returns a pointer to its NUL. */
static char *write_string(char *string, struct text text)
{
    char *end = text.length ? mempcpy(string, text.bytes, text.length) : string;
    *end = '\0';
    return end;
}

static const struct category_rule *first_match(const struct category_rule *rules, size_t count, struct text module,
                                               struct text symbol)
{
    /* Keep both ends of a long name: the end has suffixes such as ._omp_fn.0. */
    enum { EDGE_LENGTH = 512 };
    struct text start = text_head(symbol, EDGE_LENGTH);
    struct text end = text_skip(symbol, MAX(symbol.length, 2 * (size_t)EDGE_LENGTH) - EDGE_LENGTH);
    char module_name[NAME_MAX + 1], symbol_name[2 * EDGE_LENGTH + 1];
    write_string(module_name, text_head(module, NAME_MAX));
    write_string(write_string(symbol_name, start), end);

    for (const struct category_rule *rule = rules; rule < rules + count; rule++)
        if (matches_any(rule->modules, module_name, FNM_CASEFOLD) && matches_any(rule->symbols, symbol_name, 0))
            return rule;
    return NULL;
}

const struct category_rule *category_rule_of_module(struct text module)
{
    const struct category_rule *rule = first_match(module_rules, COUNT_OF(module_rules), module, TEXT(""));
    return rule ? rule : first_match(&c_library, 1, module, TEXT(""));
}

enum category category_of_function(const struct category_rule *of_module, struct text symbol)
{
    if (of_module && of_module != &c_library)
        return of_module->category;
    const struct category_rule *rule = first_match(symbol_rules, COUNT_OF(symbol_rules), TEXT(""), symbol);
    if (!rule && of_module)
        rule = first_match(c_library_rules, COUNT_OF(c_library_rules), TEXT(""), symbol);
    return rule ? rule->category : of_module ? of_module->category : CATEGORY_APP;
}

const char *polling_call_of(struct text module, struct text symbol)
{
    static const char *const calls[] = {"sched_yield", "poll",        "ppoll",     "select",         "pselect",
                                        "epoll_wait",  "epoll_pwait", "nanosleep", "clock_nanosleep"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (text_is(symbol, calls[i]) && first_match(&c_library, 1, module, symbol))
            return calls[i];
    return NULL;
}

enum category category_of_kernel(struct text name)
{
    const struct category_rule *rule = first_match(kernel_rules, COUNT_OF(kernel_rules), TEXT(""), name);
    return rule ? rule->category : CATEGORY_APP;
}

struct user_rule {
    enum category category;
    bool is_for_module;
    const char *pattern;
};

static bool parse_rule(const char *words, struct user_rule *rule)
{
    static const char module[] = "=module:", symbol[] = "=symbol:";
    struct text name = {words, strcspn(words, "=")}, rest = text_of(words + name.length);
    rule->category = 0;
    while (rule->category < CATEGORY_COUNT && !text_is(name, category_names[rule->category]))
        rule->category++;
    rule->is_for_module = text_starts_with(rest, module);
    rule->pattern = text_skip(rest, rule->is_for_module ? strlen(module) : strlen(symbol)).bytes;
    return rule->category < CATEGORY_COUNT && (rule->is_for_module || text_starts_with(rest, symbol)) && *rule->pattern;
}

const char *rule_check(const char *words)
{
    return parse_rule(words, &(struct user_rule){0})
               ? NULL
               : "CATEGORY=module:PATTERN or CATEGORY=symbol:PATTERN, for a category among app, math, memory, string, "
                 "io, system, other, openmp, mpi, pthread and gpu";
}

enum category rules_category(struct word_list rules, const struct site *site)
{
    for (size_t i = 0; i < rules.count && !text_is(site->name, OTHER_SITE_NAME); i++) {
        struct user_rule rule;
        if (!parse_rule(rules.items[i], &rule))
            continue;
        const char *const patterns[] = {rule.pattern, NULL};
        struct category_rule matcher = {rule.category, rule.is_for_module ? patterns : NULL,
                                        rule.is_for_module ? NULL : patterns};
        if (first_match(&matcher, 1, site->module, site->name))
            return rule.category;
    }
    return site->category;
}
