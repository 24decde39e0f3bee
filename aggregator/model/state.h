/* The parts of a model. Calls go down this list and never up:
 *
 *   ingest.c, *records.c          batches into rows
 *   snapshot.c                    the agents, and the choice of jobs
 *   model.c                       streams, ageing and expiry
 *   eviction.c, stack_eviction.c  what to give up to stay within the budget
 *   save.c, load.c                images
 *   stream_table.c, archive.c, ledger.c
 *   ../store/                     job -> node -> slice -> sorted run -> row
 */
#pragma once

#include "aggregator/model/ledger.h"
#include "aggregator/model/stream_table.h"
#include "base/clock.h"

struct model {
    struct budget *budget;
    struct windows windows;
    job_list jobs;
    struct stream_table *streams;
    struct archive *archive;
    struct eviction *eviction;
    struct ledger ledger;

    uint64_t revision, dropped_stream_count;
    char *warning;
    size_t image_count;

    size_t number_count_max; /* of a job's sites, and of a node's threads; tests lower it */
    struct buffer columns;   /* a batch's decompressed columns */

    /* Among many small sorted runs malloc is slow to find a block of this size. Without this one for reuse, the ingest
     * of 10,000 nodes takes 15% to 45% longer. */
    write_buffer_cells spare_cells;
};

/* Evicts until the model is well within its budget. */
void model_make_room(struct model *model, int64_t now_ns);

/* A copy of an archived job, for the caller to destroy. */
struct job *model_read_archived(struct model *model, struct archived_job *archived, int64_t now_ns,
                                struct error *error);

/* Adds a table's records, which have been checked, to a slice. `is_cold` is that of cold_sites_add. */
void records_add(struct ledger *ledger, struct id_map *ids, struct intake *intake, const struct table *table,
                 int64_t from_ns, int64_t to_ns, bool is_last, const bool *is_cold);
