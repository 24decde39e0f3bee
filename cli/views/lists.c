/* Which columns each list of a snapshot gets. */
#include "cli/views/sections.h"
#include "cli/views/table.h"

enum trait { SEVERAL_THREADS = 1, SEVERAL_NODES = 2, SEVERAL_PROCESSES = 4, UNTIMED = 8, LISTING = 16 };

/* A short report shows the loops that hold this much of their function. */
static const double NOTABLE_LOOP_SHARE = 0.1;

static const struct column job_columns[] = {
    {"JOB", CELL_TEXT, .key = "name"},
    {"STATE", CELL_TEXT, .key = "state", .needs = LISTING},
    {"STARTED", CELL_DATE, .key = "started", .needs = LISTING},
    {"WORKERS", CELL_AMOUNT, .key = "summary", .inner_key = "threads"},
    {"ELAPSED", CELL_TIME, .key = "summary", .inner_key = "elapsed_ns", .spare = 2},
    {"CPU TIME", CELL_TIME, .key = "summary", .inner_key = "cpu_ns", .spare = 4},
    {"WAITING", CELL_PERCENT, .key = "summary", .inner_key = "wait_pct", .spare = 4},
    {"BALANCE", CELL_FRACTION, .key = "summary", .inner_key = "load_balance", .spare = 1},
    {"GPU TIME", CELL_TIME, .key = "summary", .inner_key = "gpu_ns", .spare = 4},
    {"DIRECTORY", CELL_PATH, .key = "dir", .spare = 3},
};

static const struct column function_columns[] = {
    {"FUNCTION", CELL_SITE, .key = "name"},
    {"MODULE", CELL_TEXT, .key = "module", .spare = 4},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct"},
    {"TIME", CELL_TIME, .key = "time_ns", .spare = 3},
    {"COUNT", CELL_AMOUNT, .key = "weight", .spare = 3, .needs = UNTIMED},
    {"ERROR", CELL_ERROR, .key = "error_ns", .spare = 1},
    {"MAX", CELL_TIME, .key = "max_ns", .spare = 5, .needs = SEVERAL_THREADS},
    {"IMBALANCE", CELL_IMBALANCE, .key = "imbalance", .spare = 1, .needs = SEVERAL_THREADS},
    {"CPI", CELL_AMOUNT, .key = "metrics", .inner_key = "cpi", .spare = 2},
    {"THREADS", CELL_AMOUNT, .key = "threads", .spare = 6, .needs = SEVERAL_THREADS},
    {"SLOWEST", CELL_THREAD, .key = "slowest", .spare = 8, .needs = SEVERAL_THREADS},
    {"SOURCE", CELL_TEXT, .key = "source", .spare = 7},
};

static const struct column kernel_columns[] = {
    {"KERNEL", CELL_SITE, .key = "name"},
    {"COVERAGE", CELL_SHARE, .key = "coverage_pct"},
    {"TIME", CELL_TIME, .key = "time_ns"},
    {"ERROR", CELL_ERROR, .key = "error_ns", .spare = 1},
    {"CALLS", CELL_AMOUNT, .key = "calls", .spare = 1},
    {"MEAN", CELL_TIME, .key = "mean_ns", .spare = 3},
    {"MIN", CELL_TIME, .key = "min_ns", .spare = 5},
    {"MAX", CELL_TIME, .key = "max_ns", .spare = 4},
    {"L2 HITS", CELL_PERCENT, .key = "metrics", .inner_key = "hit_rate_pct", .spare = 2},
};

static const struct column device_columns[] = {
    {"GPU", CELL_TEXT, .key = "device"},
    {"NODE", CELL_TEXT, .key = "node", .needs = SEVERAL_NODES},
    {"RANK", CELL_ID, .key = "rank", .spare = 2},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"USEFUL", CELL_TIME, .key = "useful_ns"},
    {"WAITING", CELL_TIME, .key = "wait_ns", .spare = 1},
    {"CALLS", CELL_AMOUNT, .key = "calls", .spare = 4},
    {"L2 HITS", CELL_PERCENT, .key = "metrics", .inner_key = "hit_rate_pct", .spare = 3},
};

static const struct column thread_columns[] = {
    {"THREAD", CELL_TEXT, .key = "name"},
    {"NODE", CELL_TEXT, .key = "node", .spare = 3, .needs = SEVERAL_NODES},
    {"RANK", CELL_ID, .key = "rank"},
    {"PID", CELL_ID, .key = "pid", .spare = 6, .needs = SEVERAL_PROCESSES},
    {"TID", CELL_ID, .key = "tid"},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"USEFUL", CELL_TIME, .key = "useful_ns", .spare = 1},
    {"WAITING", CELL_TIME, .key = "wait_ns", .spare = 2},
    {"SHARE", CELL_PERCENT, .key = "share_pct", .spare = 4},
    {"CPI", CELL_AMOUNT, .key = "metrics", .inner_key = "cpi", .spare = 5},
};

static const struct column rank_columns[] = {
    {"RANK", CELL_ID, .key = "rank"},
    {"NODE", CELL_TEXT, .key = "node", .spare = 2, .needs = SEVERAL_NODES},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"WORKERS", CELL_AMOUNT, .key = "threads", .spare = 3},
    {"USEFUL", CELL_TIME, .key = "useful_ns"},
    {"WAITING", CELL_TIME, .key = "wait_ns"},
    {"GPU TIME", CELL_TIME, .key = "gpu_ns", .spare = 1},
};

