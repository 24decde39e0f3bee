/* The CSV files of rocprof v1 to v3, Omniperf and rocprof-compute. The wide form has a row for each dispatch, or for
 * each XCD of one; the long form, whose rows dispatch_csv_long.c reads, has a row for each dispatch and counter. */
#include "agent/readers/amd/dispatch_csv.h"

#include <errno.h>

enum { CHANNELS_PER_XCD = 16, XCD_COUNT_MAX = CHANNEL_COUNT_MAX / CHANNELS_PER_XCD };

static const struct field fields[FIELD_COUNT] = {
    [KERNEL] = {{"Kernel_Name"}, .required = true},
    [DISPATCH] = {{"Dispatch_ID", "Index", "Correlation_ID"}, .is_id = true},
    [PROCESS] = {{"Process_ID", "pid"}},
    [DEVICE] = {{"GPU_ID", "Agent_ID", "Device_ID", "GPU", "Agent", "Device"}, .is_id = true},
    [START] = {{"Start_Timestamp", "BeginNs"}},
    [END] = {{"End_Timestamp", "EndNs"}},
    [XCD] = {{"XCC_Index"}},
    [COUNTER_NAME] = {{"Counter_Name"}},
    [COUNTER_VALUE] = {{"Counter_Value"}},
    [NOT_A_SUMMARY] = {{"Dispatch_ID", "Index", "GPU_ID", "Agent_ID", "Start_Timestamp", "BeginNs"}, .required = true},
};

static const struct csv_layout layout = {.fields = fields, .field_count = FIELD_COUNT};

static bool recognise(const struct preview *preview)
{
    return csv_has_header(&layout, preview->head);
}

static void *create(struct input *input)
{
    struct reader *reader = budget_alloc(input->budget, sizeof *reader);
    reader->input = input;
    reader->dispatches = dispatches_create(input);
    reader->csv = csv_make(input->budget, &layout);
    reader->seen.budget = reader->frame.text.budget = input->budget;
    reader->scan_line = scan_choose();
    input->dispatch_ids = &reader->seen;
    return reader;
}

static void close_fast_path(struct reader *reader)
{
    struct budget *budget = reader->input->budget;
    counter_layout_free(budget, &reader->full_row);
    budget_free(budget, reader->scan.bounds);
    budget_free(budget, reader->scan.values);
    reader->scan = (struct scan){0};
    reader->trace = (struct trace_rows){0};
}

static void destroy(void *context)
{
    struct reader *reader = context;
    struct budget *budget = reader->input->budget;
    close_fast_path(reader);
    dispatches_destroy(reader->dispatches);
    csv_free(&reader->csv);
    wide_columns_free(budget, &reader->counters);
    array_free(budget, &reader->row);
    id_ranges_free(&reader->seen);
    buffer_free(&reader->frame.text);
    budget_free(budget, reader);
}

static void forget_ids(struct reader *reader)
{
    id_ranges_free(&reader->seen);
    passes_free(dispatches_passes(reader->dispatches));
    reader->has_key = false;
    reader->frame.separator = 0;
}

/* Dispatches without a device all count on one, so a column that may hold it under a name of its own is pointed out. */
static void warn_of_unread_device(const struct reader *reader)
{
    static const char *const words[] = {"gpu", "device", "agent"};
    if (csv_has(&reader->csv, DEVICE) || reader->input->muted)
        return;
    array_each (name, &reader->csv.names)
        for (size_t at = 0; at < name->length && !counter_is_known(*name); at++)
            for (size_t i = 0; i < COUNT_OF(words); i++)
                if (take_prefix(&(struct text){name->bytes + at, name->length - at}, words[i]))
                    log_limited(reader->input->log_limit,
                                "%s: has no column GPU_ID, so all its dispatches count on one device; if \"%.*s\" says "
                                "which GPU, rename it",
                                reader->input->path, TEXT_ARGS(*name));
}

