/* The topology page of a MAQAO ONE View report: for each run a tree of nodes, cores, PUs and threads, each with its
 * share of its parent, and no seconds. */
#include "agent/readers/maqao/maqao.h"

#define WHOLE_WEIGHT 1e12
#define WHOLES_PER_BILLIONTH_PCT 1e-11

enum { FIELD_ID, FIELD_SHARE };

static const struct field fields[] = {
    [FIELD_ID] = {{"ID"}, .required = true},
    [FIELD_SHARE] = {{"%(Time)"}, .required = true},
};
static const struct csv_layout layout = {fields, COUNT_OF(fields), .separators = "\t|;,", .ragged = true};

enum level { LEVEL_NODE, LEVEL_CORE, LEVEL_PU, LEVEL_THREAD };

struct reader {
    struct maqao_tree tree;
    uint32_t depth;              /* how many levels of the latest branch are known */
    double shares[LEVEL_THREAD]; /* of the whole run, along that branch */
    uint32_t numbers[LEVEL_THREAD];

    /* Threads under 1% of the busiest are left out, but the OpenMP numbers of the others show some of them. */
    uint64_t workers_elsewhere, workers_on_node;
};

static bool recognise(const struct preview *preview)
{
    return csv_has_header(&layout, preview->head);
}

static void *create(struct input *input)
{
    return maqao_tree_create(input, &layout, sizeof(struct reader));
}

static void describe_run(struct reader *reader)
{
    struct run_facts facts = {
        .unit = TEXT("shares"), .workers = reader->workers_elsewhere + reader->workers_on_node, .partial = true};
    batcher_describe_run(reader->tree.input->batcher, &facts);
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
    maqao_tree_select_node(&reader->tree, name);
    reader->workers_elsewhere += reader->workers_on_node;
    reader->workers_on_node = 0;
    describe_run(reader);
}

static void add_thread(struct reader *reader, struct text name, uint32_t tid, double share)
{
    struct input *input = reader->tree.input;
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

/* False if the row was rejected. */
static bool read_share(struct reader *reader, struct text name, enum level level, double *share)
{
    struct number number;
    enum number_status status =
        csv_number(&reader->tree.csv, reader->tree.input, reader->tree.csv.columns[FIELD_SHARE], &number);
    if (status == NUMBER_INVALID)
        return false;
    name = text_head(name, LABEL_LENGTH_MAX);
    if (status == NUMBER_ABSENT || number.whole > 100) {
        input_reject(reader->tree.input, "malformed number", "%.*s has no share from 0 to 100", TEXT_ARGS(name));
        return false;
    }
    if (level > reader->depth || (level == LEVEL_NODE && text_contains(name, TEXT(" #")))) {
        input_reject(reader->tree.input, "row out of place",
                     "%.*s does not fit the order node, core, PU, thread with TID", TEXT_ARGS(name));
        return false;
    }
    *share = (double)(number.whole * NANOS_PER_UNIT + number.billionths) * WHOLES_PER_BILLIONTH_PCT *
             (level ? reader->shares[level - 1] : 1);
    return true;
}

static void read_row(struct reader *reader)
{
    bool marked;
    struct text name = maqao_without_marker(csv_field(&reader->tree.csv, FIELD_ID), &marked);
    struct text cell = csv_field(&reader->tree.csv, FIELD_SHARE);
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
        batcher_describe_cpu(reader->tree.input->batcher,
                             &(struct cpu_place){.cpu = number, .core = reader->numbers[LEVEL_CORE]});
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    int kind = maqao_tree_read_line(&reader->tree, line, error);
    if (kind == CSV_HEADER)
        return end_run(reader, error);
    if (kind == CSV_ROW)
        read_row(reader);
    return MIN(kind, 0);
}

const struct format maqao_topology_format = {
    .title = "MAQAO topology table",
    .recognise = recognise,
    .create = create,
    .destroy = maqao_tree_destroy,
    .line = read_line,
    .flush = end_run,
};
