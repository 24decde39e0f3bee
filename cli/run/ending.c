#include "cli/run/ending.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/replace.h"
#include "cli/report.h"
#include "cli/source.h"
#include "cli/views/view.h"

#define MISSING_NODE_WAIT_NS (8 * SECOND_NS)
#define RETURN_WAIT_NS (3 * SECOND_NS) /* agents look gone until they have found a new aggregator */
#define LOOK_INTERVAL_MIN_NS (20 * MILLISECOND_NS)
#define LOOK_INTERVAL_MAX_NS (2 * SECOND_NS)

struct report {
    struct query query;
    struct snapshot snapshot;
};

static const msgpack_object *job_of(const struct report *report)
{
    return item_at(field(report->snapshot.root, "jobs"), 0);
}

static bool is_awaited(const struct report *report, uint32_t node_count, int64_t waited_ns)
{
    struct text state = as_text(field(job_of(report), "state"));
    bool lacks_nodes = as_uint(field(field(job_of(report), "summary"), "nodes"), 0) < node_count;
    return text_is(state, "live") || text_is(state, "late") || (text_is(state, "gone") && waited_ns < RETURN_WAIT_NS) ||
           (lacks_nodes && waited_ns < MISSING_NODE_WAIT_NS);
}

static void await_nodes(struct source *source, struct text job, uint32_t node_count)
{
    struct report report = {.query = {.job = job, .top = 1, .is_brief = true}};
    int64_t started_ns = clock_monotonic_ns();
    for (struct error ignored; source_read(source, &report.query, &report.snapshot, &ignored) == 0;) {
        int64_t waited_ns = clock_monotonic_ns() - started_ns;
        if (!report.snapshot.is_live || !is_awaited(&report, node_count, waited_ns))
            break;
        poll_until(NULL, 0,
                   clock_monotonic_ns() + MAX(LOOK_INTERVAL_MIN_NS, MIN(waited_ns / 16, LOOK_INTERVAL_MAX_NS)));
    }
    snapshot_free(&report.snapshot);
}

static bool has_agents(struct source *source)
{
    struct report report = {.query = query_of_states(TEXT(""))};
    source_read(source, &report.query, &report.snapshot, &(struct error){{0}});
    const msgpack_object *agents = field(report.snapshot.root, "agents");
    uint64_t count = as_uint(field(agents, "live"), 0) + as_uint(field(agents, "late"), 0);
    snapshot_free(&report.snapshot);
    return count > 0;
}

static void draw(FILE *file, const void *context)
{
    const struct report *report = context;
    views[VIEW_TEXT].report(file, report->snapshot.root, &report->query);
}

static int save(const struct report *report, const char *dir)
{
    char path[PATH_MAX];
    struct error error;
    path_format(path, "%s/" REPORT_FILE, dir);
    if (file_replace(path, draw, report, &error) == 0)
        return 0;
    log_say("%s", error.text);
    return ENDING_UNSAVED;
}

static int act(const char *action, const struct report *report, struct source *source)
{
    if (strcmp(action, ENDING_PRINT) == 0) {
        draw(stderr, report);
        return 0;
    }
    int outcome = text_is(as_text(field(job_of(report), "state")), "ended") ? 0 : ENDING_UNFINISHED;
    if (!outcome || strcmp(action, ENDING_SAVE) == 0)
        outcome |= save(report, source_directory(source));
    return outcome | (has_agents(source) ? ENDING_SHARED : 0);
}

int command_ending(int argc, char **argv)
{
    enum { ACTION = 1, DIRECTORY, JOB, NODES, WORD_COUNT };
    if (argc != WORD_COUNT)
        return ENDING_NO_REPORT;
    struct error error;
    struct report report = {
        .query = {.job = text_of(argv[JOB]), .window = TEXT("total"), .top = views[VIEW_TEXT].report_top}};
    struct source *source = source_open_state(&(struct state_options){.dir = argv[DIRECTORY]}, NULL, 0, &error);
    uint32_t node_count = (uint32_t)strtoul(argv[NODES], NULL, 10);
    if (source && node_count)
        await_nodes(source, report.query.job, node_count);
    int outcome = ENDING_NO_REPORT;
    if (source && source_read(source, &report.query, &report.snapshot, &error) == 0)
        outcome = act(argv[ACTION], &report, source);
    else
        log_say("there is no report: %s", error.text);
    source_close(source);
    snapshot_free(&report.snapshot);
    return outcome;
}