int dispatch_csv_read_header(struct reader *reader, struct error *error)
{
    dispatches_flush(reader->dispatches);
    close_fast_path(reader);
    forget_ids(reader);
    reader->has_had_id = false;
    if (reader->input->has_row)
        reader->input->counted.id_count = 0;
    warn_of_unread_device(reader);
    if (csv_has(&reader->csv, COUNTER_NAME) || csv_has(&reader->csv, COUNTER_VALUE)) {
        reader->form = FORM_LONG;
        if (csv_has(&reader->csv, COUNTER_NAME) && csv_has(&reader->csv, COUNTER_VALUE) &&
            csv_has(&reader->csv, DISPATCH))
            return 0;
        return error_set(error, EINVAL, "a row for each counter needs Dispatch_ID, Counter_Name and Counter_Value");
    }
    struct wide_columns *counters = &reader->counters;
    int status = wide_columns_find(counters, &reader->csv, dispatches_counter_names(reader->dispatches), error);
    array_extend(reader->input->budget, &reader->row, counters->columns.count);
    bool is_by_xcd =
        csv_has(&reader->csv, XCD) && csv_has(&reader->csv, DISPATCH) && counters->channel_count <= CHANNELS_PER_XCD;
    reader->form = is_by_xcd ? FORM_XCD_ROWS : FORM_WIDE;
    return status;
}

static bool has_pid(const struct reader *reader)
{
    struct number pid;
    return number_parse(csv_field(&reader->csv, PROCESS), true, &pid) == NUMBER_VALID && pid.whole;
}

/* Rejects a last line that has a start time and stops where its end time would begin. */
static bool is_cut_before_its_end(struct reader *reader, enum number_status start_status)
{
    if (!reader->input->is_cut || start_status != NUMBER_VALID ||
        reader->csv.columns[END] != reader->csv.cells.count - 1 || csv_field(&reader->csv, END).length)
        return false;
    input_reject(reader->input, "wrong number of fields", "the file ends before this row's end time");
    return true;
}

bool dispatch_csv_read_dispatch(struct reader *reader, struct dispatch *dispatch)
{
    *dispatch = (struct dispatch){.device = csv_field(&reader->csv, DEVICE), .kernel = csv_field(&reader->csv, KERNEL)};
    struct number start, end;
    enum number_status start_status = read_stamp(reader, STAMP_START, &start);
    enum number_status end_status =
        start_status == NUMBER_INVALID ? NUMBER_INVALID : read_stamp(reader, STAMP_END, &end);
    bool has_times = start_status == NUMBER_VALID && end_status == NUMBER_VALID;
    if (end_status == NUMBER_INVALID || (!has_times && is_cut_before_its_end(reader, start_status)))
        return false;
    if (has_times &&
        (!dispatch_set_times(dispatch, reader->input, start, end) || !input_is_due(reader->input, end.whole)))
        return false;
    if (!reader->input->has_row)
        input_note_row(reader->input, (start_status == NUMBER_VALID && start.whole) || end.whole || has_pid(reader));
    if (reader->input->is_after_header)
        forget_ids(reader);
    reader->input->is_after_header = false;
    reader->input->start_ns = start.whole;
    return true;
}

bool dispatch_csv_read_key(struct reader *reader, struct dispatch_key *key)
{
    struct number id;
    enum number_status status = read_stamp(reader, STAMP_ID, &id);
    if (status == NUMBER_ABSENT)
        input_reject(reader->input, "no dispatch id", "the row does not say which dispatch it belongs to");
    struct text process = csv_field(&reader->csv, csv_has(&reader->csv, PROCESS) ? PROCESS : DEVICE);
    *key = (struct dispatch_key){text_hash(process, 0), id.whole};
    return status == NUMBER_VALID;
}

