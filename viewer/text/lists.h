/* The lists of a snapshot as tables. */
#ifndef VIEWER_TEXT_LISTS_H
#define VIEWER_TEXT_LISTS_H

#include "viewer/text/table.h"

enum list {
    LIST_FUNCTIONS,
    LIST_REGIONS,
    LIST_KERNELS,
    LIST_DEVICES,
    LIST_NODES,
    LIST_RANKS,
    LIST_THREADS,
    LIST_HISTORY,
    LIST_JOBS, /* belongs to a snapshot or a listing; the others belong to a job */
    LIST_COUNT
};

struct list_spec {
    const char *key, *noun;
};
extern const struct list_spec list_specs[LIST_COUNT];

static inline const msgpack_object *list_rows(const msgpack_object *job, enum list list)
{
    return field(job, list_specs[list].key);
}

/* Whether a field that needs this is worth showing for the job. */
bool job_meets(const msgpack_object *job, enum condition condition);

/* With the columns that suit the job, and no rows yet. */
struct text_table list_table(const msgpack_object *job, enum list list);

/* False if there is only (other), as from a source that knows no functions. */
bool list_names_sites(const msgpack_object *sites);

/* Adds the function's loops that hold at least this part of its time, and returns how many it left out. */
size_t list_add_loops(struct text_table *table, const msgpack_object *function, double least_share);

/* Under a table: the rows that the snapshot left out, with `also_omitted` more, and what the marks mean. */
void draw_list_notes(struct canvas *canvas, const msgpack_object *job, enum list list, size_t also_omitted);

#endif
