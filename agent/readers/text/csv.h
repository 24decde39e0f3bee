/* CSV and similar tables, as profilers write them and people save them. Titles above the header, blank and empty
 * rows, spaces around cells, either kind of quoting, the separator and repeated headers are all dealt with here. */
#pragma once

#include "agent/readers/reader.h"
#include "agent/readers/text/number.h"
#include "agent/readers/text/words.h"

enum { CSV_COLUMNS_MAX = 16384, CSV_FIELDS_MAX = 32, FIELD_ALIASES_MAX = 8 };
#define NO_COLUMN SIZE_MAX

/* Something that a reader wants from a table, and the names that its column goes by. They match as csv_names_match
 * says. Of several columns the earliest alias wins, and then the leftmost. */
struct field {
    const char *aliases[FIELD_ALIASES_MAX];
    bool required; /* a line is a header if it has all such fields */
    bool is_id;    /* ids are never summed, so a row that has one is not a row of totals */
};

struct csv_layout {
    const struct field *fields; /* indexed by an enum of the reader's */
    size_t field_count;
    const char *separators; /* NULL for comma, semicolon and tab; with '|', a row may have one at each end as well */
    bool ragged;            /* rows need not have as many cells as the header */
};

typedef ARRAY(struct text) text_list;

struct csv {
    const struct csv_layout *layout;
    struct budget *budget;
    char separator;                 /* 0 until a header is found */
    text_list names;                /* the header's cells */
    size_t columns[CSV_FIELDS_MAX]; /* of each field, or NO_COLUMN */
    text_list cells;                /* of the latest row; they last as long as its line, and until the next */
    struct buffer header, unquoted;
};

static inline struct csv csv_make(struct budget *budget, const struct csv_layout *layout)
{
    return (struct csv){.layout = layout, .budget = budget, .header.budget = budget, .unquoted.budget = budget};
}

/* The table stays usable, awaiting a header. */
static inline void csv_free(struct csv *csv)
{
    array_free(csv->budget, &csv->names);
    array_free(csv->budget, &csv->cells);
    buffer_free(&csv->header);
    buffer_free(&csv->unquoted);
    *csv = csv_make(csv->budget, csv->layout);
}

/* Whether two names of a column are equal but for letter case and what parts their words. */
bool csv_names_match(struct text name, const char *wanted);

/* For `recognise`: whether one of these lines is a header of the layout. */
bool csv_has_header(const struct csv_layout *layout, struct text lines);

enum csv_line {
    CSV_NOTHING, /* a title, an empty row, a row of totals, or a row that has been rejected */
    CSV_HEADER,  /* the first, the same again, or another: `names` and `columns` are set anew */
    CSV_ROW,     /* `cells` is set, with at least one for each name unless the layout is ragged */
};

/* Returns an enum csv_line, or a negative errno for a header with too many columns. */
int csv_read_line(struct csv *csv, struct input *input, struct text line, struct error *error);

/* The tokenizer alone, for lines that have no header: sets `cells`, by the table's `separator`. It stops after
 * CSV_COLUMNS_MAX + 1 of them. */
void csv_split(struct csv *csv, struct text line);

/* Strips a cell's enclosing quotes and its spaces. */
static inline struct text csv_strip(struct text cell)
{
    if (cell.length >= 2 && cell.bytes[0] == '"' && cell.bytes[cell.length - 1] == '"')
        cell = (struct text){cell.bytes + 1, cell.length - 2};
    return text_trim(cell);
}

/* Likewise. False if other quotes remain. */
static inline bool csv_unwrap(struct text *cell)
{
    *cell = csv_strip(*cell);
    return !cell->length || !memchr(cell->bytes, '"', cell->length);
}

/* The same, faster, where quotes open only at the start of a cell. */
static inline bool csv_strip_outer(struct text *cell)
{
    *cell = csv_strip(*cell);
    return !cell->length || cell->bytes[0] != '"';
}

/* Empty if there is no such column. */
static inline struct text csv_cell(const struct csv *csv, size_t column)
{
    return column < csv->cells.count ? csv->cells.items[column] : TEXT("");
}

static inline bool csv_has(const struct csv *csv, size_t field)
{
    return csv->columns[field] != NO_COLUMN;
}

static inline struct text csv_field(const struct csv *csv, size_t field)
{
    return csv_cell(csv, csv->columns[field]);
}

void csv_reject_number(const struct csv *csv, struct input *input, size_t column, enum number_status status);

/* Returns NUMBER_VALID or NUMBER_ABSENT, or else rejects the row, naming the column, and returns NUMBER_INVALID. */
static inline enum number_status csv_number(const struct csv *csv, struct input *input, size_t column,
                                            struct number *number)
{
    enum number_status status = number_parse(csv_cell(csv, column), csv->separator != ',', number);
    if (status == NUMBER_VALID || status == NUMBER_ABSENT)
        return status;
    csv_reject_number(csv, input, column, status);
    return NUMBER_INVALID;
}

/* A frame is the text of a row before and after two neighbouring cells. Where rows differ in nothing else, as those of
 * one dispatch's counters do, comparing them with a frame is much quicker than taking them apart.
 * `{.text.budget = budget}` fits no row. */
struct row_frame {
    char separator;                  /* 0 to fit no row */
    struct buffer text;              /* the learnt row */
    size_t head_length, tail_length; /* how much of it precedes and follows the cells */
};

/* Sets the frame around `pair`, which is two cells of the line as they are written. */
void row_frame_set(struct row_frame *frame, char separator, struct text line, struct text pair);

/* Sets the frame from `line`, the latest row, around `column` and the next. */
void row_frame_learn(struct row_frame *frame, const struct csv *csv, struct text line, size_t column);

/* Whether the line equals the learnt row but for the cell `first`, and for `rest`, which should be the second cell as
 * it is written. Here, above and below, the line needs LINE_PADDING. */
bool row_frame_fits(const struct row_frame *frame, struct text line, struct text *first, struct text *rest);

/* Strips the quotes and spaces of a part of a line. False unless it is one cell without other quotes. */
bool csv_take_whole_cell(struct text *cell, char separator);
