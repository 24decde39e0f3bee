/* The topology page of a MAQAO ONE View report. It has two trees, in which each header begins a run:
 *
 *   shares  nodes, cores, PUs and threads, each with its share of its parent, and no seconds
 *   times   nodes, processes and threads, each with its time
 */
#include <errno.h>
#include <inttypes.h>

#include "agent/readers/maqao/maqao.h"

#define WHOLE_WEIGHT 1e12
#define WHOLES_PER_BILLIONTH_PCT 1e-11

enum { FIELD_ID, FIELD_SHARE, FIELD_THREADS = FIELD_SHARE, FIELD_TIME };

static const struct field share_fields[] = {
    [FIELD_ID] = {{"ID"}, .required = true},
    [FIELD_SHARE] = {{"%(Time)"}, .required = true},
};
static const struct field time_fields[] = {
    [FIELD_ID] = {{"ID"}, .required = true},
    [FIELD_THREADS] = {{"Observed Threads"}, .required = true},
    [FIELD_TIME] = {{"Time(s)", "Time (s)"}, .required = true},
};
static const struct csv_layout share_layout = {share_fields, COUNT_OF(share_fields), "\t|;,", .ragged = true};
static const struct csv_layout time_layout = {time_fields, COUNT_OF(time_fields), "\t|;,", .ragged = true};

enum level { LEVEL_NODE, LEVEL_CORE, LEVEL_PU, LEVEL_THREAD };

struct reader {
    struct input *input;
    struct csv csv;
    uint32_t run_count;
    uint32_t pid; /* of the latest process in the tree of times */

    uint32_t depth;              /* how many levels of the latest branch are known */
    double shares[LEVEL_THREAD]; /* of the whole run, along that branch */
    uint32_t numbers[LEVEL_THREAD];

    /* The page omits threads under 1% of the busiest; the others' OpenMP numbers reveal some. */
    uint64_t workers_elsewhere, workers_on_node;
};

static bool recognise_shares(const struct preview *preview)
{
    return csv_has_header(&share_layout, preview->head);
}

static bool recognise_times(const struct preview *preview)
{
    return csv_has_header(&time_layout, preview->head);
}

static void *create_for_shares(struct input *input)
{
    struct reader *reader = budget_alloc(input->budget, sizeof *reader);
    *reader = (struct reader){.input = input, .csv = csv_make(input->budget, &share_layout)};
    return reader;
}

static void *create_for_times(struct input *input)
{
    struct reader *reader = create_for_shares(input);
    reader->csv.layout = &time_layout;
    return reader;
}

static void destroy(void *state)
{
    struct reader *reader = state;
    csv_free(&reader->csv);
    budget_free(reader->input->budget, reader);
}

/* A pasted page lacks the runs' names, so use MAQAO's defaults. */
static void select_node(struct reader *reader, struct text node)
{
    struct buffer run = {.budget = reader->input->budget};
    buffer_printf(&run, "run_%" PRIu32, reader->run_count - 1);
    input_select_run(reader->input, buffer_text(&run));
    input_select_node(reader->input, node);
    buffer_free(&run);
}

static void describe_run(struct reader *reader)
{
    struct run_facts facts = {
        .unit = TEXT("shares"), .workers = reader->workers_elsewhere + reader->workers_on_node, .partial = true};
    batcher_describe_run(reader->input->batcher, &facts);
}

static int end_run(void *state, struct error *error)
{
    (void)error;
    struct reader *reader = state;
    if (reader->workers_on_node)
        describe_run(reader);
    reader->workers_elsewhere = reader->workers_on_node = reader->depth = 0;
    return 0;
}

static void begin_node(struct reader *reader, struct text name)
{
    select_node(reader, name);
    reader->workers_elsewhere += reader->workers_on_node;
    reader->workers_on_node = 0;
    describe_run(reader);
}

static void add_thread(struct reader *reader, struct text name, uint32_t tid, double share)
{
    struct input *input = reader->input;
    uint32_t number;
    if (id_after(name, "OMP #", &number))
        reader->workers_on_node = MAX(reader->workers_on_node, (uint64_t)number + 1);
    struct thread_record record = {.thread = profile_thread(input, 0, tid, profile_thread_name(name)),
                                   .site = profile_other_site(input),
                                   .has_cpu = true,
                                   .cpu = reader->numbers[LEVEL_PU],
                                   .weight = (uint64_t)(share * WHOLE_WEIGHT + 0.5)};
    batcher_add_thread(input->batcher, &record);
}

static enum level level_of(struct text name, uint32_t *number)
{
    if (take_prefix(&name, "core #") && take_id(&name, number))
        return LEVEL_CORE;
    if (take_prefix(&name, "PU #") && take_id(&name, number))
        return LEVEL_PU;
    return id_after(name, "TID", number) ? LEVEL_THREAD : LEVEL_NODE;
}

