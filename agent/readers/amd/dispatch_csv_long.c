/* The long form of a CSV of dispatches, which has a row for each dispatch and counter. */
#include <errno.h>

#include "agent/readers/amd/dispatch_csv.h"

static enum number_status read_long_value(struct reader *reader, struct text name, struct number *value)
{
    *value = (struct number){
        reader->is_scanned ? scan_short_count(&reader->scan, csv_field(&reader->csv, COUNTER_VALUE)) : SCAN_NOT_PLAIN};
    return value->whole != SCAN_NOT_PLAIN ? NUMBER_VALID
                                          : read_counter(reader, reader->csv.columns[COUNTER_VALUE], name, value);
}

static void learn_frame(struct reader *reader, struct text line)
{
    const struct scan *scan = &reader->scan;
    size_t column = reader->csv.columns[COUNTER_NAME];
    if (reader->csv.columns[COUNTER_VALUE] != column + 1)
        return;
    if (reader->is_scanned)
        row_frame_set(&reader->frame, scan->separator, line,
                      text_between(scan_cell(scan, line, column).bytes, text_end(scan_cell(scan, line, column + 1))));
    else
        row_frame_learn(&reader->frame, &reader->csv, line, column);
}

static int read_long_row(struct reader *reader, struct text line, struct error *error)
{
    struct dispatch dispatch;
    struct dispatch_key key;
    struct number value;
    uint64_t earlier_start_ns = reader->input->start_ns;
    if (!dispatch_csv_read_dispatch(reader, &dispatch) || !dispatch_csv_read_key(reader, &key))
        return 0;
    struct text name = csv_field(&reader->csv, COUNTER_NAME);
    enum number_status status = read_long_value(reader, name, &value);
    if (status == NUMBER_INVALID)
        return 0;
    if (!is_held(reader, key)) {
        int is_new = id_ranges_add(&reader->seen, key.process, key.id, reader->input->is_cut); /* it may be withdrawn */
        if (is_new < 0)
            return error_set(error, E2BIG, "the dispatch ids fall into more than %d ranges; split the file by process",
                             ID_RANGES_MAX / 2);
        dispatch.counters_only = !is_new;
        dispatch_csv_hold(reader, key, &dispatch);
        passes_begin(dispatches_passes(reader->dispatches), key.process, key.id, !is_new);
    } else if (reader->input->start_ns != earlier_start_ns) { /* kernel replay */
        passes_begin(dispatches_passes(reader->dispatches), key.process, key.id, true);
    }
    if (status == NUMBER_VALID)
        dispatches_note(reader->dispatches, name, value);
    learn_frame(reader, line);
    if (!reader->scan.cell_count && reader->csv.cells.count == reader->csv.names.count)
        dispatch_csv_open_scan(reader);
    if (value.whole && !reader->scan.zeros_length)
        scan_learn_zeros(&reader->scan, csv_field(&reader->csv, COUNTER_VALUE));
    return 0;
}

/* The fast path for a long row that only adds a counter to the held dispatch; else false. */
static bool read_further_counter(struct reader *reader, struct text line)
{
    struct text name, cell;
    if (!row_frame_fits(&reader->frame, line, &name, &cell))
        return false;
    char separator = reader->frame.separator;
    struct number value = {scan_short_count(&reader->scan, cell)};
    if (value.whole == SCAN_NOT_PLAIN &&
        (!csv_take_whole_cell(&cell, separator) || number_parse(cell, separator != ',', &value) != NUMBER_VALID ||
         may_be_thousands(reader, cell, value)))
        return false;
    dispatches_note(reader->dispatches, name, value);
    return true;
}

static inline bool set_cell(struct reader *reader, struct text line, size_t field)
{
    size_t column = reader->csv.columns[field];
    if (column == NO_COLUMN)
        return true;
    struct text cell = scan_cell(&reader->scan, line, column);
    bool is_plain = csv_strip_outer(&cell);
    reader->csv.cells.items[column] = cell;
    return is_plain;
}

/* Stands in for csv_read_line on a long row with an id, but sets only the cells that read_long_row will read. */
static bool split_quickly(struct reader *reader, struct text line)
{
    struct csv *csv = &reader->csv;
    if (!reader->scan.cell_count || !reader->scan_line(&reader->scan, line) || reader->scan.has_inner_quotes ||
        reader->scan.stamps[STAMP_ID] == SCAN_NOT_PLAIN)
        return false;
    csv->cells.count = reader->scan.cell_count;
    const uint64_t *stamps = reader->scan.stamps;
    return set_cell(reader, line, KERNEL) && set_cell(reader, line, PROCESS) && set_cell(reader, line, DEVICE) &&
           set_cell(reader, line, COUNTER_NAME) && set_cell(reader, line, COUNTER_VALUE) &&
           (stamps[STAMP_START] != SCAN_NOT_PLAIN || set_cell(reader, line, START)) &&
           (stamps[STAMP_END] != SCAN_NOT_PLAIN || set_cell(reader, line, END));
}

int dispatch_csv_read_long_line(struct reader *reader, struct text line, struct error *error)
{
    if (!reader->input->is_after_header && read_further_counter(reader, line))
        return 0;
    reader->is_scanned = split_quickly(reader, line);
    int kind = reader->is_scanned ? CSV_ROW : csv_read_line(&reader->csv, reader->input, line, error);
    if (kind != CSV_ROW)
        return kind == CSV_HEADER ? dispatch_csv_read_header(reader, error) : MIN(kind, 0);
    return read_long_row(reader, line, error);
}
