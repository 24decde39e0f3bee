/* `perfweir run`: the wrapper around each rank.
 *
 *   launcher ─┬─ wrapper ─┬─ program                 The wrapper that first binds the node's socket forks the keeper.
 *             │           └─ keeper ─┬─ agent        Every wrapper then tells the agent its program's pid.
 *             │                      └─ aggregator
 *             └─ wrapper ─── program
 *
 * Nothing here touches the state directory, which may hang, and no wait is unbounded but that for the other ranks. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "agent/identity.h"
#include "agent/taps/segment.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "cli/commands.h"
#include "cli/live/wrappers.h"
#include "cli/run/gpu.h"
#include "cli/run/keeper.h"
#include "cli/run/program.h"

#define ELECTION_WAIT_NS SECOND_NS
#define ELECTION_RETRY_NS (5 * MILLISECOND_NS)
#define ANSWER_WAIT_NS (2 * SECOND_NS)
#define HURRY_NS (450 * MILLISECOND_NS)
#define PATIENT_HURRY_NS (5 * SECOND_NS)
#define REPORT_WAIT_NS (10 * SECOND_NS)
#define SIGNAL_MEMORY_NS (60 * SECOND_NS) /* a program that outlasts SIGTERM for longer was not ending */

struct settings {
    const char *job;
    struct gpu_options gpu;
    struct daemon_options daemons;
};

static const struct option_spec options[] = {
    {"job", OPTION_TEXT, offsetof(struct settings, job), "NAME",
     .help = "what to call the job (default: the scheduler's id, or else the command's name)"},
    {0},
};

static const struct command_spec command = {
    .name = "run",
    .operands = "-- COMMAND...",
    .wraps_command = true,
    .about =
        "Runs a command, and samples it with all its threads and children. Watch it meanwhile with 'perfweir top' "
        "or 'perfweir tail'. At the end the report goes to standard error, and to report.txt in the state "
        "directory.\nThe command keeps its standard streams, signals and exit status, whatever happens to perfweir.",
    .groups = {{options, 0},
               {gpu_option_table, offsetof(struct settings, gpu)},
               DAEMON_OPTION_GROUPS(offsetof(struct settings, daemons))},
    .examples = {{"perfweir run -- ./app input.dat", "one machine"},
                 {"srun perfweir run -- ./app", "a cluster; mpirun works the same way"},
                 {"perfweir run -- mpirun -n 8 ./app", "around a launcher, on one node"},
                 {"perfweir run --hz 999 --events cache-misses -- ./app", "a short program, in more detail"},
                 {"perfweir run --gpu-counters atomics -- ./app", "which L2 channels of an AMD GPU are hot"}},
};

struct wrapper {
    const struct settings *settings;
    struct launch launch;
    const char *job;
    char run_name[NAME_MAX]; /* what all its ranks share, and no other run */
    bool may_warn;

    struct segment_address segment;
    struct program program;
    int agent;  /* the connection, or -1 */
    int keeper; /* a line that ends when the keeper does; -1 unless this wrapper has started one */
};

static void name_run(struct wrapper *wrapper, const char *program)
{
    const struct launch *launch = &wrapper->launch;
    const char *given = wrapper->settings->job, *id = launch->identity.job, *slash = strrchr(program, '/');
    wrapper->job = given ? given : *id ? id : slash ? slash + 1 : program;
    if (!launch->has_peers) {
        state_name_lone_run(wrapper->job, wrapper->run_name);
        return;
    }
    /* Ranks can run different programs, so the command's name is no part of it. */
    if (!given && !*id && launch->node_count != 1)
        wrapper->job = "mpi";
    snprintf(wrapper->run_name, sizeof wrapper->run_name, "%.80s%s%.80s%s%.80s", given ? given : "",
             given && *id ? "." : "", given || *id ? id : "mpi", *launch->step ? "." : "", launch->step);
}

/* Runs that share a directory must not add up, unless the user has named them alike. */
static const char *name_job(const struct wrapper *wrapper, const struct state *state, char unique[NAME_MAX])
{
    const struct launch *launch = &wrapper->launch;
    const struct state_options *place = &wrapper->settings->daemons.state;
    if (wrapper->settings->job || (!place->dir && !place->endpoint))
        return wrapper->job;
    if (launch->node_count != 1)
        return strcmp(launch->step, "0") == 0 ? wrapper->job : wrapper->run_name;
    if (!place->endpoint && !state_is_directory(state->dir))
        return wrapper->job;
    if (launch->has_peers && *launch->identity.job)
        return wrapper->run_name;
    state_name_lone_run(wrapper->job, unique);
    return unique;
}

