#include "viewer/view.h"

#include <errno.h>

#include "base/log.h"
#include "proto/json.h"
#include "viewer/export/csv.h"
#include "viewer/text/text.h"

static void write_json_line(FILE *file, const msgpack_object *snapshot, const struct query *query)
{
    (void)query;
    json_write_line(file, snapshot);
}

static void write_csv_rows(FILE *file, const msgpack_object *snapshot, const struct query *query)
{
    (void)query;
    csv_write_rows(file, snapshot);
}

const char *const view_format_names[] = {[VIEW_TEXT] = "text", [VIEW_JSON] = "json", [VIEW_CSV] = "csv", NULL};
const char *const view_plain_format_names[] = {[VIEW_TEXT] = "text", [VIEW_JSON] = "json", NULL};

const struct view views[] = {
    [VIEW_TEXT] = {.report = text_write_report,
                   .update = text_write_update,
                   .event = text_write_event,
                   .report_top = 12},
    [VIEW_JSON] = {.report = write_json_line, .update = write_json_line, .event = json_write_line},
    [VIEW_CSV] = {.begin = csv_write_header,
                  .report = write_csv_rows,
                  .update = write_csv_rows,
                  .event = csv_write_event},
};

enum exit_status view_finish(FILE *file)
{
    if ((fflush(file) == 0 && !ferror(file)) || errno == EPIPE)
        return EXIT_DONE;
    log_say("cannot write the output: %m");
    return EXIT_FAILED;
}
