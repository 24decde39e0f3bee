/* The inside of the model, for its own files.
 *
 *   model -> job -> node -> slice -> sorted run -> row
 *     |       ^      ^
 *   stream -> link --+       a link holds one stream's ids for one job and node
 */
#ifndef AGGREGATOR_MODEL_STATE_H
#define AGGREGATOR_MODEL_STATE_H

#include "aggregator/model/ledger.h"
#include "aggregator/store/job.h"
#include "base/clock.h"

#define LATE_AFTER_NS (5 * SECOND_NS)
#define GONE_AFTER_NS (60 * SECOND_NS)

struct link {
    struct job *job;
    struct node *node;
    char *unit;                               /* of the weights that this stream sends */
    ARRAY(uint32_t) numbers[NAME_KIND_COUNT]; /* by id; for sites and kernels, `site_link`s */
    bool has_blind_sites;
};

struct stream_entry {
    struct model_stream stream; /* first, so that each leads to the other */
    bool ended;
    ARRAY(struct link) links;
    struct map link_places;
    ARRAY(uint64_t) aliases; /* their hashes, oldest first */
};

struct archived_job {
    char *name;
    uint64_t number;
    int64_t origin_ns, ended_ns;
};

struct model {
    struct budget *budget;
    struct windows windows;
    uint64_t revision;
    char *warning;
    struct ledger ledger;

    ARRAY(struct job *) jobs; /* by origin */
    ARRAY(struct stream_entry *) streams;
    struct map stream_places, alias_places;
    uint64_t dropped_stream_count;

    struct archive archive; /* `put` is NULL without one */
    ARRAY(struct archived_job) archived;
    ARRAY(uint64_t) archived_at_save;
    uint64_t next_archive_number;

    size_t number_count_max; /* of a job's sites, and of a node's threads; tests lower it */
    size_t image_count;
    size_t leeway; /* by which the marks of evict.c are raised */
    int64_t reviewed_ns;
    int64_t awake_ns;           /* since when it has run: silence before that is not the agents' */
    size_t used_after_eviction; /* if that was still too much */
    struct column_reader columns;
    write_buffer_cells spare_cells; /* among many small sorted runs, malloc is slow to find a block of this size */
};

static inline struct stream_entry *stream_entry_of(struct model_stream *stream)
{
    return (struct stream_entry *)stream;
}

/* model.c */
struct job *model_find_job(const struct model *model, struct text name);
void model_add_job(struct model *model, struct job *job);

/* stream.c */
struct link *stream_find_link(const struct stream_entry *entry, struct text job, struct text node);
struct link *stream_add_link(struct model *model, struct stream_entry *entry, struct job *job, struct node *node);
void stream_forget_ids(struct model *model, struct stream_entry *entry);
struct stream_entry *model_add_stream(struct model *model, struct text key);
void stream_keep_note(struct model *model, struct model_stream *stream, struct text note);
void stream_take_alias(struct model *model, struct stream_entry *entry, uint64_t alias);
enum agent_state stream_state(const struct stream_entry *entry, int64_t now_ns);
uint32_t site_link_of(const struct catalog *catalog, uint32_t site);

/* evict.c: gives up detail until the model is well within its budget. */
void model_evict(struct model *model, int64_t now_ns);

/* The same when a job's sites or a node's threads have taken half of the numbers that a row's key can hold. */
void model_free_numbers(struct model *model, struct job *job, const struct node *node, int64_t now_ns);

/* Ends the streams of agents that are disconnected and have been silent for that long. */
void model_give_up_on_agents(struct model *model, int64_t now_ns, int64_t silent_ns);

/* Whether so much cannot be given up that nothing new should be admitted. */
bool model_is_crowded(const struct model *model);

/* archive.c */
int model_archive(struct model *model, size_t job_place);
struct archived_job *model_find_archived(const struct model *model, struct text name);

/* A copy of an archived job, for the caller to destroy. */
struct job *model_read_archived(struct model *model, const struct archived_job *archived, int64_t now_ns,
                                struct error *error);
int model_unshelve(struct model *model, struct archived_job *archived, int64_t now_ns, struct error *error);

/* save.c and load.c */
struct image *job_save(struct model *model, struct job *job);
struct job *job_load(struct budget *budget, entry_source *next, void *source, struct error *error);

#endif
