#include "cli/viewer_options.h"

#include <errno.h>

#include "base/log.h"

int viewer_command(const struct command_spec *command, int argc, char **argv, void *settings,
                   int (*run)(void *settings, struct word_list operands))
{
    struct arguments arguments;
    if (!options_parse(command, argc, argv, settings, &arguments))
        return arguments.exit_status;
    int status = run(settings, arguments.operands);
    arguments_free(&arguments);
    return status;
}

void viewer_apply_state_operand(struct word_list *paths, struct state_options *state)
{
    if (paths->count != 1 || !state_is_directory(paths->items[0]))
        return;
    *state = (struct state_options){.dir = paths->items[0]};
    paths->count = 0;
}

struct source *viewer_open(struct word_list paths, const struct viewer_options *options,
                           const struct state_options *state, const struct input_options *input,
                           enum exit_status *status)
{
    if (paths.count)
        return source_open_files(paths, input, status);
    struct error error;
    struct source *source = source_open_state(state, options->job, input->memory, &error);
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
