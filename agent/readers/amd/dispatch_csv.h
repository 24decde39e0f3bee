/* What dispatch_csv.c and dispatch_csv_long.c share. What runs for each cell is inline. */
#pragma once

#include "agent/readers/amd/dispatches.h"
#include "agent/readers/amd/id_ranges.h"
#include "agent/readers/amd/trace_rows.h"
#include "agent/readers/amd/wide_columns.h"
#include "agent/readers/text/scan.h"

enum { KERNEL, DISPATCH, PROCESS, DEVICE, START, END, XCD, COUNTER_NAME, COUNTER_VALUE, NOT_A_SUMMARY, FIELD_COUNT };

enum form { FORM_WIDE, FORM_XCD_ROWS, FORM_LONG };

static const size_t stamp_fields[SCAN_STAMP_COUNT] = {DISPATCH, START, END};

struct dispatch_key {
    uint64_t process, id;
};

struct counter_cell {
    struct number value;
    bool is_present;
};

struct reader {
    struct dispatches *dispatches; /* first, for GROWING_DISPATCHES */
    struct input *input;
    struct csv csv;
    enum form form;
    bool has_had_id; /* in a wide row under this header */

    struct wide_columns counters;
    ARRAY(struct counter_cell) row;

    /* The fast paths. That for wide rows is used once a row has had every counter. */
    struct counter_layout full_row;
    struct scan scan;
    scan_function *scan_line;
    bool is_scanned; /* the latest row is a long one, and its cells are from `scan` */
    struct trace_rows trace;

    /* The dispatch that is held, when it takes several rows. */
    bool has_key;
    bool is_counted; /* by another piece of the file */
    struct dispatch_key key;
    uint64_t xcds; /* a bit for each XCD seen so far */
    struct id_ranges seen;
    struct row_frame frame; /* around the latest long row's counter */
};

int dispatch_csv_read_header(struct reader *reader, struct error *error);

/* Fills `dispatch`. False if the row is rejected, or --pace delays it. */
bool dispatch_csv_read_dispatch(struct reader *reader, struct dispatch *dispatch);

/* Reads the dispatch's id and process; the device stands in for a missing process. */
bool dispatch_csv_read_key(struct reader *reader, struct dispatch_key *key);

void dispatch_csv_hold(struct reader *reader, struct dispatch_key key, struct dispatch *dispatch);

/* For the rows that follow one like the latest. */
void dispatch_csv_open_scan(struct reader *reader);

/* Reads any line below a header of the long form. */
int dispatch_csv_read_long_line(struct reader *reader, struct text line, struct error *error);

static inline enum number_status read_field(struct reader *reader, size_t field, struct number *number)
{
    return csv_number(&reader->csv, reader->input, reader->csv.columns[field], number);
}

static inline enum number_status read_stamp(struct reader *reader, enum stamp stamp, struct number *number)
{
    *number = (struct number){reader->scan.stamps[stamp]};
    return reader->is_scanned && number->whole != SCAN_NOT_PLAIN && csv_has(&reader->csv, stamp_fields[stamp])
               ? NUMBER_VALID
               : read_field(reader, stamp_fields[stamp], number);
}

static inline bool is_held(const struct reader *reader, struct dispatch_key key)
{
    return reader->has_key && key.process == reader->key.process && key.id == reader->key.id;
}

/* Where the separator is no comma, "1.500" and "1,500" may be a spreadsheet's 1500. */
static inline bool may_be_thousands(const struct reader *reader, struct text cell, struct number value)
{
    const size_t group = strlen(".500");
    return value.billionths && value.whole && value.whole < 1000 && reader->csv.separator != ',' &&
           cell.length > group && strchr(".,", cell.bytes[cell.length - group]);
}

static inline enum number_status read_counter(struct reader *reader, size_t column, struct text name,
                                              struct number *value)
{
    enum number_status status = csv_number(&reader->csv, reader->input, column, value);
    struct text cell = csv_cell(&reader->csv, column);
    if (status != NUMBER_VALID || !may_be_thousands(reader, cell, *value) || !counter_is_whole(name))
        return status;
    input_reject(reader->input, "malformed number", "%.*s is \"%.*s\"; save counts without thousands separators",
                 TEXT_ARGS(name), TEXT_ARGS(cell));
    return NUMBER_INVALID;
}