static bool be_keeper(const struct wrapper *wrapper, int listener, int lifeline)
{
    setsid();
    close_all_but((int[]){listener, lifeline}, 2);
    struct state state;
    struct error error;
    if (state_for_run(&wrapper->settings->daemons.state, wrapper->run_name, &state, &error) < 0) {
        if (wrapper->may_warn)
            log_say("%s; the program runs unmonitored", error.text);
        return false;
    }
    char task[32], unique[NAME_MAX];
    snprintf(task, sizeof task, "--wrappers=%u", MAX(wrapper->launch.local_count, 1U));
    return keeper_run(&(struct keeper_options){.daemons = &wrapper->settings->daemons,
                                               .state = &state,
                                               .job = name_job(wrapper, &state, unique),
                                               .node_count = wrapper->launch.node_count,
                                               .agent_task = task,
                                               .listener = listener,
                                               .lifeline = lifeline,
                                               .outlives_starter = true});
}

static void start_keeper(struct wrapper *wrapper, int listener)
{
    int line[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) < 0)
        return;
    pid_t keeper = fork();
    if (keeper == 0)
        _exit(be_keeper(wrapper, listener, line[1]) ? EXIT_DONE : EXIT_FAILED);
    if (keeper < 0 && wrapper->may_warn)
        log_say("cannot start an agent: %m; the program runs unmonitored");
    close(line[1]);
    wrapper->keeper = line[0];
}

/* An agent can sample only within its own namespaces, so ranks in containers of their own each get one. */
static struct sockaddr_un name_socket(const struct wrapper *wrapper, uint64_t salt)
{
    struct stat pids = {0}, users = {0};
    stat("/proc/self/ns/pid", &pids);
    stat("/proc/self/ns/user", &users);
    const struct state_options *place = &wrapper->settings->daemons.state;
    uint64_t hash = text_hash(text_of(wrapper->run_name), (uint64_t)pids.st_ino << 32 ^ users.st_ino ^ salt);
    hash = text_hash(text_of(place->dir), text_hash(text_of(place->endpoint), hash));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "perfweir-%u-%016" PRIx64, (unsigned)geteuid(), hash);
    return address;
}

/* Returns a connection to whoever listens there, which is a keeper of this wrapper's if nobody did; or -1. */
static int elect(struct wrapper *wrapper, const struct sockaddr_un *address)
{
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool has_won = bind(listener, (const struct sockaddr *)address, size) == 0 && listen(listener, SOMAXCONN) == 0;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_connected = connect(connection, (const struct sockaddr *)address, size) == 0;
    if (has_won)
        start_keeper(wrapper, listener);
    close(listener);
    if (is_connected && is_own_connection(connection))
        return connection;
    close(connection);
    return -1;
}

static bool tell_agent(const struct wrapper *wrapper, struct wrapper_message message)
{
    return send(wrapper->agent, &message, sizeof message, MSG_NOSIGNAL) == sizeof message;
}

/* False if the agent has hung up instead. */
static bool take_answer(const struct wrapper *wrapper)
{
    struct error warning = {{0}};
    bool has_answered = recv(wrapper->agent, warning.text, sizeof warning.text - 1, 0) > 0;
    if (*warning.text && wrapper->may_warn)
        log_say("%s", warning.text);
    return has_answered;
}

/* An agent that is just ending hangs up, and the election is held again. If the name stays taken and unusable, as it
 * does when another user has it, this rank gets an agent of its own. */
static void join_agent(struct wrapper *wrapper)
{
    struct program *program = &wrapper->program;
    int64_t until_ns = clock_monotonic_ns() + ELECTION_WAIT_NS;
    for (bool is_last_try = false; !is_last_try && wrapper->keeper < 0 && !program->has_ended;) {
        is_last_try = clock_monotonic_ns() >= until_ns;
        if (is_last_try)
            wrapper->launch.local_count = 1;
        struct sockaddr_un address = name_socket(wrapper, is_last_try ? random_number() : 0);
        wrapper->agent = elect(wrapper, &address);
        if (tell_agent(wrapper, (struct wrapper_message){WRAPPER_WATCH, (uint32_t)program->pid, wrapper->segment}) &&
            program_wait(program, wrapper->agent, INT64_MAX) && take_answer(wrapper))
            return;
        if (wrapper->agent >= 0)
            close(wrapper->agent);
        wrapper->agent = -1;
        if (wrapper->keeper < 0)
            program_wait(program, -1, clock_monotonic_ns() + ELECTION_RETRY_NS);
    }
}