/* Sets `share`; false if rejected. */
static bool read_share(struct reader *reader, struct text name, enum level level, double *share)
{
    struct number number;
    enum number_status status = csv_number(&reader->csv, reader->input, reader->csv.columns[FIELD_SHARE], &number);
    if (status == NUMBER_INVALID)
        return false;
    name = text_head(name, LABEL_LENGTH_MAX);
    if (status == NUMBER_ABSENT || number.whole > 100) {
        input_reject(reader->input, "malformed number", "%.*s has no share from 0 to 100", TEXT_ARGS(name));
        return false;
    }
    if (level > reader->depth || (level == LEVEL_NODE && text_contains(name, TEXT(" #")))) {
        input_reject(reader->input, "row out of place", "%.*s does not fit the order node, core, PU, thread with TID",
                     TEXT_ARGS(name));
        return false;
    }
    *share = (double)(number.whole * NANOS_PER_UNIT + number.billionths) * WHOLES_PER_BILLIONTH_PCT *
             (level ? reader->shares[level - 1] : 1);
    return true;
}

static void read_share_row(struct reader *reader)
{
    bool marked;
    struct text name = maqao_without_marker(csv_field(&reader->csv, FIELD_ID), &marked);
    struct text cell = csv_field(&reader->csv, FIELD_SHARE);
    if (!marked && !(cell.length && is_digit(cell.bytes[0])))
        return; /* the page's other text */

    uint32_t number = 0;
    enum level level = level_of(name, &number);
    double share;
    if (!read_share(reader, name, level, &share)) {
        reader->depth = MIN(reader->depth, level);
        return;
    }
    if (level == LEVEL_THREAD) {
        add_thread(reader, name, number, share);
        return;
    }
    reader->shares[level] = share;
    reader->numbers[level] = number;
    reader->depth = level + 1;
    if (level == LEVEL_NODE)
        begin_node(reader, name);
    else if (level == LEVEL_PU)
        batcher_describe_cpu(reader->input->batcher,
                             &(struct cpu_place){.cpu = number, .core = reader->numbers[LEVEL_CORE]});
}

/* The time is the first filled cell after the id: a pasted page may lack empty cells. */
static void add_timed_thread(struct reader *reader, struct text name, uint32_t tid)
{
    const struct csv *csv = &reader->csv;
    struct input *input = reader->input;
    size_t column = csv->columns[FIELD_ID] + 1;
    while (column < csv->columns[FIELD_TIME] && !csv_cell(csv, column).length)
        column++;
    struct number seconds;
    struct thread_record record = {0};
    enum number_status status = csv_number(csv, input, column, &seconds);
    if (status == NUMBER_INVALID)
        return;
    if (status == NUMBER_ABSENT || !number_to_billionths(seconds, &record.weight)) {
        input_reject(input, "malformed number", "the thread has no time in seconds");
        return;
    }
    record.thread = profile_thread(input, reader->pid, tid, profile_thread_name(name));
    record.site = profile_other_site(input);
    batcher_add_thread(input->batcher, &record);
}

static void read_time_row(struct reader *reader)
{
    struct input *input = reader->input;
    bool marked;
    struct text name = maqao_without_marker(csv_field(&reader->csv, FIELD_ID), &marked);
    uint32_t id;
    if (take_prefix(&name, "Node ")) {
        select_node(reader, name);
        batcher_describe_run(input->batcher, &(struct run_facts){.cpu_time_only = true});
        reader->pid = 0;
    } else if (id_after(name, "PID", &id) || id_after(name, "Process", &id)) {
        reader->pid = id;
    } else if (reader->pid && (id_after(name, "TID", &id) || id_after(name, "Thread", &id))) {
        add_timed_thread(reader, name, id);
    } else if (marked) {
        input_reject(input, "row out of place", "%.*s does not fit the order node, process, thread",
                     TEXT_ARGS(text_head(name, LABEL_LENGTH_MAX)));
    }
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    int kind = csv_read_line(&reader->csv, reader->input, line, error);
    if (kind == CSV_HEADER)
        return reader->run_count++ == RUN_COUNT_MAX ? error_set(error, E2BIG, TOO_MANY_RUNS) : end_run(reader, error);
    if (kind == CSV_ROW)
        (reader->csv.layout == &share_layout ? read_share_row : read_time_row)(reader);
    return MIN(kind, 0);
}

const struct format maqao_topology_format = {
    .title = "MAQAO topology table",
    .recognise = recognise_shares,
    .create = create_for_shares,
    .destroy = destroy,
    .line = read_line,
    .flush = end_run,
};

const struct format maqao_threads_format = {
    .title = "MAQAO table of threads",
    .recognise = recognise_times,
    .create = create_for_times,
    .destroy = destroy,
    .line = read_line,
};
