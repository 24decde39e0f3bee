#include "cli/views/comparison.h"

#include "base/width.h"
#include "cli/views/sections.h"
#include "cli/views/table.h"

enum { FINDINGS_SHOWN = 4, HEADING_WIDTH_MAX = 10, HAS_CPUS = 1, HAS_GPUS = 2, IS_SCALED = 4 };

static const struct column run_columns[] = {
    {"RUN", CELL_PATH, .key = "name"},
    {"WORKERS", CELL_AMOUNT, .key = "threads", .needs = HAS_CPUS},
    {"GPUS", CELL_AMOUNT, .key = "devices", .needs = HAS_GPUS},
    {"WALL", CELL_TIME, .key = "wall_ns", .spare = 1},
    {"SPEED-UP", CELL_RATIO, .key = "speedup"},
    {"EFFICIENCY", CELL_FRACTION, .key = "efficiency", .needs = IS_SCALED},
    {"WAITING", CELL_PERCENT, .key = "wait_pct", .spare = 2, .needs = HAS_CPUS},
    {"BALANCE", CELL_FRACTION, .key = "load_balance", .spare = 3},
    {"GPU BALANCE", CELL_FRACTION, .key = "gpu_load_balance", .spare = 3},
};

/* An index of 1 stands for the run that is set against the reference. */
static const struct column function_columns[] = {
    {"FUNCTION", CELL_SITE, .key = "name"},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct", .index = 1},
    {"WAS", CELL_PERCENT, .key = "coverage_pct", .spare = 4},
    {"WALL", CELL_TIME, .key = "wall_ns", .index = 1, .spare = 5},
    {"SPEED-UP", CELL_RATIO, .key = "speedup", .index = 1, .spare = 3},
    {"EFFICIENCY", CELL_FRACTION, .key = "efficiency", .index = 1, .spare = 1, .needs = IS_SCALED},
    {"IMBALANCE", CELL_IMBALANCE, .key = "imbalance", .index = 1, .spare = 2},
    {"TO GAIN", CELL_PERCENT, .key = "potential_speedup_pct", .index = 1, .spare = 3},
};

static const struct column kernel_columns[] = {
    {"KERNEL", CELL_SITE, .key = "name"},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct", .index = 1},
    {"TIME", CELL_TIME, .key = "time_ns", .index = 1, .spare = 2},
    {"WAS", CELL_TIME, .key = "time_ns", .spare = 2},
    {"SPEED-UP", CELL_RATIO, .key = "speedup", .index = 1},
    {"EFFICIENCY", CELL_FRACTION, .key = "efficiency", .index = 1, .spare = 1, .needs = IS_SCALED},
    {"CALLS", CELL_AMOUNT, .key = "calls", .index = 1, .spare = 4},
    {"TO GAIN", CELL_PERCENT, .key = "potential_speedup_pct", .index = 1, .spare = 3},
};

static const struct family {
    const char *key, *noun;
    const struct column *columns;
    size_t column_count;
} families[] = {
    {"kernels", "kernel", kernel_columns, COUNT_OF(kernel_columns)},
    {"functions", "function", function_columns, COUNT_OF(function_columns)},
};

/* Between runs of one size, efficiency is only the speed-up again. */
static unsigned traits_of(const msgpack_object *runs)
{
    const msgpack_object *reference = item_at(runs, 0);
    unsigned traits = 0;
    each_item (run, runs) {
        traits |= (number_at(run, "threads") > 0 ? HAS_CPUS : 0U) | (number_at(run, "devices") > 0 ? HAS_GPUS : 0U);
        if (as_uint(field(run, "threads"), 0) != as_uint(field(reference, "threads"), 0) ||
            as_uint(field(run, "devices"), 0) != as_uint(field(reference, "devices"), 0))
            traits |= IS_SCALED;
    }
    return traits;
}

static void draw_last_run(struct canvas *canvas, const msgpack_object *comparison, const struct family *family)
{
    const msgpack_object *runs = field(comparison, "runs");
    struct column *columns = budget_alloc(NULL, family->column_count * sizeof *columns);
    for (size_t i = 0; i < family->column_count; i++) {
        columns[i] = family->columns[i];
        columns[i].index *= item_count(runs) - 1;
    }
    canvas_end_line(canvas);
    table_draw_list((struct table){columns, family->column_count, .traits = traits_of(runs)}, canvas,
                    field(comparison, family->key));
    draw_omitted(canvas, number_at(field(comparison, "omitted"), family->key), family->noun);
    budget_free(NULL, columns);
}

