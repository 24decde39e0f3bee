/* A list of a snapshot as aligned columns, fitted to the canvas: names are shortened, then the columns that matter
 * least are left out. A column in which no row has a value is never drawn. */
#ifndef VIEWER_TEXT_TABLE_H
#define VIEWER_TEXT_TABLE_H

#include "viewer/fields.h"
#include "viewer/text/canvas.h"

enum { TABLE_COLUMNS_MAX = 32 };

struct table_column {
    char heading[32];
    enum cell_kind kind;
    const char *key;
    const char *within;    /* the key of the map that holds the value, unless the row does */
    size_t index;          /* if the value is an array */
    unsigned spare;        /* the highest is dropped first; 0 always stays */
    bool hides_zeros;      /* it is left out if it has nothing else */
    const char *if_absent; /* for a row without a value, where others have one */
};

struct table_row {
    const msgpack_object *map;
    unsigned depth; /* 1 and more for a part of the row above */
    char mark;      /* stands before the row, unless it is 0 */
};

struct text_table {
    struct table_column columns[TABLE_COLUMNS_MAX];
    size_t column_count;
    ARRAY(struct table_row) rows;
    size_t sorted_by; /* a column's index plus 1, if table_sort has been called */
    bool is_ascending;
    uint32_t drawn; /* table_draw leaves a bit for each column that it drew */
};

void table_add_column(struct text_table *table, struct table_column column);
void table_add(struct text_table *table, const msgpack_object *map, unsigned depth);

/* Texts from A and figures from the largest, or the other way round. What is unknown comes last. */
void table_sort(struct text_table *table, size_t column, bool is_reversed);

/* Draws the headings and the rows, if there are any, and frees them. */
void table_draw(struct text_table *table, struct canvas *canvas);

/* The same, with a row for each item of the list. */
void table_draw_list(struct text_table table, struct canvas *canvas, const msgpack_object *list);

#endif
