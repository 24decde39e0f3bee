#include "agent/loops/helper/description.h"

#include <inttypes.h>

#include "agent/classify/naming.h"
#include "agent/loops/loop_answer.h"
#include "proto/shorten.h"

enum { INLINED_NAME_WIDTH = 120 };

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

void description_pack(struct packer *packer, const struct analysis *analysis, const struct origins *origins)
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
