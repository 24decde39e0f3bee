/* The table of functions and loops of a MAQAO ONE View report, copied as Markdown or as separated text. A table of the
 * runs comes first, and every figure has a column for each run. */
#include <errno.h>

#include "agent/readers/maqao/maqao.h"

enum { RUNS_MAX = 128 }; /* a row makes a record for each */
enum { FIELD_NAME, FIELD_MODULE };

static const struct field fields[] = {
    [FIELD_NAME] = {{"Name"}, .required = true},
    [FIELD_MODULE] = {{"Module"}, .required = true},
};
static const struct csv_layout layout = {fields, COUNT_OF(fields), .separators = "|\t;,", .ragged = true};

/* The run's name follows the title. Newer reports give times with and without the loops inside a row; a function's
 * time includes them, and a loop's does not. */
static const struct heading {
    const char *title;
    enum maqao_figure figure;
    bool for_loops;
} headings[] = {
    {"Coverage Excluding Loops", MAQAO_COVERAGE_PCT, .for_loops = true},
    {"Coverage", MAQAO_COVERAGE_PCT, false},
    {"Time w.r.t. Wall Time", MAQAO_WALL_S, false},
    {"Inclusive Time w.r.t. Wall Time", MAQAO_WALL_S, false},
    {"Exclusive Time w.r.t. Wall Time", MAQAO_WALL_S, .for_loops = true},
    {"Time (s)", MAQAO_WALL_S, false},
    {"Max Time Over Threads", MAQAO_MAX_S, false},
    {"Max Inclusive Time Over Threads", MAQAO_MAX_S, false},
    {"Max Exclusive Time Over Threads", MAQAO_MAX_S, .for_loops = true},
    {"Nb Threads", MAQAO_THREADS, false},
    {"Deviation (coverage)", MAQAO_SHARE_DEVIATION_PCT, false},
    {"Deviation (walltime)", MAQAO_DEVIATION_S, false},
};

struct run {
    char *name;
    uint32_t processes, threads_each; /* 0 where the table of runs does not say */
    size_t columns[MAQAO_FIGURE_COUNT], loop_columns[MAQAO_FIGURE_COUNT];
    struct maqao_run totals;
    struct maqao_row row;
};

struct reader {
    struct input *input;
    struct csv csv;
    ARRAY(struct run) runs;
    size_t last_column; /* the highest that any run uses */
    uint64_t row_count;
    struct site function; /* the latest, whose loops follow it; its key is 0 if there is none */
    struct buffer function_name, function_module, joined_name;
};

/* Cuts a known heading off a column's name, which leaves the name of the run. */
static const struct heading *take_heading(struct text *name)
{
    for (const struct heading *heading = headings; heading < headings + COUNT_OF(headings); heading++) {
        if (take_prefix(name, heading->title)) {
            if (!take_suffix(name, "(%)"))
                take_suffix(name, "(s)");
            *name = text_trim(*name);
            return heading;
        }
    }
    return NULL;
}

static bool recognise(const struct preview *preview)
{
    struct csv csv = csv_make(NULL, &layout);
    struct text rest = preview->head;
    bool has_coverage = false, has_time = false;
    for (struct text line; !(has_coverage && has_time) && line_next(&rest, &line); csv_free(&csv)) {
        struct error error;
        has_coverage = has_time = false;
        if (csv_read_line(&csv, NULL, line, &error) != CSV_HEADER)
            continue;
        array_each (name, &csv.names) {
            const struct heading *heading = take_heading(name);
            has_coverage |= heading && heading->figure == MAQAO_COVERAGE_PCT;
            has_time |= heading && heading->figure == MAQAO_WALL_S;
        }
    }
    return has_coverage && has_time;
}

static void *create(struct input *input)
{
    struct reader *reader = budget_alloc(input->budget, sizeof *reader);
    reader->input = input;
    reader->csv = csv_make(input->budget, &layout);
    reader->function_name.budget = reader->function_module.budget = reader->joined_name.budget = input->budget;
    return reader;
}

static void destroy(void *state)
{
    struct reader *reader = state;
    struct budget *budget = reader->input->budget;
    array_each (run, &reader->runs)
        budget_free(budget, run->name);
    array_free(budget, &reader->runs);
    csv_free(&reader->csv);
    buffer_free(&reader->function_name);
    buffer_free(&reader->function_module);
    buffer_free(&reader->joined_name);
    budget_free(budget, reader);
}

static void forget_columns(struct run *run)
{
    for (size_t figure = 0; figure < MAQAO_FIGURE_COUNT; figure++)
        run->columns[figure] = run->loop_columns[figure] = NO_COLUMN;
}

