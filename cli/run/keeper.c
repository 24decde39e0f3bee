#include "cli/run/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aggregator/ceiling.h"
#include "aggregator/lock.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/random.h"
#include "cli/run/ending.h"

#define LOOK_INTERVAL_NS (3 * LOCK_RENEWAL_NS)
#define AGGREGATOR_EXIT_WAIT_NS SECOND_NS
#define STABLE_AFTER_NS (60 * SECOND_NS)
enum { QUICK_ENDS_MAX = 4 };

const struct option_spec daemon_option_table[] = {
    {"memory", OPTION_SIZE, offsetof(struct daemon_options, memory), "SIZE",
     "the ceiling on the aggregator's resident size, as for 'perfweir serve'", .min = MEMORY_MIN},
    {0},
};

/* A daemon's pid is 0 while none runs. */
struct keeper {
    const struct keeper_options *options;
    int signals, lifeline;
    int messages[2]; /* the daemons' standard error, which they may hold for longer than we do ours */

    pid_t agent, aggregator;
    bool has_agent_failed;
    bool has_served; /* an aggregator of ours has had the directory, and none has been turned away since */
    int64_t aggregator_started_ns;
    unsigned quick_ends;
    time_t lock_renewed; /* at the last look */
};

void words_add_agent_options(struct words *words, const struct daemon_options *options, const struct state *state,
                             const char *job)
{
    words_add_option(words, "job", job);
    words_add_option(words, "dir", state->dir);
    words_add_option(words, "endpoint", options->state.endpoint);
    words_add(words, "--hz=%" PRId64, options->sampling.hz);
    words_add_option(words, "workers", options->sampling.workers);
    words_add_option(words, "events", options->sampling.events);
    if (options->sampling.no_loops)
        words_add(words, "--no-loops");
    words_add_option(words, "config", options->config);
    for (size_t i = 0; i < options->rules.count; i++)
        words_add_option(words, "category", options->rules.items[i]);
}

/* Frees the words. Schedulers send the job's signals, such as SIGUSR1, to all its processes. */
static pid_t start_daemon(const struct keeper *keeper, struct words *words, int listener)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTERM);
    sigdelset(&blocked, SIGCHLD);
    struct error error;
    pid_t pid = spawn(words, (struct child_descriptors){{-1, -1, keeper->messages[1], listener}}, &blocked, &error);
    words_free(words);
    if (pid < 0)
        log_say("%s; it must be installed beside perfweir", error.text);
    return MAX(pid, 0);
}

static void start_agent(struct keeper *keeper)
{
    const struct keeper_options *options = keeper->options;
    struct words words = {0};
    words_add_executable(&words, "perfweir-agent");
    words_add(&words, "%s", options->agent_task);
    words_add_agent_options(&words, options->daemons, options->state, options->job);
    keeper->agent = start_daemon(keeper, &words, options->listener);
    keeper->has_agent_failed = !keeper->agent;
    if (options->listener >= 0)
        close(options->listener);
}

/* It is the election too: one that finds the directory taken says so by its exit status. */
static void start_aggregator(struct keeper *keeper)
{
    const struct keeper_options *options = keeper->options;
    if (options->daemons->state.endpoint || keeper->quick_ends >= QUICK_ENDS_MAX)
        return;
    struct words words = {0};
    words_add_executable(&words, "perfweir-aggregator");
    words_add(&words, "--quiet");
    words_add(&words, "--until-done=%u", MAX(options->node_count, 1U));
    words_add(&words, "--nodes=%u", options->node_count);
    words_add_option(&words, "dir", options->state->dir);
    words_add_option(&words, "config", options->daemons->config);
    if (options->daemons->memory)
        words_add(&words, "--memory=%zu", options->daemons->memory);
    keeper->aggregator = start_daemon(keeper, &words, -1);
    keeper->aggregator_started_ns = clock_monotonic_ns();
    if (!keeper->aggregator)
        keeper->quick_ends = QUICK_ENDS_MAX;
}

/* One that is alive renews its lock every few seconds. */
static void look_for_aggregator(struct keeper *keeper)
{
    char path[PATH_MAX];
    struct stat lock = {0};
    path_format(path, "%s/" LOCK_FILE, keeper->options->state->dir);
    if (stat(path, &lock) < 0 || lock.st_mtime == keeper->lock_renewed)
        start_aggregator(keeper);
    keeper->lock_renewed = lock.st_mtime;
}

static void take_aggregator_end(struct keeper *keeper, int status)
{
    keeper->aggregator = 0;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    keeper->has_served = code == EXIT_DONE || code < 0;
    if (code == EXIT_DIRECTORY_TAKEN)
        return;
    bool was_quick = clock_monotonic_ns() - keeper->aggregator_started_ns < STABLE_AFTER_NS;
    keeper->quick_ends = code > 0 ? QUICK_ENDS_MAX : was_quick ? keeper->quick_ends + 1 : 0;
    if (!keeper->agent)
        return;
    /* After SIGTERM the program may still be saving its work, and SIGKILL can come at any time. */
    if (code == EXIT_DONE)
        ending_save_report(keeper->options->state->dir, keeper->options->job);
    start_aggregator(keeper);
}

