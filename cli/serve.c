/* perfweir-aggregator, which is `perfweir serve`. */
#include "agent/host/identity.h"
#include "aggregator/main.h"
#include "aggregator/server/ceiling.h"
#include "aggregator/server/server.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/option_groups.h"

#define FIELD(name) offsetof(struct aggregator_settings, name)

static const struct option_spec own_options[] = {
    {"listen", OPTION_TEXT, FIELD(listen), "HOST:PORT",
     .help = "where agents and viewers connect. HOST is an address, a name, an interface, or * for all; port 0 is any "
             "free one (default: 127.0.0.1:0, or *:0 in a scheduler's job of several nodes)"},
    {"memory", OPTION_SIZE, FIELD(memory), "SIZE",
     .help = "the ceiling on the resident size of the whole process, from 16M (default: 256M, or more if the "
             "scheduler's node count needs it)",
     .min = MEMORY_MIN},
    {"windows", OPTION_TEXT, FIELD(windows), "LIST", .help = "the lengths of the rolling windows, besides 'total'",
     .fallback = DEFAULT_WINDOWS},
    {"until-done", OPTION_COUNT, FIELD(until_done), "AGENTS",
     .help = "stop once this many agents have come and all have ended or gone; missing ones are awaited for 10 s",
     .min = 1},
    {"keep", OPTION_DURATION, FIELD(keep_ns), "TIME", .help = "forget a job this long after its end (default: never)",
     .min = SECOND_NS},
    {"nodes", OPTION_COUNT, FIELD(node_count), "N"},
    {"supervised", OPTION_FLAG, FIELD(is_supervised)},
    {"quiet", OPTION_FLAG, FIELD(quiet), .help = "say only what is wrong"},
    {"on-finding", OPTION_TEXT, FIELD(on_finding), "COMMAND",
     .help = "a shell command to run when a finding begins or ends; it gets the finding as JSON on standard input"},
    {0},
};

static const struct command_spec command = {
    .name = "serve",
    .about = "Runs an aggregator in the foreground. Agents and viewers find it through the state directory, where it "
             "also keeps its checkpoint. SIGTERM or Ctrl-C stops it cleanly; started again, it carries on.\n"
             "The exit status is 4 if another aggregator has the directory.",
    .groups = {{own_options}, {settle_option_table, FIELD(settle_ns)}, {state_dir_option_table, FIELD(state)}},
    .examples = {{"perfweir serve", "for this machine; then 'perfweir agent FILE' and 'perfweir tail'"},
                 {"perfweir serve --dir ~/run7 --listen ib0:0", "for a cluster that shares the directory"},
                 {"perfweir serve --memory 2G --windows 30s,1h", "for 10,000 nodes"},
                 {"perfweir serve --on-finding 'jq -r .text | mail -s perfweir $USER'", NULL}},
};

int main(int argc, char **argv)
{
    struct aggregator_settings settings = {0};
    options_read(&command, argc, argv, &settings);
    struct error error;
    struct launch launch = identity_own_launch();
    enum exit_status status = aggregator_main(&settings, launch.identity.scheduled_job, &error);
    if (status == EXIT_USAGE)
        usage_error(&command, "%s", error.text);
    else if (status == EXIT_FAILED || (status == EXIT_DIRECTORY_TAKEN && !settings.quiet))
        log_say("%s", error.text);
    return (int)status;
}
