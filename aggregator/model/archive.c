#include <errno.h>

#include "aggregator/model/state.h"

static void remove_job(struct model *model, size_t place)
{
    struct job **job = &model->jobs.items[place];
    job_destroy(*job);
    memmove(job, job + 1, (--model->jobs.count - place) * sizeof *job);
    model->revision++;
}

static void remove_archived(struct model *model, struct archived_job *archived)
{
    budget_free(model->budget, archived->name);
    size_t later = --model->archived.count - (size_t)(archived - model->archived.items);
    memmove(archived, archived + 1, later * sizeof *archived);
    model->revision++;
}

void model_expire(struct model *model, int64_t now_ns, int64_t keep_ns)
{
    model_give_up_on_agents(model, now_ns, MAX(keep_ns, GONE_AFTER_NS));
    for (size_t place = model->jobs.count; place-- > 0;) {
        const struct job *job = model->jobs.items[place];
        if (!job->link_count && now_ns - (job->origin_ns + job->last_ns) > keep_ns)
            remove_job(model, place);
    }
    for (size_t place = model->archived.count; place-- > 0;)
        if (now_ns - model->archived.items[place].ended_ns > keep_ns)
            remove_archived(model, &model->archived.items[place]);
}

int model_archive(struct model *model, size_t job_place)
{
    struct job *job = model->jobs.items[job_place];
    struct image *image = job_save(model, job);
    struct error error;
    int status = model->archive.put(model->archive.context, model->next_archive_number, image, &error);
    image_destroy(image);
    if (status < 0)
        return status;

    *array_push(model->budget, &model->archived) =
        (struct archived_job){job->name, model->next_archive_number++, job->origin_ns, job->origin_ns + job->last_ns};
    job->name = NULL;
    remove_job(model, job_place);
    return 0;
}

struct archived_job *model_find_archived(const struct model *model, struct text name)
{
    char valid[LABEL_LENGTH_MAX + 1];
    text_write_valid(valid, text_head(name, LABEL_LENGTH_MAX));
    array_each (archived, &model->archived)
        if (strcmp(archived->name, valid) == 0)
            return archived;
    return NULL;
}

struct reading {
    struct budget *budget;
    struct job *job;
};

static int read_job(void *loader, entry_source *next, void *source, struct error *error)
{
    struct reading *reading = loader;
    reading->job = job_load(reading->budget, next, source, error);
    return reading->job ? 0 : -EBADMSG;
}

struct job *model_read_archived(struct model *model, const struct archived_job *archived, int64_t now_ns,
                                struct error *error)
{
    struct reading reading = {model->budget, NULL};
    error_format(error, "there is no shelf");
    if (!model->archive.get ||
        model->archive.get(model->archive.context, archived->number, read_job, &reading, error) < 0) {
        error_format(error, "job %s was moved to disk and cannot be read back: %s", archived->name, error->text);
        job_destroy(reading.job);
        return NULL;
    }
    job_change_windows(reading.job, &model->windows, now_ns);
    job_age(reading.job, now_ns);
    return reading.job;
}

int model_unshelve(struct model *model, struct archived_job *archived, int64_t now_ns, struct error *error)
{
    struct job *job = model_read_archived(model, archived, now_ns, error);
    if (!job)
        return -EIO;
    model_add_job(model, job);
    remove_archived(model, archived);
    return 0;
}

bool model_needs_archived(const struct model *model, uint64_t number)
{
    array_each (archived, &model->archived)
        if (archived->number == number)
            return true;
    array_each (saved, &model->archived_at_save)
        if (*saved == number)
            return true;
    return false;
}
