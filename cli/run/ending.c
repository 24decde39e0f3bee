#include "cli/run/ending.h"

#include <errno.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/replace.h"
#include "cli/report.h"
#include "cli/source.h"
#include "cli/views/view.h"

struct report {
    struct query query;
    struct snapshot snapshot;
};

static int load(struct report *report, const char *dir, const char *job, uint32_t top, struct error *error)
{
    *report = (struct report){.query = {.job = text_of(job), .window = TEXT("total"), .top = top}};
    struct source *source = source_open_state(&(struct state_options){.dir = dir}, NULL, 0, error);
    int status = source ? source_read(source, &report->query, &report->snapshot, error) : -ENOENT;
    source_close(source);
    return status;
}

/* A query for one job counts only that job's agents. */
static bool have_all_agents_left(const char *dir)
{
    struct report report;
    bool is_known = load(&report, dir, NULL, 1, &(struct error){{0}}) == 0;
    const msgpack_object *agents = field(report.snapshot.root, "agents");
    uint64_t count = as_uint(field(agents, "live"), 0) + as_uint(field(agents, "late"), 0);
    snapshot_free(&report.snapshot);
    return is_known && count == 0;
}

enum ending ending_look(const char *dir, const char *job, uint32_t node_count, bool may_grow)
{
    struct report report;
    bool is_known = load(&report, dir, job, 1, &(struct error){{0}}) == 0;
    const msgpack_object *found = item_at(field(report.snapshot.root, "jobs"), 0);
    struct text state = as_text(field(found, "state"));
    bool is_running = text_is(state, "live") || text_is(state, "late");
    bool lacks_nodes = as_uint(field(field(found, "summary"), "nodes"), 0) < MAX(node_count, 1U);
    snapshot_free(&report.snapshot);
    if (is_known && node_count != 1 && (is_running || (may_grow && lacks_nodes)))
        return ENDING_AWAITED;
    return is_known && have_all_agents_left(dir) ? ENDING_OF_ALL : ENDING_OF_JOB;
}

static void draw(FILE *file, const void *context)
{
    const struct report *report = context;
    views[VIEW_TEXT].report(file, report->snapshot.root, &report->query);
}

static bool make_report(const char *dir, const char *job, bool is_saved, bool is_printed)
{
    struct report report;
    struct error error;
    char path[PATH_MAX];
    path_format(path, "%s/" REPORT_FILE, dir);
    int status = load(&report, dir, job, views[VIEW_TEXT].report_top, &error);
    if (status < 0)
        error_format(&error, "there is no report: %s", error.text);
    else if (is_saved)
        status = file_replace(path, draw, &report, &error);
    if (report.snapshot.root && is_printed)
        draw(stderr, &report);
    if (status < 0)
        log_say("%s", error.text);
    else if (is_saved && is_printed)
        log_say("the report is in %s", path);
    snapshot_free(&report.snapshot);
    return status == 0;
}

bool ending_save_report(const char *dir, const char *job)
{
    return make_report(dir, job, true, false);
}

bool ending_report(const char *dir, const char *job, bool is_saved)
{
    return make_report(dir, job, is_saved, true);
}
