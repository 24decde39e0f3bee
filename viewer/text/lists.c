#include "viewer/text/lists.h"

#include "proto/records.h"
#include "viewer/text/sections.h"

enum trait { SEVERAL_THREADS = 1, SEVERAL_NODES = 2, SEVERAL_PROCESSES = 4, UNTIMED = 8, LISTING = 16, IN_SITES = 32 };

/* A short report shows the loops that hold this much of their function: of the first function that has any, and of
 * those with this much of the job. */
static const double NOTABLE_LOOP_SHARE = 0.1, NOTABLE_FUNCTION_PCT = 5;

/* Peers are even if none has this load. Of a long list, a short report shows only so many below it. */
static const double NOTABLE_LOAD = 1.05;
enum { EVEN_ROWS_SHOWN = 3 };

static const struct table_column job_columns[] = {
    {"JOB", CELL_PATH, .key = "name"},
    {"STATE", CELL_TEXT, .key = "state", .needs = LISTING},
    {"STARTED", CELL_DATE, .key = "started", .needs = LISTING},
    {"WORKERS", CELL_AMOUNT, .key = "summary", .inner_key = "threads", .hides_zeros = true},
    {"ELAPSED", CELL_TIME, .key = "summary", .inner_key = "elapsed_ns", .spare = 2},
    {"CPU TIME", CELL_TIME, .key = "summary", .inner_key = "cpu_ns", .spare = 4, .hides_zeros = true},
    {"WAITING", CELL_PERCENT, .key = "summary", .inner_key = "wait_pct", .spare = 4, .hides_zeros = true},
    {"BALANCE", CELL_FRACTION, .key = "summary", .inner_key = "load_balance", .spare = 1},
    {"GPU TIME", CELL_TIME, .key = "summary", .inner_key = "gpu_ns", .spare = 4, .hides_zeros = true},
    {"DIRECTORY", CELL_PATH, .key = "dir", .spare = 3},
};

static const struct table_column function_columns[] = {
    {"FUNCTION", CELL_SITE, .key = "name"},
    {"MODULE", CELL_TEXT, .key = "module", .spare = 4},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct"},
    {"TIME", CELL_TIME, .key = "time_ns", .spare = 2},
    {"COUNT", CELL_AMOUNT, .key = "weight", .spare = 2, .needs = UNTIMED},
    {"ERROR", CELL_ERROR, .key = "error_ns", .spare = 1},
    {"MAX", CELL_TIME, .key = "max_ns", .spare = 5, .needs = SEVERAL_THREADS},
    {"IMBALANCE", CELL_IMBALANCE, .key = "imbalance", .spare = 1, .needs = SEVERAL_THREADS},
    {"CPI", CELL_DECIMAL, .key = "metrics", .inner_key = "cpi", .spare = 2},
    {"VECTOR", CELL_VECTOR, .key = "vector_pct", .spare = 2},
    {"THREADS", CELL_AMOUNT, .key = "threads", .spare = 6, .needs = SEVERAL_THREADS},
    {"SLOWEST", CELL_THREAD, .key = "slowest", .spare = 8, .needs = SEVERAL_THREADS},
    {"SOURCE", CELL_TEXT, .key = "source", .spare = 7},
    {"INLINED FROM", CELL_TEXT, .key = "inlined_from", .spare = 7},
};

static const struct table_column region_columns[] = {
    {"REGION", CELL_TEXT, .key = "name"},
    {"TIME", CELL_TIME, .key = "time_ns"},
    {"ERROR", CELL_ERROR, .key = "error_ns", .spare = 1},
    {"CALLS", CELL_AMOUNT, .key = "calls", .spare = 1},
    {"MEAN", CELL_TIME, .key = "mean_ns", .spare = 2},
    {"MAX", CELL_TIME, .key = "max_ns", .spare = 4, .needs = SEVERAL_THREADS},
    {"IMBALANCE", CELL_IMBALANCE, .key = "imbalance", .spare = 1, .needs = SEVERAL_THREADS},
    {"THREADS", CELL_AMOUNT, .key = "threads", .spare = 3, .needs = SEVERAL_THREADS},
    {"SLOWEST", CELL_THREAD, .key = "slowest", .spare = 5, .needs = SEVERAL_THREADS},
};