/* Finds or adds the run. */
static struct run *find_run(struct reader *reader, struct text name, struct error *error)
{
    name = text_head(name, LABEL_LENGTH_MAX);
    array_each (run, &reader->runs)
        if (text_is_like(name, text_of(run->name)))
            return run;
    if (reader->runs.count == RUNS_MAX) {
        error_format(error, "the table has more than %d runs; split it", RUNS_MAX);
        return NULL;
    }
    struct run *run = array_push(reader->input->budget, &reader->runs);
    *run = (struct run){.name = text_copy(reader->input->budget, name)};
    forget_columns(run);
    return run;
}

/* A run's settings stand in its row, with nothing between them, or on the lines below. */
static int read_settings(struct reader *reader, struct text line, struct error *error)
{
    struct text rest = text_trim(line);
    if (take_prefix(&rest, "|") || take_prefix(&rest, "\""))
        rest = text_trim(rest);
    if (take_prefix(&rest, "Run ")) {
        size_t length = 0;
        while (length < rest.length && !strchr("|\t;,\":", rest.bytes[length]))
            length++;
        bool is_setting = text_starts_with(text_skip(rest, length), ":"); /* "Run Command: " */
        if (!is_setting && !find_run(reader, text_trim(text_head(rest, length)), error))
            return -E2BIG;
    }
    if (reader->runs.count) {
        struct run *run = &reader->runs.items[reader->runs.count - 1];
        id_after(line, "Number processes:", &run->processes);
        id_after(line, "OMP_NUM_THREADS:", &run->threads_each);
    }
    return 0;
}

static int read_header(struct reader *reader, struct error *error)
{
    array_each (run, &reader->runs)
        forget_columns(run);
    reader->last_column = 0;
    for (size_t column = 0; column < reader->csv.names.count; column++) {
        struct text name = reader->csv.names.items[column];
        const struct heading *heading = take_heading(&name);
        if (!heading)
            continue;
        struct run *run = !name.length && reader->runs.count ? reader->runs.items : find_run(reader, name, error);
        if (!run)
            return -E2BIG;
        if (heading->for_loops || run->loop_columns[heading->figure] == NO_COLUMN)
            run->loop_columns[heading->figure] = column;
        if (!heading->for_loops)
            run->columns[heading->figure] = column;
        reader->last_column = column;
    }

    /* Later runs list only what differs from the first. */
    const struct run *first = reader->runs.items;
    array_each (run, &reader->runs) {
        uint32_t processes = run->processes ? run->processes : MAX(first->processes, 1);
        uint32_t threads_each = run->threads_each ? run->threads_each : first->threads_each;
        run->totals.workers = (uint32_t)MIN((uint64_t)processes * threads_each, UINT32_MAX);
        if ((run->columns[MAQAO_COVERAGE_PCT] == NO_COLUMN) != (run->columns[MAQAO_WALL_S] == NO_COLUMN))
            return error_set(error, EINVAL, "run %s needs both its Coverage and its Time w.r.t. Wall Time column",
                             run->name);
    }
    return 0;
}

static bool is_shown(const struct run *run)
{
    return run->columns[MAQAO_COVERAGE_PCT] != NO_COLUMN;
}

static bool is_figure(struct text cell)
{
    struct number number;
    return cell.length && number_parse(cell, true, &number) != NUMBER_INVALID;
}

/* Moves figures back under their headings: a pasted page lacks empty cells, and a name such as operator| splits into
 * several. False if the row was rejected. */
static bool realign(struct reader *reader)
{
    struct csv *csv = &reader->csv;
    text_list *cells = &csv->cells;
    size_t name = csv->columns[FIELD_NAME], wanted = MAX(name, csv->columns[FIELD_MODULE]) + 1, found = name + 1;
    while (found < cells->count && !is_figure(cells->items[found]))
        found++;
    size_t count = cells->count - MIN(found, cells->count);
    if (found > wanted && csv->separator == '|' && count) {
        reader->joined_name.length = 0;
        for (size_t part = name; part < found - 1; part++) {
            struct text text = cells->items[part];
            take_suffix(&text, "\\");
            buffer_printf(&reader->joined_name, "%s%.*s", part > name ? "|" : "", TEXT_ARGS(text));
        }
        cells->items[name] = buffer_text(&reader->joined_name);
        cells->items[wanted - 1] = cells->items[found - 1];
    } else if (found > wanted) {
        found = wanted;
        count = cells->count - wanted;
    }
    if (count && found != wanted) {
        array_reserve(csv->budget, cells, wanted + count);
        memmove(cells->items + wanted, cells->items + found, count * sizeof *cells->items);
        cells->count = wanted + count;
        for (size_t gap = found; gap < wanted; gap++)
            cells->items[gap] = TEXT("");
    }
    if (csv_cell(csv, reader->last_column).length)
        return true;
    input_reject(reader->input, "wrong number of fields", "row has too few figures");
    return false;
}