static const struct column node_columns[] = {
    {"NODE", CELL_TEXT, .key = "name"},
    {"LOAD", CELL_LOAD, .key = "load"},
    {"WORKERS", CELL_AMOUNT, .key = "threads", .spare = 3},
    {"USEFUL", CELL_TIME, .key = "useful_ns"},
    {"WAITING", CELL_TIME, .key = "wait_ns"},
    {"GPU TIME", CELL_TIME, .key = "gpu_ns", .spare = 1},
    {"COVERED", CELL_TIME, .key = "covered_ns", .spare = 2},
};

static unsigned traits_of(const msgpack_object *job)
{
    const msgpack_object *summary = field(job, "summary");
    struct text unit = text_at(job, "unit");
    return (number_at(summary, "threads") != 1 ? SEVERAL_THREADS : 0U) |
           (number_at(summary, "nodes") > 1 ? SEVERAL_NODES : 0U) |
           (number_at(summary, "processes") > 1 ? SEVERAL_PROCESSES : 0U) |
           (text_is(unit, "ns") || text_is(unit, "shares") ? 0U : UNTIMED);
}

static void draw_list(struct canvas *canvas, struct table table, const msgpack_object *list)
{
    if (item_count(list))
        canvas_end_line(canvas);
    table_draw_list(table, canvas, list);
}

void draw_omitted(struct canvas *canvas, const msgpack_object *job, const char *key, const char *noun)
{
    double count = number_at(field(job, "omitted"), key);
    if (!(count > 0))
        return;
    canvas_printf(canvas, STYLE_FAINT, " … and %s more %s%s", amount_label(count).text, noun, count == 1 ? "" : "s");
    canvas_end_line(canvas);
}

void draw_jobs(struct canvas *canvas, const msgpack_object *jobs)
{
    draw_list(canvas, TABLE_OF(job_columns, 0), jobs);
}

void draw_job_listing(struct canvas *canvas, const msgpack_object *jobs)
{
    table_draw_list(TABLE_OF(job_columns, LISTING), canvas, jobs);
}

static void draw_note(struct canvas *canvas, const char *note)
{
    canvas_indent(canvas, 1);
    canvas_flow(canvas, STYLE_FAINT, "%s", note);
    canvas_end_line(canvas);
}

static void draw_error_note(struct canvas *canvas, const msgpack_object *sites)
{
    each_item (site, sites)
        if (number_at(site, "error_ns") > 0) {
            draw_note(canvas, "ERROR: up to this much more went to (other), to stay within --memory");
            return;
        }
}

void draw_functions(struct canvas *canvas, const msgpack_object *job, size_t top, bool is_brief)
{
    struct table table = TABLE_OF(function_columns, traits_of(job));
    bool has_noise = false;
    each_item (function, field(job, "functions")) {
        table_add(&table, function, 0);
        has_noise |= as_bool(field(function, "imbalance_within_noise"));
        double least_pct = top == TOP_ALL ? 0 : NOTABLE_LOOP_SHARE * number_at(function, "coverage_pct");
        each_item (loop, is_brief ? NULL : field(function, "loops"))
            if (number_at(loop, "coverage_pct") >= least_pct)
                table_add(&table, loop, (unsigned)as_uint(field(loop, "depth"), 1));
    }
    if (table.rows.count && !is_brief)
        canvas_end_line(canvas);
    table_draw(&table, canvas);
    if (is_brief)
        return;
    draw_omitted(canvas, job, "functions", "function");
    if (has_noise && table.traits & SEVERAL_THREADS)
        draw_note(canvas, "~ within sampling noise");
    draw_error_note(canvas, field(job, "functions"));
}

void draw_kernels(struct canvas *canvas, const msgpack_object *job, bool is_brief)
{
    if (is_brief) {
        table_draw_list(TABLE_OF(kernel_columns, 0), canvas, field(job, "kernels"));
        return;
    }
    draw_list(canvas, TABLE_OF(kernel_columns, 0), field(job, "kernels"));
    draw_omitted(canvas, job, "kernels", "kernel");
    draw_error_note(canvas, field(job, "kernels"));
}

/* A list of one says nothing that the headline has not. */
static void draw_peers(struct canvas *canvas, struct table table, const msgpack_object *job, const char *key,
                       const char *noun)
{
    if (item_count(field(job, key)) < 2 && !(number_at(field(job, "omitted"), key) > 0))
        return;
    draw_list(canvas, table, field(job, key));
    draw_omitted(canvas, job, key, noun);
}

void draw_devices(struct canvas *canvas, const msgpack_object *job)
{
    draw_peers(canvas, TABLE_OF(device_columns, traits_of(job)), job, "devices", "GPU");
}

void draw_workers(struct canvas *canvas, const msgpack_object *job)
{
    unsigned traits = traits_of(job);
    draw_peers(canvas, TABLE_OF(node_columns, traits), job, "nodes", "node");
    draw_peers(canvas, TABLE_OF(rank_columns, traits), job, "ranks", "rank");
    draw_peers(canvas, TABLE_OF(thread_columns, traits), job, "threads", "thread");
}
