#include "aggregator/model/archive.h"

#include <errno.h>

#include "aggregator/store/job.h"

struct archive {
    struct budget *budget;
    struct archive_files files;
    ARRAY(struct archived_job) jobs;
    ARRAY(uint64_t) saved_numbers;
    uint64_t next_number;
};

struct archive *archive_create(struct budget *budget, const struct archive_files *files)
{
    struct archive *archive = budget_alloc(budget, sizeof *archive);
    *archive = (struct archive){budget, files ? *files : (struct archive_files){0}, .next_number = 1};
    return archive;
}

void archive_destroy(struct archive *archive)
{
    array_each (archived, &archive->jobs)
        budget_free(archive->budget, archived->name);
    array_free(archive->budget, &archive->jobs);
    array_free(archive->budget, &archive->saved_numbers);
    budget_free(archive->budget, archive);
}

struct archived_job *archive_at(const struct archive *archive, size_t index)
{
    return index < archive->jobs.count ? &archive->jobs.items[index] : NULL;
}

struct archived_job *archive_find(const struct archive *archive, struct text name)
{
    char valid[LABEL_LENGTH_MAX + 1];
    text_write_valid(valid, text_head(name, LABEL_LENGTH_MAX));
    array_each (archived, &archive->jobs)
        if (strcmp(archived->name, valid) == 0)
            return archived;
    return NULL;
}

bool archive_has_files(const struct archive *archive)
{
    return archive->files.put != NULL;
}

int archive_put(struct archive *archive, const struct job *job, const struct image *image)
{
    struct error error;
    int status = archive->files.put(archive->files.context, archive->next_number, image, &error);
    if (status == 0)
        archive_restore(archive,
                        (struct archived_job){text_copy(archive->budget, text_of(job->name)), archive->next_number++,
                                              job->origin_ns, job->origin_ns + job->last_ns});
    return status;
}

int archive_get(const struct archive *archive, const struct archived_job *archived, image_reader *read, void *reader,
                struct error *error)
{
    error_format(error, "there is no shelf");
    if (archive_has_files(archive) &&
        archive->files.get(archive->files.context, archived->number, read, reader, error) == 0)
        return 0;
    return error_set(error, EIO, "job %s was moved to disk and cannot be read back: %s", archived->name, error->text);
}

void archive_remove(struct archive *archive, struct archived_job *archived)
{
    budget_free(archive->budget, archived->name);
    size_t later = --archive->jobs.count - (size_t)(archived - archive->jobs.items);
    memmove(archived, archived + 1, later * sizeof *archived);
}

void archive_restore(struct archive *archive, struct archived_job archived)
{
    *array_push(archive->budget, &archive->jobs) = archived;
}

uint64_t *archive_next_number(struct archive *archive)
{
    return &archive->next_number;
}

void archive_mark_saved(struct archive *archive)
{
    archive->saved_numbers.count = 0;
    array_each (archived, &archive->jobs)
        *array_push(archive->budget, &archive->saved_numbers) = archived->number;
}

bool archive_needs_file(const struct archive *archive, uint64_t number)
{
    array_each (archived, &archive->jobs)
        if (archived->number == number)
            return true;
    array_each (saved, &archive->saved_numbers)
        if (*saved == number)
            return true;
    return false;
}