static bool is_counted_by_other_piece(const struct input *input, struct dispatch_key key)
{
    const struct counted_records *counted = &input->counted;
    for (size_t i = 0; i < counted->mark_count; i++)
        if (record_marks_join(input->record, counted->marks[i]))
            return true;
    for (size_t i = 0; i < counted->id_count; i++)
        if (counted->ids[i].process == key.process && counted->ids[i].first <= key.id && key.id <= counted->ids[i].last)
            return true;
    return false;
}

void dispatch_csv_hold(struct reader *reader, struct dispatch_key key, struct dispatch *dispatch)
{
    struct input *input = reader->input;
    input->record = (struct record_mark){
        text_hash((struct text){(const char *)&key, sizeof key}, input->start_ns),
        input->start_ns ? 0 : text_hash(csv_field(&reader->csv, reader->form == FORM_LONG ? COUNTER_NAME : XCD), 0)};
    id_sequence_add(&input->sequence, key.id);
    reader->is_counted = is_counted_by_other_piece(input, key);
    dispatch->counters_only |= reader->is_counted;
    dispatches_hold(reader->dispatches, dispatch);
    reader->has_key = true;
    reader->key = key;
    reader->xcds = 0;
}

void dispatch_csv_open_scan(struct reader *reader)
{
    struct budget *budget = reader->input->budget;
    const struct csv *csv = &reader->csv;
    struct scan *scan = &reader->scan;
    *scan = (struct scan){.separator = csv->separator,
                          .cell_count = csv->cells.count,
                          .bounds = budget_alloc(budget, (csv->cells.count + SCAN_SLACK) * sizeof(uint32_t)),
                          .values = budget_alloc(budget, (csv->cells.count + SCAN_SLACK) * sizeof(uint64_t))};
    for (size_t i = 0; i < SCAN_STAMP_COUNT; i++)
        scan->stamp_cells[i] = csv_has(csv, stamp_fields[i]) ? csv->columns[stamp_fields[i]] : 0;
    for (size_t field = 0; field < FIELD_COUNT; field++)
        scan->read_count = MAX(scan->read_count, csv_has(csv, field) ? csv->columns[field] + 1 : 0);
}

/* Whether the cell is a note: words in a column that is no known counter. */
static bool is_remark(const struct csv *csv, size_t column)
{
    struct text cell = csv_cell(csv, column), name = csv->names.items[column];
    struct number number;
    return cell.length && !is_digit(cell.bytes[0]) && !counter_is_known(name) &&
           number_parse(cell, true, &number) == NUMBER_INVALID;
}

/* Fills `reader->row`; false if rejected. */
static bool read_counters(struct reader *reader)
{
    for (size_t i = 0; i < reader->counters.columns.count; i++) {
        size_t column = reader->counters.columns.items[i];
        struct counter_cell *cell = &reader->row.items[i];
        enum number_status status = is_remark(&reader->csv, column)
                                        ? NUMBER_ABSENT
                                        : read_counter(reader, column, reader->csv.names.items[column], &cell->value);
        if (status == NUMBER_INVALID)
            return false;
        cell->is_present = status == NUMBER_VALID;
    }
    return true;
}

/* Notes the row's counters; returns how many. */
static size_t note_counters(struct reader *reader, uint32_t first_channel, bool with_scalars)
{
    size_t count = 0;
    for (size_t i = 0; i < reader->counters.slots.count; i++) {
        uint32_t slot = reader->counters.slots.items[i];
        bool is_scalar = slot_channel(slot) == SLOT_SCALAR;
        if (!reader->row.items[i].is_present || (is_scalar && !with_scalars))
            continue;
        if (!dispatches_note_slot(reader->dispatches, is_scalar ? slot : slot + first_channel,
                                  reader->row.items[i].value))
            break;
        count++;
    }
    return count;
}

