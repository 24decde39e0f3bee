#include "agent/readers/vtune/vtune.h"
#include "base/clock.h"

#define ROUNDING_NS (5 * MILLISECOND_NS) /* of a few rows together */
enum { DEPTH_MAX = 16, INDENT = 4 };

enum { FIELD_DEPTH, FIELD_LABEL, FIELD_VALUE };

static const struct field fields[] = {
    [FIELD_DEPTH] = {{"Hierarchy Level"}, .required = true},
    [FIELD_LABEL] = {{"Metric Name"}, .required = true},
    [FIELD_VALUE] = {{"Metric Value"}, .required = true},
};

const struct csv_layout vtune_summary_layout = {fields, COUNT_OF(fields), .separators = ",\t;^|", .ragged = true};

/* The percentages that are read, by label suffix. Most others depend on their parent lines, and a log loses the
 * indentation that shows those. */
static const struct percentage {
    const char *ending;
    bool per_core; /* stands under a line "P-Core" or "E-Core", on a processor that has both */
} percentages[] = {
    {" Bound", true},           {"Retiring", true},       {"Bad Speculation", true},
    {"Memory Bandwidth", true}, {"Memory Latency", true}, {"Microarchitecture Usage", false},
    {" Utilization", false},    {"Vectorization", false},
};

static const struct percentage *percentage_of(struct text label)
{
    for (size_t i = 0; i < COUNT_OF(percentages); i++)
        if (text_ends_with(label, percentages[i].ending))
            return &percentages[i];
    return NULL;
}

bool vtune_summary_unfold(const struct csv *csv, struct buffer *line)
{
    struct text label = csv_field(csv, FIELD_LABEL), value = csv_field(csv, FIELD_VALUE);
    struct number depth;
    if (number_parse(csv_field(csv, FIELD_DEPTH), true, &depth) != NUMBER_VALID ||
        csv_cell(csv, csv->names.count).length)
        return false;

    /* In CSV, only a utilisation keeps its % sign. */
    struct number number;
    bool lacks_sign = percentage_of(label) && !text_ends_with(label, " Utilization") &&
                      number_parse(value, true, &number) == NUMBER_VALID;
    line->length = 0;
    buffer_printf(line, "%*s%.*s", (int)MIN(depth.whole, DEPTH_MAX) * INDENT, "", TEXT_ARGS(label));
    if (value.length)
        buffer_printf(line, ": %.*s%s", TEXT_ARGS(value), lacks_sign ? "%" : "");
    return true;
}

struct vtune_summary {
    struct input *input;
    struct run_facts facts;
    uint64_t cpu_ns;
    struct number instructions[VTUNE_CORE_COUNT], cpi[VTUNE_CORE_COUNT];
    struct scalars scalars;
    enum vtune_core core; /* of the lines that follow */
    size_t core_indent;
    bool ended;
    struct buffer label, title, scratch;
};

/* "Label: 12.0% of Pipeline Slots"; `word` is its "12.0%". */
static bool parse_figure(struct buffer *scratch, struct text line, struct text *label, struct text *word,
                         struct number *value)
{
    if (!take_through(&line, ": ", label))
        return false;
    *label = text_trim(*label);
    *word = take_word(&line);
    scratch->length = 0;
    vtune_append_plain(scratch, *word);
    return number_parse(buffer_text(scratch), true, value) == NUMBER_VALID;
}

struct vtune_summary *vtune_summary_create(struct input *input, struct text line)
{
    if (!text_contains(line, TEXT("Elapsed Time: ")))
        return NULL;
    struct buffer scratch = {.budget = input->budget};
    struct text label, word;
    struct number value;
    uint64_t elapsed_ns;
    bool valid = parse_figure(&scratch, line, &label, &word, &value) && text_is(label, "Elapsed Time") &&
                 number_to_billionths(value, &elapsed_ns);
    buffer_free(&scratch);
    if (!valid)
        return NULL;
    struct vtune_summary *summary = budget_alloc(input->budget, sizeof *summary);
    summary->input = input;
    summary->facts.elapsed_ns = elapsed_ns;
    summary->label.budget = summary->title.budget = summary->scratch.budget = input->budget;
    scalars_init(&summary->scalars, input->budget);
    return summary;
}

void vtune_summary_destroy(struct vtune_summary *summary)
{
    if (!summary)
        return;
    scalars_free(&summary->scalars);
    buffer_free(&summary->label);
    buffer_free(&summary->title);
    buffer_free(&summary->scratch);
    budget_free(summary->input->budget, summary);
}

