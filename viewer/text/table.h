/* A list of a snapshot as aligned columns, fitted to the canvas: names are shortened, then the columns that matter
 * least are left out. A column in which no row has a value is never drawn. */
#ifndef VIEWER_TEXT_TABLE_H
#define VIEWER_TEXT_TABLE_H

#include "proto/message.h"
#include "viewer/text/canvas.h"

enum cell_kind {
    CELL_SITE, /* a function's or kernel's name; only the first column can be one */
    CELL_TEXT,
    CELL_PATH, /* a text whose end says most */
    CELL_ID,   /* up to here, a column is sorted upwards */
    CELL_AMOUNT,
    CELL_DECIMAL,
    CELL_TIME,
    CELL_DATE,
    CELL_CLOCK,
    CELL_ERROR, /* how much a time may be short; empty for 0 */
    CELL_PERCENT,
    CELL_FRACTION,
    CELL_RATIO,
    CELL_IMBALANCE, /* a ratio, marked if the row says that it is within noise; empty for waiting */
    CELL_SHARE,     /* a percentage, after a bar on which the largest is full */
    CELL_LOAD,      /* a ratio, after such a bar; or that the row is a helper */
    CELL_THREAD,    /* a map that names one */
    CELL_VECTOR,    /* a loop's share of vector instructions, with their width */
    CELL_KIND_COUNT
};

struct table_column {
    const char *heading;
    enum cell_kind kind;
    const char *key;
    const char *inner_key; /* if the value is a map */
    size_t index;          /* if it is an array */
    unsigned spare;        /* the highest goes first; 0 always stays */
    unsigned needs;        /* bits that the table's `traits` must have */
    bool hides_zeros;      /* it is left out if it has nothing else */
    const char *if_absent; /* for a row without a value, where others have one */
};

struct table_row {
    const msgpack_object *map;
    unsigned depth; /* 1 and more for a part of the row above */
    char mark;      /* stands before the row, unless it is 0 */
};

struct text_table {
    const struct table_column *columns;
    size_t column_count;
    unsigned traits;
    ARRAY(struct table_row) rows;
    const struct table_column *sorted_by; /* if table_sort has been called */
    bool is_ascending;
    uint32_t drawn; /* table_draw leaves a bit for each of the first 32 columns that it drew */
};

#define TABLE_OF(fixed_columns, table_traits) \
    ((struct text_table){.columns = (fixed_columns), .column_count = COUNT_OF(fixed_columns), .traits = (table_traits)})

void table_add(struct text_table *table, const msgpack_object *map, unsigned depth);

/* Texts from A and figures from the largest, or the other way round. What is unknown comes last. */
void table_sort(struct text_table *table, const struct table_column *column, bool is_reversed);

/* Draws the headings and the rows, if there are any, and frees them. */
void table_draw(struct text_table *table, struct canvas *canvas);

/* The same, with a row for each item of the list. */
void table_draw_list(struct text_table table, struct canvas *canvas, const msgpack_object *list);

#endif
