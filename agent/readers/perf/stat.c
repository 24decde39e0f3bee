/* The output of `perf stat -x`, which has no header and no quoting:
 *
 *   [time] [id [CPU count]] value unit event [cgroup] [variance] run-time percent-running [metric unit]
 *
 * A thread's name and an event can hold the separator, so the run time is found first, and the rest from there. */
#include "agent/readers/perf/events.h"
#include "agent/readers/text/csv.h"
#include "base/clock.h"

#define SEPARATORS ",;\t|"
enum { SEEN_MAX = 65536, NO_EVENT = -1 };

struct row {
    bool has_time;
    uint64_t time_ns;
    struct text id;
    bool id_is_group; /* a core, socket or the like, followed by how many CPUs it has */
    bool is_counted, is_multiplexed;
    struct number value;
    struct text unit, event, cgroup;
};

struct reader {
    struct input *input;
    struct csv csv;
    struct buffer joined; /* the id and the event, where they were several cells */
    struct perf_events events;
    int clock_event;

    bool has_intervals; /* since the run began */
    uint64_t time_ns;
    struct run_facts facts;
    struct map seen; /* from an id and an event to the latest interval that had them */
    uint32_t interval;
};

static bool cell_is_number(const struct csv *csv, size_t column, struct number *number)
{
    struct text cell = csv_cell(csv, column);
    return cell.length && is_digit(cell.bytes[0]) && number_parse(cell, csv->separator != ',', number) == NUMBER_VALID;
}

/* The column of the run time, or 0. */
static size_t find_run_time(const struct csv *csv, struct number *running_pct)
{
    for (size_t column = 3; column + 1 < csv->cells.count; column++) {
        struct number run_time;
        struct text next = csv->cells.items[column + 1];
        if (next.length && is_digit(next.bytes[0]) && cell_is_number(csv, column, &run_time) &&
            cell_is_number(csv, column + 1, running_pct))
            return !run_time.billionths && running_pct->whole <= 100 ? column : 0;
    }
    return 0;
}

static struct text join(const struct csv *csv, size_t first, size_t end, struct buffer *joined)
{
    if (end <= first + 1)
        return first < end ? csv->cells.items[first] : TEXT("");
    size_t start = joined->length;
    for (size_t column = first; column < end; column++) {
        buffer_append(joined, &csv->separator, column > first);
        buffer_append(joined, csv->cells.items[column].bytes, csv->cells.items[column].length);
    }
    return text_skip(buffer_text(joined), start);
}

/* An event such as "cha/event=0x34,umask=0x1f/" goes on to its second slash. Returns 0 if there is none. */
static size_t event_end(const struct csv *csv, size_t first, size_t limit)
{
    size_t column = first, slashes = 0;
    do {
        struct text cell = csv->cells.items[column++];
        for (size_t i = 0; i < cell.length; i++)
            slashes += cell.bytes[i] == '/';
    } while (slashes % 2 && column < limit);
    return slashes % 2 ? 0 : column;
}

static bool parse_row(struct csv *csv, struct text line, struct buffer *joined, struct row *row)
{
    csv_split(csv, line);
    joined->length = 0;
    buffer_reserve(joined, line.length);
    *row = (struct row){0};
    struct number running_pct, number;
    size_t run_time = find_run_time(csv, &running_pct);
    if (!run_time)
        return false;
    row->is_multiplexed = running_pct.whole < 100;

    size_t value = run_time - 3;
    while (!(row->is_counted = cell_is_number(csv, value, &row->value)) &&
           !text_starts_with(csv->cells.items[value], "<not "))
        if (value-- == 0)
            return false;
    size_t after_event = event_end(csv, value + 2, run_time);
    if (!after_event)
        return false;
    row->unit = csv->cells.items[value + 1];
    row->event = join(csv, value + 2, after_event, joined);
    size_t further = run_time - after_event;
    further -= further && text_ends_with(csv->cells.items[run_time - 1], "%"); /* the variance */
    if (further > 1 || text_is(row->event, "msec"))
        return false; /* the value is no number, and the time or an id was taken for it */
    if (further)
        row->cgroup = csv->cells.items[after_event];

    struct text first = csv->cells.items[0];
    row->has_time = value > 0 && cell_is_number(csv, 0, &number) && number_to_billionths(number, &row->time_ns) &&
                    (csv->separator != ',' || text_contains(first, TEXT(".")));
    row->id_is_group = value >= 2U + row->has_time && cell_is_number(csv, value - 1, &number);
    row->id = join(csv, row->has_time, value - row->id_is_group, joined);
    return row->event.length > 0;
}