/* Scalars describe the whole dispatch, so they are taken from its first row. */
static void read_xcd_row(struct reader *reader)
{
    struct dispatch dispatch;
    struct dispatch_key key;
    struct number xcd;
    if (!dispatch_csv_read_dispatch(reader, &dispatch) || !dispatch_csv_read_key(reader, &key) ||
        read_field(reader, XCD, &xcd) == NUMBER_INVALID || !read_counters(reader))
        return;
    if (xcd.whole >= XCD_COUNT_MAX) {
        input_reject(reader->input, "too many channels", "XCC_Index is not below %d", XCD_COUNT_MAX);
        return;
    }
    if (!is_held(reader, key) || reader->xcds >> xcd.whole & 1)
        dispatch_csv_hold(reader, key, &dispatch);
    note_counters(reader, (uint32_t)xcd.whole * CHANNELS_PER_XCD, !reader->xcds && !reader->is_counted);
    reader->xcds |= UINT64_C(1) << xcd.whole;
}

static void open_fast_path(struct reader *reader)
{
    struct scan *scan = &reader->scan;
    reader->full_row = counter_layout_make(dispatches_counter_names(reader->dispatches), reader->counters.slots.items,
                                           reader->counters.slots.count);
    dispatch_csv_open_scan(reader);
    array_each (column, &reader->counters.columns) {
        scan_learn_zeros(scan, csv_cell(&reader->csv, *column));
        scan->first_number = reader->counters.columns.items[0];
        scan->numbers_end = *column + 1;
    }
    scan->read_count = MAX(scan->read_count, scan->numbers_end);
    if (!reader->counters.columns.count && scan->cell_count <= SCAN_LIST_CELLS_MAX)
        reader->trace = (struct trace_rows){reader->input,
                                            reader->dispatches,
                                            scan,
                                            scan_list_choose(),
                                            reader->csv.columns[KERNEL],
                                            reader->csv.columns[DEVICE],
                                            csv_has(&reader->csv, DISPATCH)};
}

/* Rejects hand-added sums and notes: below rows with ids, a row with words for an id, or with no id and no device. */
static bool check_id(struct reader *reader)
{
    struct number id;
    enum number_status status = number_parse(csv_field(&reader->csv, DISPATCH), true, &id);
    reader->has_had_id |= status == NUMBER_VALID;
    if (status == NUMBER_VALID)
        id_sequence_add(&reader->input->sequence, id.whole);
    if (status == NUMBER_VALID || !reader->has_had_id ||
        (status == NUMBER_ABSENT && csv_field(&reader->csv, DEVICE).length))
        return true;
    input_reject(reader->input, "no dispatch id", "the row has no dispatch id, unlike those above it");
    return false;
}

static void read_wide_row(struct reader *reader)
{
    struct dispatch dispatch;
    if (!check_id(reader) || !dispatch_csv_read_dispatch(reader, &dispatch) || !read_counters(reader))
        return;
    size_t count = note_counters(reader, 0, true);
    dispatches_add(reader->dispatches, &dispatch);

    /* The fast path tells rows from headers by their numbers, and knows nothing of empty cells beyond the last. */
    bool has_numbers = count > 0 || dispatch.has_duration;
    if (!reader->scan.cell_count && has_numbers && count == reader->counters.slots.count &&
        reader->csv.cells.count == reader->csv.names.count)
        open_fast_path(reader);
}

static inline bool scanned_text(const struct reader *reader, struct text line, size_t column, struct text *text)
{
    *text = column == NO_COLUMN ? TEXT("") : scan_cell(&reader->scan, line, column);
    return reader->scan.has_inner_quotes ? csv_unwrap(text) : csv_strip_outer(text);
}

static bool scanned_number(const struct reader *reader, struct text line, size_t column, struct number *number)
{
    bool decimal_comma = reader->scan.separator != ',';
    struct text cell = scan_cell(&reader->scan, line, column);
    if (number_parse(cell, decimal_comma, number) != NUMBER_VALID &&
        (!scanned_text(reader, line, column, &cell) || number_parse(cell, decimal_comma, number) != NUMBER_VALID))
        return false;
    return !may_be_thousands(reader, cell, *number);
}