static void take_child_ends(struct keeper *keeper)
{
    for (struct signalfd_siginfo info; read(keeper->signals, &info, sizeof info) > 0;)
        continue;
    int status;
    if (keeper->agent && waitpid(keeper->agent, &status, WNOHANG) > 0) {
        keeper->agent = 0;
        keeper->has_agent_failed = status != 0;
        if (WIFSIGNALED(status))
            log_say("this node's agent died of signal %d; the program goes on unmonitored", WTERMSIG(status));
    }
    if (keeper->aggregator && waitpid(keeper->aggregator, &status, WNOHANG) > 0)
        take_aggregator_end(keeper, status);
}

static void relay_messages(const struct keeper *keeper)
{
    char text[PIPE_BUF];
    for (ssize_t length; (length = read(keeper->messages[0], text, sizeof text)) > 0;)
        fwrite(text, 1, (size_t)length, stderr);
}

static void take_starter_end(struct keeper *keeper)
{
    keeper->lifeline = -1;
    if (keeper->options->outlives_starter)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    else if (keeper->agent)
        kill(keeper->agent, SIGTERM);
}

/* Returns after the first event. */
static void wait_until(struct keeper *keeper, int64_t deadline_ns)
{
    struct pollfd polls[] = {
        {keeper->messages[0], POLLIN, 0}, {keeper->signals, POLLIN, 0}, {keeper->lifeline, POLLIN, 0}};
    poll_until(polls, COUNT_OF(polls), deadline_ns);
    relay_messages(keeper);
    take_child_ends(keeper);
    if (polls[2].revents)
        take_starter_end(keeper);
}

static void keep_agent(struct keeper *keeper)
{
    int64_t duration_ns = keeper->options->duration_ns;
    int64_t stop_ns = duration_ns ? clock_monotonic_ns() + duration_ns : INT64_MAX;
    bool has_given_up = false;
    int64_t look_ns = clock_monotonic_ns() + LOOK_INTERVAL_NS + (int64_t)(random_number() % LOOK_INTERVAL_NS);
    while (keeper->agent) {
        /* The agent would wait half a minute for an aggregator that cannot start. It is told when it can listen. */
        if (keeper->quick_ends >= QUICK_ENDS_MAX && keeper->options->node_count == 1 && !has_given_up) {
            has_given_up = true;
            stop_ns = clock_monotonic_ns() + SECOND_NS / 2;
        }
        wait_until(keeper, MIN(stop_ns, look_ns));
        if (keeper->agent && clock_monotonic_ns() >= stop_ns) {
            kill(keeper->agent, SIGTERM);
            stop_ns = INT64_MAX;
        }
        if (clock_monotonic_ns() < look_ns)
            continue;
        look_ns = clock_monotonic_ns() + LOOK_INTERVAL_NS;
        if (!keeper->aggregator && keeper->agent)
            look_for_aggregator(keeper);
    }
}

static bool has_aggregator_ended_within(struct keeper *keeper, int64_t wait_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + wait_ns;
    while (keeper->aggregator && clock_monotonic_ns() < deadline_ns)
        wait_until(keeper, deadline_ns);
    return !keeper->aggregator;
}

/* It stops by itself with the job's last agent, unless other runs share the directory, or it was started again too late
 * to see them all. A node that has not come by the second look is not waited for. */
static void await_aggregator(struct keeper *keeper)
{
    const struct keeper_options *options = keeper->options;
    enum ending ending = ENDING_AWAITED;
    for (int64_t wait_ns = AGGREGATOR_EXIT_WAIT_NS; ending == ENDING_AWAITED; wait_ns = LOOK_INTERVAL_NS) {
        if (has_aggregator_ended_within(keeper, wait_ns))
            return;
        ending = ending_look(options->state->dir, options->job, options->node_count, wait_ns < LOOK_INTERVAL_NS);
    }
    if (ending == ENDING_OF_ALL && kill(keeper->aggregator, SIGTERM) == 0)
        has_aggregator_ended_within(keeper, LOOK_INTERVAL_NS);
}

/* The daemons belong to no rank, so they may use whichever of the job's CPUs is free. */
static void widen_affinity(void)
{
    cpu_set_t all[CPU_COUNT_MAX / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
}

bool keeper_run(const struct keeper_options *options)
{
    struct keeper keeper = {.options = options, .lifeline = options->lifeline};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    keeper.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (keeper.signals < 0 || pipe2(keeper.messages, O_CLOEXEC | O_NONBLOCK) < 0) {
        log_say("cannot look after the agent: %m");
        return false;
    }
    widen_affinity();
    unsetenv("PERFWEIR_MEMORY"); /* it was meant for the aggregator, which gets it as an option */
    start_agent(&keeper);
    if (!keeper.agent)
        return false;
    start_aggregator(&keeper);
    keep_agent(&keeper);
    await_aggregator(&keeper);
    relay_messages(&keeper);

    bool is_owner = keeper.has_served || keeper.aggregator;
    if (!options->outlives_starter)
        return (!is_owner || ending_save_report(options->state->dir, options->job)) && !keeper.has_agent_failed;
    if (!is_owner && (options->node_count != 1 || keeper.has_agent_failed || options->daemons->state.endpoint))
        return !keeper.has_agent_failed;
    return ending_report(options->state->dir, options->job, is_owner) && !keeper.has_agent_failed;
}
