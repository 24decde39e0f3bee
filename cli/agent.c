/* perfweir-agent, which is `perfweir agent`. */
#include "agent/delivery/uplink.h"
#include "agent/files/sender.h"
#include "agent/host/identity.h"
#include "agent/live/processes.h"
#include "agent/live/programs.h"
#include "base/log.h"
#include "cli/option_groups.h"
#include "proto/state.h"

struct settings {
    struct file_options files;
    struct process_choice processes;
    bool watches_programs, is_supervised;
    struct sampler_options sampling;
    struct agent_link link;
    struct state_options state;
    struct state found;
};

static const struct option_spec own_options[] = {
    {"pid", OPTION_LIST, offsetof(struct settings, processes.pids), "PID",
     .help = "sample a running process and its descendants until they end; may be repeated", .check = check_pid},
    {"of-job", OPTION_TEXT, offsetof(struct settings, processes.of_job), "ID",
     .help = "sample this node's processes of a scheduler's job, until SIGTERM"},
    {"all-jobs", OPTION_FLAG, offsetof(struct settings, processes.of_all_jobs),
     .help = "sample every scheduler's job on this node, each under its own id, until SIGTERM"},
    {"programs", OPTION_FLAG, offsetof(struct settings, watches_programs)},
    {"supervised", OPTION_FLAG, offsetof(struct settings, is_supervised)},
    {"follow", OPTION_FLAG, offsetof(struct settings, files.follow),
     .help = "keep reading as files grow and appear, until SIGTERM or Ctrl-C"},
    {"pace", OPTION_FLAG, offsetof(struct settings, files.pace), .help = "replay at the recorded speed"},
    {"again", OPTION_FLAG, offsetof(struct settings, files.again), .help = "count files that were sent before"},
    {"job", OPTION_TEXT, offsetof(struct settings, files.job), "NAME",
     .help = "the job that the records belong to (default: 'files', or a process's job id or name)"},
    {"node", OPTION_TEXT, offsetof(struct settings, files.node), "NAME",
     .help = "the node that they come from (default: the one that a file names, or this host)"},
    {"memory", OPTION_SIZE, offsetof(struct settings, link.memory), "SIZE",
     .help = "the ceiling on the resident size of the whole process", .fallback = "16M", .min = 16 * MIB},
    {"patience", OPTION_DURATION, offsetof(struct settings, link.patience_ns), "TIME",
     .help = "how long to wait for an aggregator that does not answer; while sampling or following, there is no limit",
     .fallback = DEFAULT_PATIENCE},
    {0},
};

static const struct command_spec command = {
    .name = "agent",
    .operands = "[PATH...]",
    .about = "Streams files from rocprof, Omniperf, MAQAO, VTune or perf to an aggregator, and ends once all is safe "
             "there. A PATH is a file, a directory, or - for standard input. The aggregator remembers how much of each "
             "file it has, so the same command carries on after an interruption and counts nothing twice.\n"
             "With --pid, --of-job or --all-jobs it samples processes that are already running instead.",
    .groups = {{own_options},
               {sampler_option_table, offsetof(struct settings, sampling)},
               {rule_option_table, offsetof(struct settings, link.rules)},
               {state_option_table, offsetof(struct settings, state)}},
    .examples =
        {
            {"perfweir agent results.csv", "to the aggregator that 'perfweir serve' started"},
            {"perfweir agent --follow --job solver out/", "whatever a profiler writes there, as it comes"},
            {"perf script | perfweir agent -", "from a pipe"},
            {"perfweir agent --pid 4711", "a program that is already slow"},
        },
};

static enum exit_status sample(struct settings *settings)
{
    struct monitor_options options = {.link = &settings->link,
                                      .node = settings->files.node,
                                      .sampling = settings->sampling,
                                      .is_quiet = settings->is_supervised || settings->processes.of_job,
                                      .is_supervised = settings->is_supervised};
    settings->processes.job = settings->files.job;
    if (settings->watches_programs)
        return agent_watch_programs(&options, settings->files.job);
    return agent_watch_processes(&options, &settings->processes);
}

static int run(struct settings *settings, const struct word_list *paths)
{
    struct process_choice *processes = &settings->processes;
    int task_count = (paths->count > 0) + (processes->pids.count > 0) + (processes->of_job != NULL) +
                     processes->of_all_jobs + settings->watches_programs;
    if (task_count == 0)
        return usage_error(&command, "name a file or directory to send, - for standard input, or a process with --pid");
    if (task_count > 1)
        return usage_error(&command, "one agent takes only one of files, --pid, --of-job and --all-jobs");
    struct error error;
    struct launch launch = identity_own_launch();
    if (state_for_daemon(&settings->state, launch.identity.scheduled_job, &settings->found, &error) < 0) {
        log_say("%s", error.text);
        return EXIT_FAILED;
    }
    settings->link.endpoint_path = settings->found.endpoint;
    if (!paths->count)
        return (int)sample(settings);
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
