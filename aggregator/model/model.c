#include "aggregator/model/state.h"

struct model *model_create(struct budget *budget, const struct windows *windows, const struct archive *archive)
{
    struct model *model = budget_alloc(budget, sizeof *model);
    *model = (struct model){
        .budget = budget,
        .windows = windows ? *windows : (struct windows){0},
        .ledger.budget = budget,
        .stream_places.budget = budget,
        .alias_places.budget = budget,
        .archive = archive ? *archive : (struct archive){0},
        .next_archive_number = 1,
        .number_count_max = MIN(SITE_COUNT_MAX, THREAD_COUNT_MAX),
    };
    return model;
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    while (model->streams.count)
        model_drop_stream(model, &model->streams.items[model->streams.count - 1]->stream, 0);
    array_each (job, &model->jobs)
        job_destroy(*job);
    array_each (archived, &model->archived)
        budget_free(model->budget, archived->name);
    array_free(model->budget, &model->jobs);
    array_free(model->budget, &model->streams);
    array_free(model->budget, &model->archived);
    array_free(model->budget, &model->archived_at_save);
    map_free(&model->stream_places);
    map_free(&model->alias_places);
    ledger_free(&model->ledger);
    buffer_free(&model->columns.space);
    array_free(model->budget, &model->spare_cells);
    budget_free(model->budget, model->warning);
    budget_free(model->budget, model);
}

void model_advance(struct model *model, int64_t now_ns)
{
    enum { SWEPT_NODES = 100 };
    array_each (job, &model->jobs) {
        job_age(*job, now_ns);
        job_sweep(*job, model->image_count ? 0 : SWEPT_NODES);
    }
    model_evict(model, now_ns);
}

struct job *model_find_job(const struct model *model, struct text name)
{
    char valid[LABEL_LENGTH_MAX + 1];
    text_write_valid(valid, text_head(name, LABEL_LENGTH_MAX));
    for (size_t i = model->jobs.count; i--;)
        if (strcmp(model->jobs.items[i]->name, valid) == 0)
            return model->jobs.items[i];
    return NULL;
}

void model_add_job(struct model *model, struct job *job)
{
    size_t place = model->jobs.count;
    array_extend(model->budget, &model->jobs, place + 1);
    for (; place && model->jobs.items[place - 1]->origin_ns > job->origin_ns; place--)
        model->jobs.items[place] = model->jobs.items[place - 1];
    model->jobs.items[place] = job;
}

void model_note_loss(struct model *model, struct loss loss)
{
    ledger_add(&model->ledger, loss);
    model->revision++;
}

void model_set_warning(struct model *model, const char *warning)
{
    if (text_is(text_of(warning), model->warning))
        return;
    budget_free(model->budget, model->warning);
    model->warning = warning ? text_copy_valid(model->budget, text_of(warning)) : NULL;
    model->revision++;
}

uint64_t model_revision(const struct model *model)
{
    return model->revision;
}

int64_t model_newest_job_ns(const struct model *model)
{
    return model->jobs.count ? model->jobs.items[model->jobs.count - 1]->origin_ns : 0;
}