static inline bool scanned_stamp(const struct reader *reader, struct text line, enum stamp stamp, struct number *number)
{
    size_t column = reader->csv.columns[stamp_fields[stamp]];
    if (column == NO_COLUMN)
        return false;
    *number = (struct number){reader->scan.stamps[stamp]};
    return number->whole != SCAN_NOT_PLAIN || scanned_number(reader, line, column, number);
}

static bool scan_counters(struct reader *reader, struct text line)
{
    const uint32_t *columns = reader->counters.columns.items, *offsets = reader->full_row.offsets;
    const uint64_t *scanned = reader->scan.values;
    uint64_t *values = reader->full_row.values;
    if (reader->full_row.set)
        counter_layout_clear(&reader->full_row);
    for (size_t i = 0, count = reader->counters.columns.count; i < count; i++) {
        struct number number;
        if (__builtin_expect(scanned[columns[i]] != SCAN_NOT_PLAIN, true))
            values[offsets[i]] = scanned[columns[i]];
        else if (scanned_number(reader, line, columns[i], &number))
            counter_layout_add(&reader->full_row, i, reader->counters.slots.items[i], number);
        else
            return false;
    }
    return true;
}

/* The fast path for a wide row with all its numbers. Otherwise changes nothing and returns false. */
static bool read_quickly(struct reader *reader, struct text line)
{
    const size_t *columns = reader->csv.columns;
    struct dispatch dispatch = {0};
    if (!reader->scan_line(&reader->scan, line) || !scanned_text(reader, line, columns[KERNEL], &dispatch.kernel) ||
        !scanned_text(reader, line, columns[DEVICE], &dispatch.device) || !scan_counters(reader, line))
        return false;
    struct number id = {0};
    if (columns[DISPATCH] == NO_COLUMN ? !looks_like_device(dispatch.device)
                                       : !scanned_stamp(reader, line, STAMP_ID, &id))
        return false;
    id_sequence_add(&reader->input->sequence, id.whole);
    if (columns[START] != NO_COLUMN || columns[END] != NO_COLUMN) {
        struct number start, end;
        if (!scanned_stamp(reader, line, STAMP_START, &start) || !scanned_stamp(reader, line, STAMP_END, &end))
            return false;
        if (!dispatch_set_times(&dispatch, reader->input, start, end) || !input_is_due(reader->input, end.whole))
            return true;
    }
    trace_rows_note(&reader->trace, &dispatch);
    dispatches_add_laid_out(reader->dispatches, &dispatch, &reader->full_row);
    return true;
}

static size_t read_lines(void *context, const struct text *lines, size_t count)
{
    struct reader *reader = context;
    return reader->trace.run_length && !reader->input->is_after_header ? trace_rows_read(&reader->trace, lines, count)
                                                                       : 0;
}

static int read_line(void *context, struct text line, struct error *error)
{
    struct reader *reader = context;
    if (reader->form == FORM_LONG)
        return dispatch_csv_read_long_line(reader, line, error);
    if (!reader->input->is_after_header && reader->full_row.values && read_quickly(reader, line))
        return 0;
    int kind = csv_read_line(&reader->csv, reader->input, line, error);
    if (kind != CSV_ROW)
        return kind == CSV_HEADER ? dispatch_csv_read_header(reader, error) : MIN(kind, 0);
    if (reader->form == FORM_XCD_ROWS)
        read_xcd_row(reader);
    else
        read_wide_row(reader);
    return 0;
}

const struct format dispatch_csv_format = {
    .title = "CSV of dispatches (Kernel_Name, with Dispatch_ID, GPU_ID or Start_Timestamp) from rocprof v1 to v3, "
             "Omniperf or rocprof-compute",
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .line = read_line,
    .lines = read_lines,
    .needs_header = true,
    GROWING_DISPATCHES,
};
