/* The CSV files of MAQAO's lprof: functions and loops, for a whole run or for one thread, and samples by CPU. */
#include <dirent.h>

#include "agent/readers/maqao/maqao.h"
#include "base/paths.h"

enum { NAMES_MAX = 65536 }; /* tracked per file; later names are assumed unique */

/* The figures come first, in the order of enum maqao_figure. */
enum { FIELD_MODULE = MAQAO_FIGURE_COUNT, FIELD_NAME, FIELD_FUNCTION_ID, FIELD_LOOP_ID, FIELD_SOURCE, FIELD_COUNT };

/* The newest layout has each time twice, with and without the loops inside the row. Only the functions' inc_ shares add
 * up to 100%, and a loop's time is to leave out its inner loops. */
#define FIGURE_FIELDS(prefix)                                                                                      \
    [MAQAO_COVERAGE_PCT] = {{prefix "time_p", "time_p"}, .required = true},                                        \
    [MAQAO_WALL_S] = {{prefix "time_s", "time_s"}, .required = true},                                              \
    [MAQAO_MEAN_S] = {{prefix "time_s_avg", "time_s_avg"}}, [MAQAO_MAX_S] = {{prefix "time_s_max", "time_s_max"}}, \
    [MAQAO_DEVIATION_S] = {{prefix "time_deviation", "time_deviation"}},                                           \
    [MAQAO_SHARE_DEVIATION_PCT] = {{prefix "cov_deviation", "cov_deviation"}}, [MAQAO_THREADS] = {{"nb_threads"}}, \
    [FIELD_MODULE] = {{"module"}, .required = true}, [FIELD_NAME] = {{"function_name"}, .required = true},         \
    [FIELD_SOURCE] = {{"source_info"}}

static const struct field function_fields[FIELD_COUNT] = {
    FIGURE_FIELDS("inc_"),
    [FIELD_FUNCTION_ID] = {{"function_id"}, .required = true},
};
static const struct field loop_fields[FIELD_COUNT] = {
    FIGURE_FIELDS("exc_"),
    [FIELD_FUNCTION_ID] = {{"function_id"}},
    [FIELD_LOOP_ID] = {{"loop_id"}, .required = true},
};

enum { FIELD_NODE, FIELD_PID, FIELD_TID, FIELD_CPU, FIELD_SAMPLES };

static const struct field cpu_fields[] = {
    [FIELD_NODE] = {{"node"}, .required = true},
    [FIELD_PID] = {{"pid"}, .required = true},
    [FIELD_TID] = {{"tid"}, .required = true},
    [FIELD_CPU] = {{"core_id"}, .required = true},
    [FIELD_SAMPLES] = {{"sample_count"}, .required = true},
};

/* Loops are tried first, since their header also matches the functions' layout. */
enum content { CONTENT_LOOPS, CONTENT_FUNCTIONS, CONTENT_CPUS, CONTENT_COUNT };

static const struct csv_layout layouts[CONTENT_COUNT] = {
    [CONTENT_LOOPS] = {.fields = loop_fields, .field_count = FIELD_COUNT},
    [CONTENT_FUNCTIONS] = {.fields = function_fields, .field_count = FIELD_COUNT},
    [CONTENT_CPUS] = {.fields = cpu_fields, .field_count = COUNT_OF(cpu_fields)},
};

/* From a name such as lprof_functions_<host>_<pid>_<tid>.csv. */
struct owner {
    bool is_thread;
    struct text node;
    uint32_t pid, tid;
};

struct reader {
    struct input *input;
    struct csv csv;
    enum content content; /* CONTENT_COUNT until the header is read */
    struct owner owner;
    bool is_detail; /* function files already give this time */
    struct maqao_run run;
    struct map name_counts; /* how often each module and name has come */
    struct buffer loop_name;
};

/* Returns the file name and sets `directory`. */
static struct text split_path(struct text path, struct text *directory)
{
    struct text name = path;
    *directory = take_after_last(&path, '/', &name) ? path : TEXT(".");
    return name;
}

/* Read from the right, since a host's name may hold underscores. */
static struct owner owner_of(struct text name)
{
    struct owner owner = {0};
    struct text pid, tid;
    take_suffix(&name, ".gz");
    owner.is_thread = (take_prefix(&name, "lprof_functions_") || take_prefix(&name, "lprof_loops_")) &&
                      take_suffix(&name, ".csv") && take_after_last(&name, '_', &tid) && id_parse(tid, &owner.tid) &&
                      take_after_last(&name, '_', &pid) && id_parse(pid, &owner.pid);
    owner.node = name;
    return owner;
}