/* Sets the table's separator to the one with which the line is a row. */
static bool parse_first_row(struct csv *csv, struct text line, struct buffer *joined, struct row *row)
{
    for (const char *separator = SEPARATORS; *separator; separator++) {
        csv->separator = *separator;
        if (line.length && memchr(line.bytes, *separator, line.length) && parse_row(csv, line, joined, row))
            return true;
    }
    csv->separator = 0;
    return false;
}

static bool is_known_unit(struct text unit)
{
    return !unit.length || text_is(unit, "msec") || text_is(unit, "ns") || text_is(unit, "Joules") ||
           text_is(unit, "MiB");
}

static bool recognise(const struct preview *preview)
{
    struct csv csv = csv_make(NULL, NULL);
    struct buffer joined = {0};
    struct text rest = preview->head, line;
    bool found = false;
    while (!found && line_next(&rest, &line)) {
        struct row row;
        found = (text_contains(line, TEXT("100")) || text_contains(line, TEXT("."))) &&
                parse_first_row(&csv, line, &joined, &row) && !is_digit(row.event.bytes[0]) && is_known_unit(row.unit);
    }
    csv_free(&csv);
    buffer_free(&joined);
    return found;
}

static void *create(struct input *input)
{
    struct reader *reader = budget_alloc(input->budget, sizeof *reader);
    *reader = (struct reader){.input = input,
                              .csv = csv_make(input->budget, NULL),
                              .joined.budget = input->budget,
                              .events = perf_events_make(input->budget),
                              .clock_event = NO_EVENT,
                              .facts.cpu_time_only = true,
                              .seen.budget = input->budget};
    batcher_describe_run(input->batcher, &reader->facts);
    return reader;
}

static void destroy(void *state)
{
    struct reader *reader = state;
    csv_free(&reader->csv);
    buffer_free(&reader->joined);
    perf_events_free(&reader->events);
    map_free(&reader->seen);
    budget_free(reader->input->budget, reader);
}

static void add_elapsed(struct reader *reader, uint64_t duration_ns)
{
    reader->facts.elapsed_ns += duration_ns;
    batcher_describe_run(reader->input->batcher, &reader->facts);
}

static void begin_interval(struct reader *reader, uint64_t time_ns)
{
    add_elapsed(reader, time_ns > reader->time_ns ? time_ns - reader->time_ns : time_ns);
    reader->has_intervals = true;
    reader->time_ns = time_ns;
    reader->interval++;
}

/* Whether the row is a duplicate: perf prints an event once for each of its groups, each fully scaled. */
static bool is_repeated(struct reader *reader, const struct row *row, int event)
{
    if (!row->has_time && !row->is_multiplexed)
        return false;
    uint64_t key = text_hash(row->id, row->cgroup.length ? text_hash(row->cgroup, (uint64_t)event) : (uint64_t)event);
    uint32_t latest = map_get(&reader->seen, key);
    if (latest == reader->interval)
        return true;
    if (latest == MAP_ABSENT && reader->seen.count == SEEN_MAX)
        map_free(&reader->seen);
    map_put(&reader->seen, key, reader->interval);
    return false;
}

/* Old versions print a clock's milliseconds with no unit, and new ones its nanoseconds. */
static struct number clock_ns(const struct row *row)
{
    if (!text_is_like(row->unit, TEXT("msec")) && (row->unit.length || !row->value.billionths))
        return row->value;
    uint64_t whole_ms = MIN(row->value.whole, UINT64_MAX / MILLISECOND_NS - 1);
    return (struct number){.whole = whole_ms * MILLISECOND_NS + row->value.billionths / 1000};
}

/* A thread's id is "comm-tid". */
static bool parse_thread(struct text id, struct thread *thread)
{
    struct text number;
    *thread = (struct thread){.name = id, .role = ROLE_WORKER};
    return take_after_last(&thread->name, '-', &number) && id_parse(number, &thread->tid);
}

/* Sets the record's thread from "comm-tid" or, with -A, "CPUn"; else false. A CPU is no worker, since its clock also
 * runs when idle. */
static bool find_thread(struct reader *reader, struct text id, struct thread_record *record)
{
    struct thread thread;
    if (!parse_thread(id, &thread)) {
        thread = (struct thread){.name = id, .role = ROLE_HELPER};
        if (!take_prefix(&id, "CPU") || !id_parse(id, &thread.tid))
            return false;
        record->has_cpu = true;
        record->cpu = thread.tid;
    }
    record->thread = batcher_thread(reader->input->batcher, &thread);
    return true;
}