static const struct table_column kernel_columns[] = {
    {"KERNEL", CELL_SITE, .key = "name"},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct"},
    {"TIME", CELL_TIME, .key = "time_ns", .hides_zeros = true},
    {"ERROR", CELL_ERROR, .key = "error_ns", .spare = 1},
    {"CALLS", CELL_AMOUNT, .key = "calls", .spare = 1},
    {"MEAN", CELL_TIME, .key = "mean_ns", .spare = 3, .hides_zeros = true},
    {"MIN", CELL_TIME, .key = "min_ns", .spare = 5, .hides_zeros = true},
    {"MAX", CELL_TIME, .key = "max_ns", .spare = 4, .hides_zeros = true},
    {"L2 HITS", CELL_PERCENT, .key = "metrics", .inner_key = "hit_rate_pct", .spare = 2},
};

static const struct table_column device_columns[] = {
    {"GPU", CELL_TEXT, .key = "device"},
    {"NODE", CELL_TEXT, .key = "node", .needs = SEVERAL_NODES},
    {"RANK", CELL_ID, .key = "rank", .spare = 2},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"TIME", CELL_TIME, .key = "time_ns", .needs = IN_SITES},
    {"USEFUL", CELL_TIME, .key = "useful_ns"},
    {"WAITING", CELL_TIME, .key = "wait_ns", .spare = 1, .hides_zeros = true},
    {"CALLS", CELL_AMOUNT, .key = "calls", .spare = 4},
    {"L2 HITS", CELL_PERCENT, .key = "metrics", .inner_key = "hit_rate_pct", .spare = 3},
};

static const struct table_column thread_columns[] = {
    {"THREAD", CELL_TEXT, .key = "name"},
    {"NODE", CELL_TEXT, .key = "node", .spare = 3, .needs = SEVERAL_NODES},
    {"RANK", CELL_ID, .key = "rank"},
    {"PID", CELL_ID, .key = "pid", .spare = 6, .needs = SEVERAL_PROCESSES},
    {"TID", CELL_ID, .key = "tid"},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"TIME", CELL_TIME, .key = "cpu_ns", .spare = 1, .needs = IN_SITES},
    {"USEFUL", CELL_TIME, .key = "useful_ns", .spare = 1},
    {"WAITING", CELL_TIME, .key = "wait_ns", .spare = 2, .hides_zeros = true},
    {"SHARE", CELL_PERCENT, .key = "share_pct", .spare = 4},
    {"CPI", CELL_DECIMAL, .key = "metrics", .inner_key = "cpi", .spare = 5},
};

/* Of a rank or a node. */
/* clang-format off */
#define GROUP_COLUMNS \
    {"LOAD", CELL_LOAD, .key = "load"}, \
    {"WORKERS", CELL_AMOUNT, .key = "threads", .spare = 3}, \
    {"TIME", CELL_TIME, .key = "cpu_ns", .needs = IN_SITES}, \
    {"USEFUL", CELL_TIME, .key = "useful_ns"}, \
    {"WAITING", CELL_TIME, .key = "wait_ns", .hides_zeros = true}, \
    {"GPU TIME", CELL_TIME, .key = "gpu_ns", .spare = 1, .hides_zeros = true}
/* clang-format on */

static const struct table_column rank_columns[] = {
    {"RANK", CELL_ID, .key = "rank"},
    {"NODE", CELL_TEXT, .key = "node", .spare = 2, .needs = SEVERAL_NODES},
    GROUP_COLUMNS,
};

static const struct table_column node_columns[] = {
    {"NODE", CELL_TEXT, .key = "name"},
    GROUP_COLUMNS,
    {"COVERED", CELL_TIME, .key = "covered_ns", .spare = 2},
};

