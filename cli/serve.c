/* perfweir-aggregator, which is `perfweir serve`. */
#include <errno.h>
#include <stdio.h>

#include "agent/host/identity.h"
#include "aggregator/server/ceiling.h"
#include "aggregator/server/finding_hook.h"
#include "aggregator/server/server.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/option_groups.h"
#include "proto/alerts.h"
#include "proto/net/addresses.h"
#include "proto/state.h"

struct settings {
    const char *listen, *windows, *on_finding;
    size_t memory;
    int64_t node_count, keep_ns, until_done, settle_ns;
    bool quiet, is_supervised;
    struct state_options state;
};

static const struct option_spec own_options[] = {
    {"listen", OPTION_TEXT, offsetof(struct settings, listen), "HOST:PORT",
     .help = "where agents and viewers connect. HOST is an address, a name, an interface, or * for all; port 0 is any "
             "free one (default: 127.0.0.1:0, or *:0 in a scheduler's job of several nodes)"},
    {"memory", OPTION_SIZE, offsetof(struct settings, memory), "SIZE",
     .help = "the ceiling on the resident size of the whole process, from 16M (default: 256M, or more if the "
             "scheduler's node count needs it)",
     .min = MEMORY_MIN},
    {"windows", OPTION_TEXT, offsetof(struct settings, windows), "LIST",
     .help = "the lengths of the rolling windows, besides 'total'", .fallback = DEFAULT_WINDOWS},
    {"until-done", OPTION_COUNT, offsetof(struct settings, until_done), "AGENTS",
     .help = "stop once this many agents have come and all have ended or gone; missing ones are awaited for 10 s",
     .min = 1},
    {"keep", OPTION_DURATION, offsetof(struct settings, keep_ns), "TIME",
     .help = "forget a job this long after its end (default: never)", .min = SECOND_NS},
    {"nodes", OPTION_COUNT, offsetof(struct settings, node_count), "N"},
    {"supervised", OPTION_FLAG, offsetof(struct settings, is_supervised)},
    {"quiet", OPTION_FLAG, offsetof(struct settings, quiet), .help = "say only what is wrong"},
    {"on-finding", OPTION_TEXT, offsetof(struct settings, on_finding), "COMMAND",
     .help = "a shell command to run when a finding begins or ends; it gets the finding as JSON on standard input"},
    {0},
};

static const struct command_spec command = {
    .name = "serve",
    .about = "Runs an aggregator in the foreground. Agents and viewers find it through the state directory, where it "
             "also keeps its checkpoint. SIGTERM or Ctrl-C stops it cleanly; started again, it carries on.\n"
             "The exit status is 4 if another aggregator has the directory.",
    .groups = {{own_options},
               {settle_option_table, offsetof(struct settings, settle_ns)},
               {state_dir_option_table, offsetof(struct settings, state)}},
    .examples =
        {
            {"perfweir serve", "for this machine; then 'perfweir agent FILE' and 'perfweir tail'"},
            {"perfweir serve --dir ~/run7 --listen ib0:0", "for a cluster that shares the directory"},
            {"perfweir serve --memory 2G --windows 30s,1h", "for 10,000 nodes"},
            {"perfweir serve --on-finding 'jq -r .text | mail -s perfweir $USER'", NULL},
        },
};

/* Where a scheduler says how many nodes its job has: a number, or a file with a line for each slot. */
static const struct scheduler {
    const char *variable;
    bool names_file;
} schedulers[] = {
    {"FLUX_JOB_NNODES", false},     {"LSB_DJOB_HOSTFILE", true}, {"PBS_NODEFILE", true},
    {"SLURM_JOB_NUM_NODES", false}, {"SLURM_NNODES", false},
};

/* A node's lines follow each other. */
static size_t count_listed_nodes(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    size_t count = 0;
    for (char names[2][256] = {""}; fscanf(file, "%255s", names[(count + 1) % 2]) == 1;)
        count += strcmp(names[0], names[1]) != 0;
    fclose(file);
    return count;
}

/* `known` is from a launcher, which may have no scheduler around it. */
static size_t count_nodes(size_t known)
{
    enum { NODE_COUNT_MAX = 100000 };
    size_t most = MAX(known, 1);
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const char *value = getenv(schedulers[i].variable);
        size_t count = !value ? 0 : schedulers[i].names_file ? count_listed_nodes(value) : strtoul(value, NULL, 10);
        most = MAX(most, count);
    }
    return MIN(most, NODE_COUNT_MAX);
}

static int serve(const struct settings *settings)
{
    struct error error;
    struct state state;
    char address[ADDRESS_SIZE];
    size_t node_count = count_nodes((size_t)settings->node_count);
    struct server_options options = {
        .directory = state.dir,
        .address = address,
        .memory = settings->memory ? settings->memory : ceiling_default(node_count),
        .expected_agents = (size_t)settings->until_done,
        .is_supervised = settings->is_supervised,
        .keep_ns = settings->keep_ns,
        .is_quiet = settings->quiet,
    };
    const char *listen = settings->listen ? settings->listen : node_count > 1 ? "*:0" : "127.0.0.1:0";
    if (windows_parse(settings->windows, &options.windows, &error) < 0 || address_resolve(listen, address, &error) < 0)
        return usage_error(&command, "%s", error.text);
    struct launch launch = identity_own_launch();
    int status = state_for_daemon(&settings->state, launch.identity.scheduled_job, &state, &error);
    if (settings->on_finding) {
        options.watcher = finding_hook_watch;
        options.watcher_context = finding_hook_create(settings->on_finding, settings->settle_ns);
    }
    if (status == 0)
        status = server_run(&options, &error);
    finding_hook_destroy(options.watcher_context);
    if (status < 0 && !(status == -EBUSY && settings->quiet))
        log_say("%s", error.text);
    return status == 0 ? EXIT_DONE : status == -EBUSY ? EXIT_DIRECTORY_TAKEN : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    struct arguments arguments;
    if (!options_parse(&command, argc, argv, &settings, &arguments))
        return arguments.exit_status;
    int exit_status = serve(&settings);
    arguments_free(&arguments);
    return exit_status;
}
