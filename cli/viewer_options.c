#include "cli/viewer_options.h"

#include <errno.h>

#include "base/log.h"

void viewer_apply_state_operand(struct word_list *paths, struct state_options *state)
{
    if (paths->count != 1 || !state_is_directory(paths->items[0]))
        return;
    *state = (struct state_options){.dir = paths->items[0]};
    paths->count = 0;
}

struct source *viewer_open(struct word_list paths, const struct viewer_settings *settings, enum exit_status *status)
{
    if (paths.count)
        return source_open_files(paths, &settings->input, status);
    struct error error;
    struct source *source = source_open_state(&settings->state, settings->choices.job, settings->input.memory, &error);
    *status = source ? EXIT_DONE : EXIT_FAILED;
    if (!source)
        log_say("%s", error.text);
    return source;
}

int viewer_fail(int status, const struct error *error)
{
    log_say("%s", error->text);
    return status == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
}