static bool is_summary(struct text name)
{
    take_suffix(&name, ".gz");
    return text_is(name, "lprof_functions.csv") || text_is(name, "lprof_loops.csv");
}

static enum content content_of(struct text lines)
{
    enum content content = 0;
    while (content < CONTENT_COUNT && !csv_has_header(&layouts[content], lines))
        content++;
    return content;
}

static bool recognise(const struct preview *preview)
{
    return content_of(preview->head) != CONTENT_COUNT;
}

/* Groups a directory's files so that per-thread files override the summary. */
static struct membership find_group(const struct preview *preview)
{
    bool is_thread = owner_of(preview->name).is_thread;
    if (!is_thread && !is_summary(preview->name))
        return (struct membership){0};
    struct text directory;
    split_path(text_of(preview->path), &directory);
    return (struct membership){.group = text_hash(directory, text_hash(TEXT("lprof"), content_of(preview->head))),
                               .precedence = !is_thread};
}

static void *create(struct input *input)
{
    struct reader *reader = budget_alloc(input->budget, sizeof *reader);
    struct text directory;
    *reader = (struct reader){.input = input,
                              .csv = csv_make(input->budget, NULL),
                              .content = CONTENT_COUNT,
                              .owner = owner_of(split_path(text_of(input->path), &directory)),
                              .name_counts.budget = input->budget,
                              .loop_name.budget = input->budget};
    return reader;
}

static void destroy(void *state)
{
    struct reader *reader = state;
    csv_free(&reader->csv);
    map_free(&reader->name_counts);
    buffer_free(&reader->loop_name);
    budget_free(reader->input->budget, reader);
}

static bool has_functions(struct text directory)
{
    char path[PATH_MAX];
    DIR *entries = path_format(path, "%.*s/", TEXT_ARGS(directory)) ? opendir(path) : NULL;
    if (!entries)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(entries));)
        found = text_starts_with(text_of(entry->d_name), "lprof_functions");
    closedir(entries);
    return found;
}

/* One directory of lprof files is one job; a renamed summary is its own. Per-thread files go to the job that the user
 * named, unless their directory's name has "_run_". */
static void select_job(struct reader *reader)
{
    struct input *input = reader->input;
    struct text directory, name = split_path(text_of(input->path), &directory);
    bool has_threads = reader->owner.is_thread || reader->content == CONTENT_CPUS;
    bool is_renamed = !has_threads && !is_summary(name);
    reader->is_detail = reader->content != CONTENT_FUNCTIONS && !is_renamed && input->among_others &&
                        *input->absolute_path && has_functions(directory);
    if (is_renamed)
        input_select_run(input, TEXT(""));
    else if (!has_threads || !input->job_is_chosen || text_contains(module_short_name(directory), TEXT("_run_")))
        input_select_folder(input, directory);
    if (reader->owner.is_thread)
        input_select_node(input, reader->owner.node);
}

/* Counts a row; returns how many had this key before. */
static uint32_t count_name(struct reader *reader, uint64_t key)
{
    uint32_t count = map_get(&reader->name_counts, key);
    if (count == MAP_ABSENT && reader->name_counts.count >= NAMES_MAX)
        return 0;
    count = count == MAP_ABSENT ? 0 : count + 1;
    map_put(&reader->name_counts, key, count);
    return count;
}

/* Keys a function by module, name and id; each row with id -1 is distinct. In the oldest layout loops give only a
 * function name, so the first function of each name is keyed by that. */
static uint64_t function_key(struct reader *reader)
{
    const struct csv *csv = &reader->csv;
    struct text id = csv_field(csv, FIELD_FUNCTION_ID);
    uint64_t name_key = text_hash(csv_field(csv, FIELD_NAME), text_hash(csv_field(csv, FIELD_MODULE), 0));
    uint64_t key = text_hash(id, name_key);
    bool is_oldest = csv->columns[MAQAO_DEVIATION_S] == NO_COLUMN;
    if (reader->content == CONTENT_LOOPS)
        return is_oldest ? name_key : key;
    if (text_starts_with(id, "-"))
        return key + count_name(reader, key);
    return is_oldest && count_name(reader, name_key) == 0 ? name_key : key;
}

