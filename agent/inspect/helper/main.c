/* perfweir-loops, which the agent starts when functions turn hot or call a runtime. It answers on standard output, as
 * agent/inspect/answers.h describes, and ends. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/classify/categories.h"
#include "agent/classify/naming.h"
#include "agent/inspect/answers.h"
#include "agent/inspect/helper/analysis.h"
#include "agent/inspect/helper/calls.h"
#include "base/log.h"
#include "proto/exit_status.h"
#include "proto/message.h"
#include "proto/shorten.h"

#define USAGE "usage: " LOOP_HELPER_NAME " PID PATH OFFSET+SIZE[@CALL]... <FILE; it is for perfweir's agent to run"
#define MEMORY_LIMIT (256 * MIB)
enum { TIME_LIMIT_S = 30, FIRST_FUNCTION_ARGUMENT = 3, INLINED_NAME_WIDTH = 120 };

/* Limits this process; answers sent before it is killed stay valid. RLIMIT_DATA leaves out mapped files, so debug
 * information of any size can be searched. */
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

static void append_lines(struct buffer *text, struct lines lines)
{
    if (lines.first.file)
        buffer_printf(text, "%s:%u-%u", lines.first.file, lines.first.line, lines.last);
}

static struct instruction_mix mix_of(const struct analysis *analysis, uint32_t loop)
{
    const struct nest *nest = &analysis->nest;
    const uint32_t *members = nest->members + nest->loops.items[loop].first;
    struct instruction_mix mix = {0};
    for (const uint32_t *at = members; at < members + nest->loops.items[loop].count; at++) {
        const struct instruction *instruction = &analysis->code.instructions.items[*at];
        if (nest->innermost[*at] != loop || instruction->is_padding)
            continue;
        mix.all++;
        mix.floating += instruction->float_bits != 0;
        if (instruction->float_bits > SCALAR_BITS) {
            mix.vector++;
            mix.vector_bits = MAX(mix.vector_bits, instruction->float_bits);
        }
    }
    return mix;
}

struct loop_texts {
    struct buffer name, source, inlined_from;
};

/* An inlined loop is named after the call too, since a function may hold several copies of it. */
static void write_origin(struct loop_texts *texts, const struct origins *origins, struct lines lines)
{
    buffer_printf(&texts->name, "loop %s:%u", lines.first.file, lines.first.line);
    append_lines(&texts->source, lines);
    if (lines.scope == 0)
        return;
    const struct scope *scope = &origins->scopes.items[lines.scope];
    struct buffer whole = {0};
    demangle(text_of(scope->symbol), &whole);
    name_shorten(&texts->inlined_from, buffer_text(&whole), INLINED_NAME_WIDTH);
    buffer_free(&whole);
    while (scope->parent)
        scope = &origins->scopes.items[scope->parent];
    if (scope->call.file)
        buffer_printf(&texts->name, " via %s:%u", scope->call.file, scope->call.line);
}

static void pack_loop(struct packer *packer, const struct analysis *analysis, const struct origins *origins,
                      uint32_t loop)
{
    const struct loop *found = &analysis->nest.loops.items[loop];
    struct loop_texts texts = {0};
    struct lines lines = origins ? analysis_loop_lines(analysis, origins, loop) : (struct lines){0};
    if (lines.first.file)
        write_origin(&texts, origins, lines);
    else
        buffer_printf(&texts.name, "loop 0x%" PRIx64, analysis->code.instructions.items[found->header].address);
    pack_map(packer, NULL);
    site_pack(packer, &(struct site){.key = analysis->code.hash + found->header,
                                     .kind = SITE_LOOP,
                                     .name = buffer_text(&texts.name),
                                     .source = buffer_text(&texts.source),
                                     .inlined_from = buffer_text(&texts.inlined_from),
                                     .parent = found->parent,
                                     .mix = mix_of(analysis, loop)});
    pack_end(packer);
    buffer_free(&texts.name);
    buffer_free(&texts.source);
    buffer_free(&texts.inlined_from);
}

