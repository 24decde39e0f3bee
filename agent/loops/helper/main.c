/* perfweir-loops, which the agent starts when functions turn hot. It answers on standard output, as
 * agent/loops/loop_answer.h describes, and ends. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/loops/helper/description.h"
#include "agent/loops/loop_answer.h"
#include "base/log.h"
#include "proto/exit_status.h"

#define USAGE "usage: " LOOP_HELPER_NAME " PID PATH OFFSET+SIZE... <FILE; it is for perfweir's agent to run"
#define MEMORY_LIMIT (256 * MIB)
enum { TIME_LIMIT_S = 30, FIRST_FUNCTION_ARGUMENT = 3 };

/* Past a limit the process ends, and what it has answered stands. The limit on memory leaves out mapped files, which
 * the kernel can take back, so that debug information of any size can be searched. */
static void limit_self(void)
{
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT});
#endif
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGALRM, SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    alarm(TIME_LIMIT_S);
}

/* False if nobody listens any more. `analysis` is NULL for code that could not be read. */
static bool answer(size_t function, const struct analysis *analysis, const struct origins *origins)
{
    struct buffer document = {0};
    struct packer packer = {.out = &document};
    pack_map(&packer, NULL);
    pack_uint(&packer, "function", function);
    if (analysis)
        description_pack(&packer, analysis, origins);
    pack_end(&packer);
    uint32_t length = (uint32_t)document.length;
    if (length <= ANSWER_SIZE_MAX) {
        fwrite(&length, sizeof length, 1, stdout);
        fwrite(document.bytes, length, 1, stdout);
    }
    buffer_free(&document);
    return fflush(stdout) == 0;
}

static bool analyse(struct analysis *analysis, struct binary *binary, const char *extent)
{
    char *rest;
    uint64_t offset = strtoull(extent, &rest, 0), address;
    return *rest == '+' && elf_file_address(&binary->file, offset, &address) &&
           analysis_make(analysis, binary, address, strtoull(rest, NULL, 0));
}

static void answer_all(struct binary *binary, char **extents, size_t count)
{
    struct function {
        struct analysis analysis;
        bool is_analysed;
    } *functions = budget_alloc(NULL, count * sizeof *functions);
    bool is_heard = true;
    for (size_t i = 0; i < count && is_heard; i++) {
        functions[i].is_analysed = analyse(&functions[i].analysis, binary, extents[i]);
        is_heard = answer(i, functions[i].is_analysed ? &functions[i].analysis : NULL, NULL);
    }

    Dwarf *dwarf = dwarf_begin(binary->has_debug ? binary->debug.descriptor : binary->file.descriptor, DWARF_C_READ);
    for (size_t i = 0; i < count; i++) {
        struct origins origins;
        if (!functions[i].is_analysed)
            continue;
        if (dwarf && is_heard && origins_read(dwarf, &functions[i].analysis.code, &origins)) {
            is_heard = answer(i, &functions[i].analysis, &origins);
            origins_free(&origins);
        }
        analysis_free(&functions[i].analysis);
    }
    dwarf_end(dwarf);
    budget_free(NULL, functions);
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_FUNCTION_ARGUMENT) {
        log_say(USAGE);
        return EXIT_USAGE;
    }
    limit_self();
    struct binary binary;
    struct error error;
    if (binary_open(&binary, STDIN_FILENO, (uint32_t)strtoul(argv[1], NULL, 10), argv[2], &error) < 0) {
        log_say("%s", error.text);
        return EXIT_FAILED;
    }
    answer_all(&binary, argv + FIRST_FUNCTION_ARGUMENT, (size_t)argc - FIRST_FUNCTION_ARGUMENT);
    binary_close(&binary);
    return EXIT_DONE;
}