/* Writes the title that the line's figure would have as a column; false if it is not read. */
static bool write_title(struct vtune_summary *summary, struct text label, bool is_percentage)
{
    static const char *const core_titles[VTUNE_CORE_COUNT] = {"", ":P-Core", ":E-Core"};
    enum vtune_core core = vtune_core_of(label);
    if (core == VTUNE_ANY_CORE) {
        summary->label.length = 0;
        buffer_append(&summary->label, label.bytes, label.length);
    }
    label = buffer_text(&summary->label); /* "P-Core: 0.402" divides the figure above it */

    const struct percentage *percentage = percentage_of(label);
    if (is_percentage && !percentage)
        return false;
    if (is_percentage && percentage->per_core && core == VTUNE_ANY_CORE)
        core = summary->core;
    summary->title.length = 0;
    buffer_printf(&summary->title, "%.*s%s%s", TEXT_ARGS(label), core_titles[core], is_percentage ? "(%)" : "");
    return true;
}

/* Stores a figure; the first of a name wins. */
static bool keep_figure(struct vtune_summary *summary, struct number value)
{
    summary->scratch.length = 0;
    struct vtune_figure figure = vtune_figure_of(buffer_text(&summary->title), &summary->scratch);
    uint64_t time_ns = 0;
    if (figure.kind == VTUNE_IGNORED || (figure.kind == VTUNE_SECONDS && !number_to_billionths(value, &time_ns)))
        return false;
    if (figure.kind == VTUNE_CPI) {
        if (number_to_double(summary->cpi[figure.core]) == 0)
            summary->cpi[figure.core] = value;
        return true;
    }
    uint32_t counter = scalars_define(&summary->scalars, buffer_text(&summary->scratch), figure.kind == VTUNE_MEAN);
    scalars_note(&summary->scalars, counter, figure.kind == VTUNE_SECONDS ? (struct number){.whole = time_ns} : value);
    if (counter != NO_SCALAR && figure.kind == VTUNE_INSTRUCTIONS)
        summary->instructions[figure.core] = value;
    return true;
}

bool vtune_summary_read(struct vtune_summary *summary, struct text line)
{
    struct text content = text_trim(line), label, word;
    size_t indent = (size_t)(content.bytes - line.bytes);
    summary->ended |= text_is(content, "Collection and Platform Info");
    if (summary->ended || !content.length || content.bytes[0] == '|')
        return false;
    if (indent < summary->core_indent)
        summary->core = VTUNE_ANY_CORE;
    if (vtune_core_of(content) != VTUNE_ANY_CORE) {
        summary->core = vtune_core_of(content);
        summary->core_indent = indent;
    }

    struct number value;
    if (!parse_figure(&summary->scratch, content, &label, &word, &value))
        return false;
    if (text_is(label, "Total Thread Count")) {
        summary->facts.workers = MIN(value.whole, UINT32_MAX);
        return true;
    }
    if (text_is(label, "CPU Time"))
        return summary->cpu_ns || number_to_billionths(value, &summary->cpu_ns);
    return write_title(summary, label, text_ends_with(word, "%")) && keep_figure(summary, value);
}

static void note_cpi(struct vtune_summary *summary, enum vtune_core core)
{
    static const char *const names[VTUNE_CORE_COUNT] = {"cpi", "cpi_p_core", "cpi_e_core"};
    struct scalars *scalars = &summary->scalars;
    if (number_to_double(summary->cpi[core]) == 0)
        return;
    if (summary->instructions[core].whole)
        scalars_note(scalars, scalars_define(scalars, text_of(vtune_cycles_names[core]), false),
                     vtune_cycles_from(summary->cpi[core], summary->instructions[core]));
    else
        scalars_note(scalars, scalars_define(scalars, text_of(names[core]), true), summary->cpi[core]);
}

void vtune_summary_add(struct vtune_summary *summary, uint64_t listed_ns)
{
    struct batcher *batcher = summary->input->batcher;
    batcher_describe_run(batcher, &summary->facts);
    if (summary->cpu_ns > listed_ns && (!listed_ns || summary->cpu_ns - listed_ns > ROUNDING_NS))
        batcher_add_summary(batcher, &(struct summary_record){.site = profile_other_site(summary->input),
                                                              .weight = summary->cpu_ns - listed_ns});
    for (enum vtune_core core = 0; core < VTUNE_CORE_COUNT; core++)
        note_cpi(summary, core);
    struct counter_values counts = scalars_collect(&summary->scalars, 1);
    if (counts.set)
        batcher_add_summary(batcher, &(struct summary_record){.site = SITE_NONE, .counts = counts});
}