static void add_time(struct reader *reader, uint32_t site, uint64_t weight_ns, const struct maqao_row *row)
{
    struct input *input = reader->input;
    if (!reader->owner.is_thread) {
        maqao_add_summary(input, site, weight_ns, row);
        return;
    }
    uint32_t thread = profile_thread(input, reader->owner.pid, reader->owner.tid, TEXT(""));
    batcher_add_thread(input->batcher, &(struct thread_record){.thread = thread, .site = site, .weight = weight_ns});
}

static void add_loop(struct reader *reader, const struct listed_site *function, const struct maqao_row *row)
{
    struct input *input = reader->input;
    reader->loop_name.length = 0;
    buffer_append(&reader->loop_name, "Loop ", strlen("Loop "));
    struct text id = csv_field(&reader->csv, FIELD_LOOP_ID);
    buffer_append(&reader->loop_name, id.bytes, id.length);
    struct listed_site loop = {.key = text_hash(id, function->key),
                               .name = buffer_text(&reader->loop_name),
                               .source = csv_field(&reader->csv, FIELD_SOURCE)};

    /* Without a file of functions, a function's time is the sum of its loops. */
    bool alone = !reader->is_detail;
    uint64_t weight_ns = maqao_run_weigh(&reader->run, row, alone ? SITE_FUNCTION : SITE_LOOP);
    add_time(reader, profile_loop(input, function, &loop), weight_ns, row);
    if (alone)
        add_time(reader, profile_function(input, function), weight_ns, &(struct maqao_row){0});
}

static void read_site(struct reader *reader)
{
    const struct csv *csv = &reader->csv;
    struct maqao_row row;
    if (!maqao_row_read(csv, reader->input, csv->columns, &row))
        return;
    struct listed_site function = {
        .key = function_key(reader), .module = csv_field(csv, FIELD_MODULE), .name = csv_field(csv, FIELD_NAME)};
    if (reader->content == CONTENT_LOOPS) {
        add_loop(reader, &function, &row);
        return;
    }
    function.source = csv_field(csv, FIELD_SOURCE);
    add_time(reader, profile_function(reader->input, &function), maqao_run_weigh(&reader->run, &row, SITE_FUNCTION),
             &row);
}

/* Reads a row of samples by CPU. Beside function files, it only says where a thread ran. */
static void read_cpu(struct reader *reader)
{
    struct input *input = reader->input;
    struct number numbers[COUNT_OF(cpu_fields)];
    for (size_t field = FIELD_PID; field < COUNT_OF(cpu_fields); field++)
        if (csv_number(&reader->csv, input, reader->csv.columns[field], &numbers[field]) == NUMBER_INVALID)
            return;
    input_select_node(input, csv_field(&reader->csv, FIELD_NODE));
    if (!reader->is_detail)
        batcher_describe_run(input->batcher, &(struct run_facts){.unit = TEXT("samples"), .cpu_time_only = true});
    struct thread_record record = {.thread = profile_thread(input, (uint32_t)numbers[FIELD_PID].whole,
                                                            (uint32_t)numbers[FIELD_TID].whole, TEXT("")),
                                   .site = reader->is_detail ? SITE_NONE : profile_other_site(input),
                                   .has_cpu = true,
                                   .cpu = (uint32_t)MIN(numbers[FIELD_CPU].whole, CPU_COUNT_MAX),
                                   .weight = numbers[FIELD_SAMPLES].whole};
    batcher_add_thread(input->batcher, &record);
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    if (reader->content == CONTENT_COUNT) {
        if ((reader->content = content_of(line)) == CONTENT_COUNT)
            return 0;
        reader->csv.layout = &layouts[reader->content];
        select_job(reader);
    }
    int kind = csv_read_line(&reader->csv, reader->input, line, error);
    if (kind == CSV_ROW)
        (reader->content == CONTENT_CPUS ? read_cpu : read_site)(reader);
    return MIN(kind, 0);
}

static int flush(void *state, struct error *error)
{
    (void)error;
    struct reader *reader = state;
    if (reader->content == CONTENT_CPUS || reader->content == CONTENT_COUNT || reader->is_detail)
        return 0;
    uint64_t rest_ns = maqao_run_rest_ns(&reader->run);
    if (!reader->owner.is_thread)
        maqao_end_summary(reader->input, &reader->run);
    else if (rest_ns)
        add_time(reader, profile_other_site(reader->input), rest_ns, NULL);
    return 0;
}

const struct format lprof_format = {
    .title = "MAQAO lprof CSV",
    .recognise = recognise,
    .find_group = find_group,
    .create = create,
    .destroy = destroy,
    .line = read_line,
    .flush = flush,
};
