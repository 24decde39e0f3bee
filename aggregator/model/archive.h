/* Ended jobs that were moved to disk to make room, and the index of them that stays in memory. */
#ifndef AGGREGATOR_MODEL_ARCHIVE_H
#define AGGREGATOR_MODEL_ARCHIVE_H

#include "aggregator/model/image.h"

/* Numbered files. A number is written once, though a crash can leave a file behind that is then written again. */
struct archive_files {
    void *context;
    int (*put)(void *context, uint64_t number, const struct image *job, struct error *error);
    /* Calls `read` with a source of the entries that were put, and returns what it returns. */
    int (*get)(void *context, uint64_t number, image_reader *read, void *reader, struct error *error);
};

struct archived_job {
    char *name;
    uint64_t number;
    int64_t origin_ns, ended_ns;
    bool was_read; /* since the model was loaded */
};

/* `files` may be NULL; then nothing can be put. */
struct archive;
struct archive *archive_create(struct budget *budget, const struct archive_files *files);
void archive_destroy(struct archive *archive);

/* NULL past the last, and for a name that it lacks. */
struct archived_job *archive_at(const struct archive *archive, size_t index);
struct archived_job *archive_find(const struct archive *archive, struct text name);

bool archive_has_files(const struct archive *archive);
int archive_put(struct archive *archive, const struct job *job, const struct image *image);
int archive_get(const struct archive *archive, const struct archived_job *archived, image_reader *read, void *reader,
                struct error *error);
void archive_remove(struct archive *archive, struct archived_job *archived);

/* For a loader. The archive owns the name from then on. */
void archive_restore(struct archive *archive, struct archived_job archived);
uint64_t *archive_next_number(struct archive *archive);

/* A file is needed while the index refers to it, or did so at the last archive_mark_saved. */
void archive_mark_saved(struct archive *archive);
bool archive_needs_file(const struct archive *archive, uint64_t number);

#endif