/* Without `origins`, loops are named by address. */
static void pack_function(struct packer *packer, const struct analysis *analysis, const struct origins *origins)
{
    struct buffer text = {0};
    if (origins)
        append_lines(&text, analysis_function_lines(analysis, origins));
    pack_if_given(packer, "source", buffer_text(&text));

    pack_array(packer, "loops");
    for (uint32_t loop = 0; loop < analysis->nest.loops.count; loop++)
        pack_loop(packer, analysis, origins, loop);
    pack_end(packer);

    const struct instruction *instructions = analysis->code.instructions.items;
    const uint32_t *innermost = analysis->nest.innermost;
    text.length = 0;
    for (size_t at = 0; at < analysis->code.instructions.count; at++)
        if (at == 0 || innermost[at] != innermost[at - 1]) {
            struct loop_span span = {(uint32_t)(instructions[at].address - instructions[0].address), innermost[at]};
            buffer_append(&text, &span, sizeof span);
        }
    pack_bytes(packer, "spans", buffer_text(&text));
    buffer_free(&text);
}

/* A function, and perhaps a call in it. */
struct request {
    bool is_valid, is_call, is_analysed;
    uint64_t address, size, call;
    struct analysis analysis;
};

static struct request read_request(const struct binary *binary, const char *argument)
{
    struct request request = {0};
    char *rest;
    uint64_t offset = strtoull(argument, &rest, 0);
    request.is_valid = *rest == '+' && elf_file_address(&binary->file, offset, &request.address);
    request.size = strtoull(rest, &rest, 0);
    request.is_call = *rest == '@';
    if (request.is_call) {
        uint64_t within = strtoull(rest + 1, NULL, 0) - offset;
        request.is_valid &= within < request.size;
        request.call = request.address + within;
    }
    return request;
}

static void begin_answer(struct packer *packer, size_t index)
{
    packer->out->length = 0;
    pack_map(packer, NULL);
    pack_uint(packer, "function", index);
}

/* Writes the answer to stdout; false if that fails. */
static bool send_answer(struct packer *packer)
{
    pack_end(packer);
    uint32_t length = (uint32_t)packer->out->length;
    if (length <= ANSWER_SIZE_MAX) {
        fwrite(&length, sizeof length, 1, stdout);
        fwrite(packer->out->bytes, length, 1, stdout);
    }
    return fflush(stdout) == 0;
}

static bool answer_from_code(struct packer *packer, struct binary *binary, struct request *request, size_t index)
{
    if (request->is_call)
        return true;
    request->is_analysed =
        request->is_valid && analysis_make(&request->analysis, binary, request->address, request->size);
    begin_answer(packer, index);
    if (request->is_analysed)
        pack_function(packer, &request->analysis, NULL);
    return send_answer(packer);
}

/* `dwarf` may be NULL. */
static bool answer_with_lines(struct packer *packer, struct binary *binary, Dwarf *dwarf, struct request *request,
                              size_t index)
{
    struct origins origins;
    if (request->is_call) {
        begin_answer(packer, index);
        if (request->is_valid)
            calls_pack(packer, binary, dwarf, request->call);
        return send_answer(packer);
    }
    if (!request->is_analysed || !dwarf || !origins_read(dwarf, &request->analysis.code, &origins))
        return true;
    begin_answer(packer, index);
    pack_function(packer, &request->analysis, &origins);
    origins_free(&origins);
    return send_answer(packer);
}

/* The C library's lines are of no use to its callers, and to unpack them takes ten times as long as all else. */
static bool wants_lines(const char *path)
{
    struct text name = module_short_name(text_of(path));
    return !category_rule_is_c_library(category_rule_of_module(name)) && !text_starts_with(name, "libm.so");
}

static void answer_all(struct binary *binary, bool has_lines, char **arguments, size_t count)
{
    struct request *requests = budget_alloc(NULL, count * sizeof *requests);
    struct buffer document = {0};
    struct packer packer = {.out = &document};
    bool is_heard = true;
    for (size_t i = 0; i < count && is_heard; i++) {
        requests[i] = read_request(binary, arguments[i]);
        is_heard = answer_from_code(&packer, binary, &requests[i], i);
    }

    const struct elf_file *file = binary->has_debug ? &binary->debug : &binary->file;
    Dwarf *dwarf = has_lines ? dwarf_begin(file->descriptor, DWARF_C_READ) : NULL;
    for (size_t i = 0; i < count; i++) {
        is_heard = is_heard && answer_with_lines(&packer, binary, dwarf, &requests[i], i);
        if (requests[i].is_analysed)
            analysis_free(&requests[i].analysis);
    }
    dwarf_end(dwarf);
    buffer_free(&document);
    budget_free(NULL, requests);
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
    answer_all(&binary, wants_lines(argv[2]), argv + FIRST_FUNCTION_ARGUMENT, (size_t)argc - FIRST_FUNCTION_ARGUMENT);
    binary_close(&binary);
    return EXIT_DONE;
}