static void add_row(struct reader *reader, const struct row *row, int index)
{
    const struct perf_event *event = &reader->events.list.items[index];
    if (event->kind == PERF_EVENT_CLOCK && reader->clock_event == NO_EVENT)
        reader->clock_event = index;
    struct number value = event->kind == PERF_EVENT_CLOCK ? clock_ns(row) : row->value;
    struct thread_record record = {.site = SITE_NONE};
    uint64_t values[4];
    if (index == reader->clock_event) {
        record.site = profile_other_site(reader->input);
        record.weight = value.whole;
    } else {
        record.counts = perf_event_counts(event, value, values);
    }

    if (!row->id.length || row->id_is_group)
        batcher_add_summary(
            reader->input->batcher,
            &(struct summary_record){.site = record.site, .weight = record.weight, .counts = record.counts});
    else if (find_thread(reader, row->id, &record))
        batcher_add_thread(reader->input->batcher, &record);
    else
        input_reject(reader->input, "unknown id", "\"%.*s\" is no time, CPU or thread; run perf with LC_ALL=C",
                     TEXT_ARGS(text_head(row->id, LABEL_LENGTH_MAX)));
}

/* Whether the cells hold "value, unit, event, [variance,] run time" and one more, whatever that percentage is. */
static bool has_row_up_to_percent(const struct csv *csv)
{
    for (size_t value = 0; value + 4 < csv->cells.count; value++) {
        const struct text *cells = csv->cells.items + value;
        struct number number;
        if (!cell_is_number(csv, value, &number) || !is_known_unit(cells[1]) || !cells[2].length ||
            is_digit(cells[2].bytes[0]))
            continue;
        size_t run_time = MAX(event_end(csv, value + 2, csv->cells.count), value + 3);
        run_time += text_ends_with(csv_cell(csv, run_time), "%");
        if (run_time + 1 < csv->cells.count && cell_is_number(csv, run_time, &number) && !number.billionths)
            return true;
    }
    return false;
}

/* Tells a malformed row from the program's output and from an event's extra metric lines. */
static bool was_meant_as_row(const struct csv *csv)
{
    if (has_row_up_to_percent(csv))
        return true;
    size_t empty_run = 0;
    array_each (cell, &csv->cells)
        if ((empty_run = cell->length ? 0 : empty_run + 1) == 3)
            return false;
    struct number number;
    return csv->cells.count > 3 || (csv->cells.count > 1 && cell_is_number(csv, 0, &number));
}

/* The program's own output precedes the first row, so a line there must look more like a row to be rejected as one. */
static bool was_meant_as_first_row(struct csv *csv, struct text line)
{
    enum { FIRST_PERCENT_COLUMN = 4 };
    bool was_meant = false;
    for (const char *separator = SEPARATORS; *separator && !was_meant; separator++) {
        csv->separator = *separator;
        csv_split(csv, line);
        for (size_t column = FIRST_PERCENT_COLUMN; column < csv->cells.count; column++)
            was_meant |= text_is(csv->cells.items[column], "100.00") || text_is(csv->cells.items[column], "100,00");
        was_meant = (was_meant && was_meant_as_row(csv)) || has_row_up_to_percent(csv);
    }
    csv->separator = 0;
    return was_meant;
}

static int read_line(void *state, struct text line, struct error *error)
{
    struct reader *reader = state;
    struct csv *csv = &reader->csv;
    if (text_starts_with(line, "# started on")) {
        reader->has_intervals = false;
        reader->time_ns = 0;
        reader->interval++;
    }
    if (!line.length || line.bytes[0] == '#')
        return 0;
    struct row row;
    if (!(csv->separator ? parse_row : parse_first_row)(csv, line, &reader->joined, &row)) {
        if (csv->separator ? was_meant_as_row(csv) : was_meant_as_first_row(csv, line))
            input_reject(reader->input, "wrong number of fields",
                         "row is not \"value, unit, event, run time, percent running\"");
        return 0;
    }

    /* --summary repeats the sum of the intervals. */
    if (!row.has_time && reader->has_intervals)
        return 0;
    if (row.has_time && row.time_ns != reader->time_ns) {
        if (!input_is_due(reader->input, row.time_ns))
            return 0;
        begin_interval(reader, row.time_ns);
    }
    input_note_row(reader->input, row.has_time || parse_thread(row.id, &(struct thread){0}));
    if (!row.is_counted)
        return 0;
    int index = perf_events_find(&reader->events, row.event, false, error);
    if (index < 0)
        return index;
    if (is_repeated(reader, &row, index))
        batcher_add_loss(reader->input->batcher, LOSS_DUPLICATE, "perf counted an event in several groups", 1);
    else if (!text_is(text_of(reader->events.list.items[index].name), "duration_time"))
        add_row(reader, &row, index);
    else if (!row.has_time && !reader->facts.elapsed_ns)
        add_elapsed(reader, row.value.whole);
    return 0;
}

const struct format perf_stat_format = {
    .title = "perf stat -x",
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .line = read_line,
    .grows = true,
};
