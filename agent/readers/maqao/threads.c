/* The other tree of MAQAO's topology page: for each run its nodes, processes and threads, each with its time. */
#include "agent/readers/maqao/maqao.h"

enum { FIELD_ID, FIELD_THREADS, FIELD_TIME };

static const struct field fields[] = {
    [FIELD_ID] = {{"ID"}, .required = true},
    [FIELD_THREADS] = {{"Observed Threads"}, .required = true},
    [FIELD_TIME] = {{"Time(s)", "Time (s)"}, .required = true},
};
static const struct csv_layout layout = {fields, COUNT_OF(fields), .separators = "\t|;,", .ragged = true};

struct reader {
    struct maqao_tree tree;
    uint32_t pid;
};

static bool recognise(const struct preview *preview)
{
    return csv_has_header(&layout, preview->head);
}

static void *create(struct input *input)
{
    return maqao_tree_create(input, &layout, sizeof(struct reader));
}

/* The counts before a thread's time are empty, and a copy of the page may lack them. */
static void add_thread(struct reader *reader, struct text name, uint32_t tid)
{
    const struct csv *csv = &reader->tree.csv;
    struct input *input = reader->tree.input;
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

static void read_row(struct reader *reader)
{
    struct input *input = reader->tree.input;
    bool marked;
    struct text name = maqao_without_marker(csv_field(&reader->tree.csv, FIELD_ID), &marked);
    uint32_t id;
    if (take_prefix(&name, "Node ")) {
        maqao_tree_select_node(&reader->tree, name);
        batcher_describe_run(input->batcher, &(struct run_facts){.cpu_time_only = true});
        reader->pid = 0;
    } else if (id_after(name, "PID", &id) || id_after(name, "Process", &id)) {
        reader->pid = id;
    } else if (reader->pid && (id_after(name, "TID", &id) || id_after(name, "Thread", &id))) {
        add_thread(reader, name, id);
    } else if (marked) {
        input_reject(input, "row out of place", "%.*s does not fit the order node, process, thread",
                     TEXT_ARGS(text_head(name, LABEL_LENGTH_MAX)));
    }
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    int kind = maqao_tree_read_line(&reader->tree, line, error);
    if (kind == CSV_ROW)
        read_row(reader);
    return MIN(kind, 0);
}

const struct format maqao_threads_format = {
    .title = "MAQAO table of threads",
    .recognise = recognise,
    .create = create,
    .destroy = maqao_tree_destroy,
    .line = read_line,
};