static const struct table_column history_columns[] = {
    {"FROM", CELL_CLOCK, .key = "from"},
    {"TO", CELL_CLOCK, .key = "to"},
    {"USEFUL", CELL_TIME, .key = "useful_ns"},
    {"WAITING", CELL_TIME, .key = "wait_ns", .hides_zeros = true},
    {"GPU TIME", CELL_TIME, .key = "gpu_ns", .hides_zeros = true},
    {"BALANCE", CELL_FRACTION, .key = "load_balance", .needs = SEVERAL_THREADS},
};

const struct list_spec list_specs[] = {
    [LIST_FUNCTIONS] = {"functions", "function", function_columns, COUNT_OF(function_columns)},
    [LIST_REGIONS] = {"regions", "region", region_columns, COUNT_OF(region_columns)},
    [LIST_KERNELS] = {"kernels", "kernel", kernel_columns, COUNT_OF(kernel_columns)},
    [LIST_DEVICES] = {"devices", "GPU", device_columns, COUNT_OF(device_columns)},
    [LIST_NODES] = {"nodes", "node", node_columns, COUNT_OF(node_columns)},
    [LIST_RANKS] = {"ranks", "rank", rank_columns, COUNT_OF(rank_columns)},
    [LIST_THREADS] = {"threads", "thread", thread_columns, COUNT_OF(thread_columns)},
    [LIST_HISTORY] = {"history", "stretch", history_columns, COUNT_OF(history_columns)},
    [LIST_JOBS] = {"jobs", "job", job_columns, COUNT_OF(job_columns)},
};

/* They have none when they are narrowed to some sites. */
static bool has_useful_times(const msgpack_object *job, const char *list)
{
    return field(item_at(field(job, list), 0), "useful_ns");
}

static unsigned traits_of(const msgpack_object *job)
{
    const msgpack_object *summary = field(job, "summary");
    struct text unit = text_at(job, "unit");
    return (number_at(summary, "threads") != 1 ? SEVERAL_THREADS : 0U) |
           (number_at(summary, "nodes") > 1 ? SEVERAL_NODES : 0U) |
           (number_at(summary, "processes") > 1 ? SEVERAL_PROCESSES : 0U) |
           (has_useful_times(job, "threads") || has_useful_times(job, "devices") ? 0U : IN_SITES) |
           (text_is(unit, "ns") || text_is(unit, "shares") ? 0U : UNTIMED) |
           (field(item_at(field(job, "jobs"), 0), "served") ? LISTING : 0U);
}

struct text_table list_table(const msgpack_object *job, enum list list)
{
    return (struct text_table){list_specs[list].columns, list_specs[list].column_count, .traits = traits_of(job)};
}

bool list_names_sites(const msgpack_object *sites)
{
    return item_count(sites) > 1 ||
           (item_count(sites) && !text_is(text_at(item_at(sites, 0), "name"), OTHER_SITE_NAME));
}

/* With the loops inside it, which follow it in the list. */
static double nest_coverage_pct(const msgpack_object *loops, size_t index)
{
    double depth = number_at(item_at(loops, index), "depth"), coverage_pct = 0;
    do
        coverage_pct += number_at(item_at(loops, index++), "coverage_pct");
    while (number_at(item_at(loops, index), "depth") > depth);
    return coverage_pct;
}

size_t list_add_loops(struct text_table *table, const msgpack_object *function, double least_share)
{
    const msgpack_object *loops = field(function, "loops");
    size_t left_out = 0, index = 0;
    each_item (loop, loops)
        if (nest_coverage_pct(loops, index++) < least_share * number_at(function, "coverage_pct"))
            left_out++;
        else
            table_add(table, loop, (unsigned)as_uint(field(loop, "depth"), 1));
    return left_out;
}

void draw_omitted(struct canvas *canvas, double count, const char *noun)
{
    if (!(count > 0))
        return;
    canvas_printf(canvas, STYLE_FAINT, " … and %s more %s%s", amount_label(count).text, noun, count == 1 ? "" : "s");
    canvas_end_line(canvas);
}

