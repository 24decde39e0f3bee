#include "viewer/web/routes.h"

#include <errno.h>

#include "proto/json.h"
#include "viewer/export/prometheus.h"
#include "viewer/fields.h"
#include "viewer/web/html.h"

enum { SNAPSHOT_TOP = 100, METRICS_TOP = 20, METRICS_TOP_MAX = 100 };

static int write_page(FILE *file, struct source *source, const struct query *query, struct error *error)
{
    (void)source;
    (void)query;
    (void)error;
    html_write_page(file, TEXT(""));
    return 0;
}

static int write_snapshot(FILE *file, struct source *source, const struct query *query, struct error *error)
{
    struct snapshot snapshot = {0};
    int status = source_read(source, query, &snapshot, error);
    if (status == 0)
        json_write_line(file, snapshot.root);
    snapshot_free(&snapshot);
    return status;
}

static int write_page_list(FILE *file, struct source *source, const struct query *query, struct error *error)
{
    struct snapshot snapshot = {0};
    struct query asked = *query;
    asked.is_brief = true;
    int status = source_read(source, &asked, &snapshot, error);
    if (status == 0)
        html_write_list(file, &snapshot, query, HTML_SITES_MAX);
    snapshot_free(&snapshot);
    return status;
}

static bool has_running_job(struct source *source, struct text job_name, struct snapshot *snapshot)
{
    struct query query = query_of_states(job_name);
    query.window = TEXT(RECENT_WINDOW);
    if (source_read(source, &query, snapshot, &(struct error){{0}}) < 0)
        return false;
    each_item (job, field(snapshot->root, "jobs"))
        if (snapshot->is_live && job_is_running(job))
            return true;
    return false;
}

/* Unless a time is chosen: the recent window while a job runs, and otherwise the whole. */
static int write_page_snapshot(FILE *file, struct source *source, const struct query *query, struct error *error)
{
    struct snapshot snapshot = {0};
    struct query asked = *query;
    if (!query->window.length && !query->has_from && !query->has_to)
        asked.window = has_running_job(source, query->job, &snapshot) ? TEXT(RECENT_WINDOW) : TEXT("total");
    int status = source_read(source, &asked, &snapshot, error);
    if (status == 0)
        html_write_snapshot(file, &snapshot, &asked);
    snapshot_free(&snapshot);
    return status;
}

static int write_metrics(FILE *file, struct source *source, const struct query *query, struct error *error)
{
    struct snapshot snapshot = {0};
    struct query asked = *query;
    asked.top = query->top ? MIN(query->top, METRICS_TOP_MAX) : METRICS_TOP_MAX;
    asked.uncut = TEXT("");
    int status = source_read(source, &asked, &snapshot, error);
    if (status == 0)
        prometheus_write(file, snapshot.root, snapshot.is_live);
    snapshot_free(&snapshot);
    return status;
}

static const struct route routes[] = {
    {"/", "text/html; charset=utf-8", HTML_TOP, false, write_page},
    {"/api/page", "application/json", HTML_TOP, true, write_page_snapshot},
    {"/api/list", "application/json", 1, true, write_page_list},
    {"/api/snapshot", "application/json", SNAPSHOT_TOP, false, write_snapshot},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", METRICS_TOP, false, write_metrics},
};

const struct route *route_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(path, routes[i].path) == 0)
            return &routes[i];
    return NULL;
}