/* A column for each run, under its name or, if that is long, its place. */
static void draw_every_run(struct canvas *canvas, const msgpack_object *comparison, const struct family *family)
{
    const msgpack_object *runs = field(comparison, "runs");
    size_t count = item_count(runs);
    bool is_scaled = traits_of(runs) & IS_SCALED;
    struct column *columns = budget_alloc(NULL, count * sizeof *columns);
    struct label *headings = budget_alloc(NULL, count * sizeof *headings);
    columns[0] =
        (struct column){is_scaled ? "EFFICIENCY IN EACH RUN" : "SPEED-UP IN EACH RUN", CELL_SITE, .key = "name"};
    for (size_t run = 1; run < count; run++) {
        struct text name = text_at(item_at(runs, run), "name");
        if (name.length <= HEADING_WIDTH_MAX)
            snprintf(headings[run].text, sizeof headings[run].text, "%.*s", TEXT_ARGS(name));
        else
            snprintf(headings[run].text, sizeof headings[run].text, "RUN %zu", run + 1);
        columns[run] = (struct column){headings[run].text, is_scaled ? CELL_FRACTION : CELL_RATIO,
                                       is_scaled ? "efficiency" : "speedup", .index = run, .spare = run + 1 < count};
    }
    canvas_end_line(canvas);
    table_draw_list((struct table){columns, count, .traits = 0}, canvas, field(comparison, family->key));
    budget_free(NULL, headings);
    budget_free(NULL, columns);
}

static void draw_headline(struct canvas *canvas, const msgpack_object *runs)
{
    const msgpack_object *reference = item_at(runs, 0), *last = item_at(runs, item_count(runs) - 1);
    canvas_item(canvas, STYLE_STRONG, "%.*s against %.*s", TEXT_ARGS(text_at(last, "name")),
                TEXT_ARGS(text_at(reference, "name")));
    if (field(last, "speedup"))
        canvas_item(canvas, STYLE_STRONG, "%s as fast", ratio_label(number_at(last, "speedup")).text);
    else
        canvas_item(canvas, STYLE_PLAIN, "no speed-up can be given, since they are not timed in one unit");
    if (field(last, "efficiency") && traits_of(runs) & IS_SCALED)
        canvas_item(canvas, STYLE_PLAIN, "efficiency %s", fraction_label(number_at(last, "efficiency")).text);
    if (number_at(last, "wait_pct") >= 1 && field(reference, "wait_pct"))
        canvas_item(canvas, STYLE_PLAIN, "waiting %s, was %s", fraction_label(number_at(last, "wait_pct") / 100).text,
                    fraction_label(number_at(reference, "wait_pct") / 100).text);
    canvas_end_line(canvas);
    if (item_count(field(last, "findings")))
        canvas_end_line(canvas);
    draw_findings(canvas, field(last, "findings"), FINDINGS_SHOWN);
}

void text_write_comparison(FILE *file, const msgpack_object *comparison)
{
    struct canvas canvas = canvas_of(file);
    const msgpack_object *runs = field(comparison, "runs");
    each_item (input, field(comparison, "inputs"))
        if (draw_health(&canvas, input, FINDINGS_SHOWN)) {
            const msgpack_object *run = item_at(runs, (size_t)as_uint(field(input, "first_run"), 0));
            canvas_indent(&canvas, 2);
            canvas_flow(&canvas, STYLE_FAINT, "in the data of %.*s", TEXT_ARGS(text_at(run, "name")));
            canvas_end_line(&canvas);
            canvas_end_line(&canvas);
        }
    draw_headline(&canvas, runs);
    canvas_end_line(&canvas);
    table_draw_list(TABLE_OF(run_columns, traits_of(runs)), &canvas, runs);
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        if (!item_count(field(comparison, family->key)))
            continue;
        draw_last_run(&canvas, comparison, family);
        if (item_count(runs) > 2)
            draw_every_run(&canvas, comparison, family);
    }
}
