/* perfweir-agent, which is `perfweir agent`. */
#include "agent/uplink.h"
#include "base/log.h"
#include "cli/agent_files.h"
#include "cli/state.h"

struct settings {
    struct feeder_options files;
    struct agent_link link;
    struct state_options state;
};

static const struct option_spec own_options[] = {
    {"follow", OPTION_FLAG, offsetof(struct settings, files.follow),
     .help = "keep reading as files grow and appear, until SIGTERM or Ctrl-C"},
    {"pace", OPTION_FLAG, offsetof(struct settings, files.pace), .help = "replay at the recorded speed"},
    {"again", OPTION_FLAG, offsetof(struct settings, files.again), .help = "count files that were sent before"},
    {"job", OPTION_TEXT, offsetof(struct settings, files.job), "NAME",
     .help = "the job that the records belong to (default for files: 'files')"},
    {"node", OPTION_TEXT, offsetof(struct settings, files.node), "NAME",
     .help = "the node that they come from (default: the one that a file names, or this host)"},
    {"memory", OPTION_SIZE, offsetof(struct settings, link.memory), "SIZE",
     .help = "the ceiling on the resident size of the whole process", .fallback = "16M", .min = 16 * MIB},
    {"patience", OPTION_DURATION, offsetof(struct settings, link.patience_ns), "TIME",
     .help = "how long to wait for an aggregator that does not answer; while following, there is no limit",
     .fallback = DEFAULT_PATIENCE},
    {0},
};

static const struct command_spec command = {
    .name = "agent",
    .operands = "[PATH...]",
    .about = "Streams files from rocprof, Omniperf, MAQAO, VTune or perf to an aggregator, and ends once all is safe "
             "there. A PATH is a file, a directory, or - for standard input. The aggregator remembers how much of each "
             "file it has, so the same command carries on after an interruption and counts nothing twice.",
    .groups = {{own_options},
               {rule_option_table, offsetof(struct settings, link.rules)},
               {state_option_table, offsetof(struct settings, state)}},
    .examples =
        {
            {"perfweir agent results.csv", "to the aggregator that 'perfweir serve' started"},
            {"perfweir agent --follow --job solver out/", "whatever a profiler writes there, as it comes"},
            {"perf script | perfweir agent -", "from a pipe"},
        },
};

static int run(struct settings *settings, const struct word_list *paths)
{
    if (!paths->count)
        return usage_error(&command, "name a file or directory to send, or - for standard input");
    struct state state;
    struct error error;
    if (state_for_daemon(&settings->state, &state, &error) < 0) {
        log_say("%s", error.text);
        return EXIT_FAILED;
    }
    settings->link.endpoint_path = state.endpoint;
    settings->files.paths = (const char *const *)paths->items;
    settings->files.path_count = paths->count;
    return (int)agent_send_files(&settings->link, &settings->files);
}

int main(int argc, char **argv)
{
    struct settings settings = {.files = {.progress = true, .shared = true}};
    struct arguments arguments;
    if (!options_parse(&command, argc, argv, &settings, &arguments))
        return arguments.exit_status;
    int exit_status = run(&settings, &arguments.operands);
    arguments_free(&arguments);
    return exit_status;
}