void draw_note(struct canvas *canvas, const char *note)
{
    canvas_indent(canvas, 1);
    canvas_flow(canvas, STYLE_FAINT, "%s", note);
    canvas_end_line(canvas);
}

static double omitted_from(const msgpack_object *job, enum list list)
{
    return fmax(number_at(field(job, "omitted"), list_specs[list].key), 0);
}

void draw_list_notes(struct canvas *canvas, const msgpack_object *job, enum list list, size_t also_omitted)
{
    bool has_noise = false, has_error = false;
    each_item (row, list_rows(job, list)) {
        has_noise |= as_bool(field(row, "imbalance_within_noise"));
        has_error |= number_at(row, "error_ns") > 0;
    }
    draw_omitted(canvas, omitted_from(job, list) + (double)also_omitted, list_specs[list].noun);
    if (has_noise && traits_of(job) & SEVERAL_THREADS)
        draw_note(canvas, "~ within sampling noise");
    if (has_error)
        draw_note(canvas, "ERROR: up to this much more went to (other), to stay within --memory");
}

void draw_brief_list(struct canvas *canvas, const msgpack_object *job, enum list list)
{
    table_draw_list(list_table(job, list), canvas, list_rows(job, list));
}

void draw_site_list(struct canvas *canvas, const msgpack_object *job, enum list list, bool has_all_loops)
{
    if (!list_names_sites(list_rows(job, list)))
        return;
    struct text_table table = list_table(job, list);
    bool has_folded = false, has_opened = false;
    each_item (row, list_rows(job, list)) {
        size_t index = table.rows.count;
        bool is_open = !has_opened || number_at(row, "coverage_pct") >= NOTABLE_FUNCTION_PCT;
        table_add(&table, row, 0);
        if (list_add_loops(&table, row, has_all_loops ? 0 : is_open ? NOTABLE_LOOP_SHARE : INFINITY)) {
            table.rows.items[index].mark = '+';
            has_folded = true;
        }
        has_opened |= table.rows.count > index + 1;
    }
    canvas_end_line(canvas);
    table_draw(&table, canvas);
    draw_list_notes(canvas, job, list, 0);
    if (has_folded)
        draw_note(canvas, "+ has more loops; --site NAME or --top all shows them");
}

static bool is_even(const msgpack_object *job, enum list list)
{
    each_item (row, list_rows(job, list))
        if (!(fabs(number_at(row, "load") - 1) < NOTABLE_LOAD - 1))
            return false;
    return list != LIST_THREADS;
}

static void draw_peer_list(struct canvas *canvas, const msgpack_object *job, enum list list, bool is_short)
{
    struct text_table table = list_table(job, list);
    size_t even_count = 0;
    each_item (row, list_rows(job, list))
        if (!is_short || omitted_from(job, list) == 0 || number_at(row, "load") >= NOTABLE_LOAD ||
            even_count++ < EVEN_ROWS_SHOWN)
            table_add(&table, row, 0);
    size_t left_out = item_count(list_rows(job, list)) - table.rows.count;
    canvas_end_line(canvas);
    table_draw(&table, canvas);
    draw_list_notes(canvas, job, list, left_out);
}

void draw_peer_lists(struct canvas *canvas, const msgpack_object *job, bool is_short)
{
    struct label even[LIST_COUNT];
    size_t even_count = 0;
    for (enum list list = LIST_DEVICES; list <= LIST_THREADS; list++) {
        double count = (double)item_count(list_rows(job, list)) + omitted_from(job, list);
        if (count < 2) /* one says nothing that the headline has not */
            continue;
        if (is_short && is_even(job, list))
            even[even_count++] = counted_label(count, list_specs[list].noun);
        else
            draw_peer_list(canvas, job, list, is_short);
    }
    if (!even_count)
        return;
    canvas_heading(canvas, "EVEN");
    for (size_t i = 0; i < even_count; i++)
        canvas_item(canvas, STYLE_PLAIN, "%s", even[i].text);
    canvas_item(canvas, STYLE_FAINT, "none is 5%% above the mean of its kind");
    canvas_end_line(canvas);
}
