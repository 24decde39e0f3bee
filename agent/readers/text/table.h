/* Tables of separated cells, as profilers write them and people save them. Titles above the header, blank and empty
 * rows, spaces around cells, either kind of quoting, the separator and repeated headers are all dealt with here. */
#ifndef AGENT_READERS_TEXT_TABLE_H
#define AGENT_READERS_TEXT_TABLE_H

#include "agent/readers/reader.h"
#include "agent/readers/text/lines.h"
#include "agent/readers/text/number.h"

enum { TABLE_COLUMNS_MAX = 16384, TABLE_FIELDS_MAX = 32, FIELD_ALIASES_MAX = 8 };
#define NO_COLUMN SIZE_MAX

/* Something that a reader wants from a table, and the names that its column goes by. Letter case does not matter. Of
 * several columns the earliest alias wins, and then the leftmost. */
struct field {
    const char *aliases[FIELD_ALIASES_MAX];
    bool required; /* a line is a header if it has all such fields */
    bool is_id;    /* nobody sums it, so a row that has it is no row of totals, whatever it is called */
};

struct table_layout {
    const struct field *fields; /* indexed by an enum of the reader's */
    size_t field_count;
    const char *separators; /* NULL for comma, semicolon and tab; with '|', a row may have one at each end as well */
    bool ragged;            /* rows need not have as many cells as the header */
};

typedef ARRAY(struct text) text_list;

struct table {
    const struct table_layout *layout;
    struct budget *budget;
    char separator;                   /* 0 until a header is found */
    text_list names;                  /* the header's cells */
    size_t columns[TABLE_FIELDS_MAX]; /* of each field, or NO_COLUMN */
    text_list cells;                  /* of the latest row; they last as long as its line, and until the next */
    struct buffer header, unquoted;
};

static inline struct table table_make(struct budget *budget, const struct table_layout *layout)
{
    return (struct table){.layout = layout, .budget = budget, .header.budget = budget, .unquoted.budget = budget};
}

/* Leaves a table that waits for a header. */
static inline void table_free(struct table *table)
{
    array_free(table->budget, &table->names);
    array_free(table->budget, &table->cells);
    buffer_free(&table->header);
    buffer_free(&table->unquoted);
    *table = table_make(table->budget, table->layout);
}

/* For `recognise`: whether one of these lines is a header of the layout. */
bool table_has_header(const struct table_layout *layout, struct text lines);

enum table_line {
    TABLE_NOTHING, /* a title, an empty row, a row of totals, or a row that has been rejected */
    TABLE_HEADER,  /* the first, the same again, or another: `names` and `columns` are set anew */
    TABLE_ROW,     /* `cells` is set, with at least one for each name unless the layout is ragged */
};

/* Returns an enum table_line, or a negative errno for a header with too many columns. */
int table_take(struct table *table, struct input *input, struct text line, struct error *error);

/* The tokenizer alone, for lines that have no header: sets `cells`, by the table's `separator`. It stops after
 * TABLE_COLUMNS_MAX + 1 of them. */
void table_split(struct table *table, struct text line);

/* For a cell that was cut out in another way: takes off its spaces and quotes. False if it has quotes other than one
 * pair around it. */
static inline bool table_unwrap(struct text *cell)
{
    if (cell->length >= 2 && cell->bytes[0] == '"' && cell->bytes[cell->length - 1] == '"')
        *cell = (struct text){cell->bytes + 1, cell->length - 2};
    *cell = text_trim(*cell);
    return !cell->length || !memchr(cell->bytes, '"', cell->length);
}

/* Empty if there is no such column. */
static inline struct text table_cell(const struct table *table, size_t column)
{
    return column < table->cells.count ? table->cells.items[column] : TEXT("");
}

static inline struct text table_field(const struct table *table, size_t field)
{
    return table_cell(table, table->columns[field]);
}

void table_reject_number(const struct table *table, struct input *input, size_t column, enum number_status status);

/* Returns NUMBER_VALID or NUMBER_ABSENT, or else rejects the row, naming the column, and returns NUMBER_INVALID. */
static inline enum number_status table_number(const struct table *table, struct input *input, size_t column,
                                              struct number *number)
{
    enum number_status status = number_parse(table_cell(table, column), table->separator != ',', number);
    if (status == NUMBER_VALID || status == NUMBER_ABSENT)
        return status;
    table_reject_number(table, input, column, status);
    return NUMBER_INVALID;
}

#endif