/* When the wrapper must be gone, or INT64_MAX. Launchers kill the other ranks soon after one has failed. */
static int64_t find_deadline_ns(const struct wrapper *wrapper, int64_t ended_ns)
{
    const struct program *program = &wrapper->program;
    int64_t told_ns = program->told_to_end_ns;
    if (told_ns && told_ns > ended_ns - SIGNAL_MEMORY_NS)
        return MAX(told_ns, ended_ns) + (wrapper->launch.is_patient ? PATIENT_HURRY_NS : HURRY_NS);
    bool has_failed = program->end.si_code != CLD_EXITED || program->end.si_status != 0;
    return has_failed && wrapper->launch.has_peers ? ended_ns + HURRY_NS : INT64_MAX;
}

/* Waits for at most `wait_ns`, which may be INT64_MAX, and less if a signal comes meanwhile. */
static bool await(struct wrapper *wrapper, int descriptor, int64_t ended_ns, int64_t wait_ns)
{
    int64_t deadline_ns = wait_ns == INT64_MAX ? wait_ns : clock_monotonic_ns() + wait_ns;
    do {
        deadline_ns = MIN(deadline_ns, find_deadline_ns(wrapper, ended_ns));
        if (descriptor >= 0 && program_wait(&wrapper->program, descriptor, deadline_ns))
            return true;
    } while (descriptor >= 0 && clock_monotonic_ns() < deadline_ns);
    return false;
}

static void take_leave(struct wrapper *wrapper)
{
    int64_t ended_ns = clock_monotonic_ns();
    bool is_hurried = find_deadline_ns(wrapper, ended_ns) != INT64_MAX;
    bool is_agent_well =
        tell_agent(wrapper, (struct wrapper_message){.kind = is_hurried ? WRAPPER_HURRY : WRAPPER_DONE}) &&
        await(wrapper, wrapper->agent, ended_ns, ANSWER_WAIT_NS) && take_answer(wrapper);
    program_reap(&wrapper->program);
    /* The scheduler kills what is left when the last rank has gone. */
    if (wrapper->keeper < 0) {
        await(wrapper, is_agent_well ? wrapper->agent : -1, ended_ns, ANSWER_WAIT_NS);
        return;
    }
    int64_t wait_ns = !is_agent_well ? ANSWER_WAIT_NS : wrapper->launch.has_peers ? INT64_MAX : REPORT_WAIT_NS;
    if (!await(wrapper, wrapper->keeper, ended_ns, wait_ns) && wrapper->may_warn)
        log_say("not waiting for the report; 'perfweir report' will show it");
}

int command_run(int argc, char **argv)
{
    struct settings settings = {0};
    struct arguments arguments;
    if (!options_parse(&command, argc, argv, &settings, &arguments))
        return arguments.exit_status;
    char **words = arguments.operands.items;
    if (!arguments.operands.count) {
        arguments_free(&arguments);
        return usage_error(&command, "name a command to run, as in 'perfweir run -- ./app'");
    }
    settings.daemons.config = arguments.config;
    struct wrapper wrapper = {.settings = &settings, .launch = identity_own_launch(), .agent = -1, .keeper = -1};
    wrapper.may_warn = wrapper.launch.identity.rank == 0;
    name_run(&wrapper, words[0]);

    struct error error;
    if (gpu_prepare(&settings.gpu, &error) < 0) {
        arguments_free(&arguments);
        return usage_error(&command, "%s", error.text);
    }
    if (*error.text && wrapper.may_warn)
        log_say("%s", error.text);
    if (segment_offer(&wrapper.segment, &error) < 0 && wrapper.may_warn)
        log_say("%s; regions and GPU dispatches will not be counted", error.text);

    int status;
    if (program_start(&wrapper.program, words)) {
        join_agent(&wrapper);
        program_release(&wrapper.program);
        while (!wrapper.program.has_ended)
            program_wait(&wrapper.program, -1, INT64_MAX);
        take_leave(&wrapper);
        status = program_exit_status(&wrapper.program);
    } else {
        log_say("cannot start a second process: %m; the program runs unmonitored");
        status = program_exec(words);
    }
    arguments_free(&arguments);
    return status;
}