/* MAQAO truncates long names with "...", which no demangler accepts. This decodes the start: "_ZN4grid4CellIiLi3E..."
 * becomes "grid::Cell<iLi3E...>". */
static void append_name(struct buffer *out, struct text name)
{
    struct text rest = name;
    size_t start = out->length;
    if (text_ends_with(name, "...") && take_prefix(&rest, "_Z")) {
        while (rest.length && strchr("ZNKL", rest.bytes[0]))
            rest = text_skip(rest, 1);
        if (take_prefix(&rest, "St"))
            buffer_printf(out, "std");
        for (uint32_t length; take_id(&rest, &length); rest = text_skip(rest, length)) {
            buffer_append(out, "::", out->length > start ? strlen("::") : 0);
            buffer_append(out, rest.bytes, MIN(length, rest.length));
        }
    }
    if (out->length == start) {
        buffer_append(out, name.bytes, name.length);
    } else if (rest.length) {
        rest = text_skip(rest, rest.bytes[0] == 'I');
        buffer_append(out, "<", 1);
        buffer_append(out, rest.bytes, rest.length);
        buffer_append(out, ">", 1);
    }
}

static void keep_function(struct reader *reader, struct text name, uint64_t key)
{
    struct text module = csv_field(&reader->csv, FIELD_MODULE);
    reader->function_name.length = reader->function_module.length = 0;
    append_name(&reader->function_name, name);
    buffer_append(&reader->function_module, module.bytes, module.length);
    struct listed_site function = {
        .key = key, .name = buffer_text(&reader->function_name), .module = buffer_text(&reader->function_module)};
    reader->function = profile_describe(reader->input, &function);
}

/* "Loop 768 - ForEach.hpp:202-279 - picongpu [...]", in which the source may be missing. */
static bool parse_loop(struct text name, struct listed_site *loop)
{
    struct text rest = name;
    uint32_t number;
    if (!take_prefix(&rest, "Loop ") || !take_id(&rest, &number))
        return false;
    loop->name = text_head(name, name.length - rest.length);
    if (take_prefix(&rest, " - "))
        take_through(&rest, " - ", &loop->source);
    return true;
}

static void add_row(struct reader *reader, const struct listed_site *loop)
{
    struct input *input = reader->input;
    array_each (run, &reader->runs) {
        if (!is_shown(run))
            continue;
        uint64_t weight_ns = maqao_run_weigh(&run->totals, &run->row, loop ? SITE_LOOP : SITE_FUNCTION);
        if (!weight_ns && run->row.figures[MAQAO_THREADS] < 1)
            continue;
        input_select_run(input, text_of(run->name));
        uint32_t site =
            loop ? profile_loop_of(input, &reader->function, loop) : batcher_site(input->batcher, &reader->function);
        maqao_add_summary(input, site, weight_ns, &run->row);
    }
}

static bool read_figures(struct reader *reader, bool is_loop)
{
    array_each (run, &reader->runs)
        if (!maqao_row_read(&reader->csv, reader->input, is_loop ? run->loop_columns : run->columns, &run->row))
            return false;
    return true;
}

static void read_row(struct reader *reader)
{
    bool marked;
    struct text name = maqao_without_marker(csv_field(&reader->csv, FIELD_NAME), &marked);
    bool is_rule = text_starts_with(name, "--") || text_starts_with(name, ":-");
    if (is_rule || (!marked && reader->csv.cells.count == 1))
        return;

    bool aligned = realign(reader);
    name = maqao_without_marker(csv_field(&reader->csv, FIELD_NAME), &(bool){false});
    struct listed_site loop = {.key = text_hash(name, ++reader->row_count)};
    bool is_loop = parse_loop(name, &loop);
    if (!is_loop)
        reader->function.key = 0;
    if (!aligned || !read_figures(reader, is_loop))
        return;
    if (!is_loop)
        keep_function(reader, name, loop.key);
    if (reader->function.key)
        add_row(reader, is_loop ? &loop : NULL);
    else
        input_reject(reader->input, "loop without a function", "no function was read above this loop");
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    int kind = csv_read_line(&reader->csv, reader->input, line, error);
    if (kind == CSV_HEADER)
        return read_header(reader, error);
    if (kind == CSV_ROW)
        read_row(reader);
    else if (kind == CSV_NOTHING && !reader->csv.separator)
        return read_settings(reader, line, error);
    return MIN(kind, 0);
}

static int flush(void *state, struct error *error)
{
    (void)error;
    struct reader *reader = state;
    array_each (run, &reader->runs) {
        if (is_shown(run)) {
            input_select_run(reader->input, text_of(run->name));
            maqao_end_summary(reader->input, &run->totals);
        }
    }
    return 0;
}

const struct format maqao_functions_format = {
    .title = "MAQAO function table",
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .line = read_line,
    .flush = flush,
};
