#include "cli/run/ordinal.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/paths.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "cli/run/local_socket.h"

#define LOOK_INTERVAL_NS SECOND_NS
#define ANSWER_WAIT_NS (2 * SECOND_NS)

/* An id that survives pid reuse; 0 once the process has ended. */
static uint64_t identify_process(uint32_t pid)
{
    struct task_status status;
    return procfs_read_status(pid, 0, &status) && !status.has_ended ? status.start_ticks << 32 ^ pid : 0;
}

static _Noreturn void count_runs(int listener, uint32_t task, uint32_t next)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    close_all_but(&listener, 1);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    uint64_t identity = identify_process(task);
    while (identity && identify_process(task) == identity) {
        int connection = wait_readable(listener, clock_monotonic_ns() + LOOK_INTERVAL_NS) ? local_accept(listener) : -1;
        if (connection < 0)
            continue;
        next += send(connection, &next, sizeof next, MSG_NOSIGNAL) == sizeof next;
        close(connection);
    }
    _exit(0);
}

/* Forks twice, so that a program exec'd in the wrapper's place does not get the counter as a child. */
static void start_counter(int listener, uint32_t task, uint32_t next)
{
    pid_t child = fork();
    if (child == 0 && fork() == 0)
        count_runs(listener, task, next);
    if (child == 0)
        _exit(0);
    if (child > 0)
        waitpid(child, NULL, 0);
}

/* Whether `pid` runs this executable. A wrapper that is the launcher's task is run 1, and leaves no counter. */
static bool is_wrapper(uint32_t pid)
{
    char link[PATH_MAX], its[PATH_MAX], own[PATH_MAX];
    return path_format(link, "/proc/%u/exe", pid) && realpath(link, its) && realpath("/proc/self/exe", own) &&
           strcmp(its, own) == 0;
}

uint32_t ordinal_next(const struct launch *launch)
{
    uint64_t name = text_hash(text_of(launch->step), identify_process(launch->task));
    uint32_t ordinal = 1;
    int listener = local_listen(name);
    if (listener >= 0) {
        if (launch->task != (uint32_t)getpid()) {
            ordinal += is_wrapper(launch->task);
            start_counter(listener, launch->task, ordinal + 1);
        }
        close(listener);
        return ordinal;
    }
    int connection = local_connect(name);
    if (connection < 0)
        return ordinal;
    if (wait_readable(connection, clock_monotonic_ns() + ANSWER_WAIT_NS))
        recv(connection, &ordinal, sizeof ordinal, 0);
    close(connection);
    return ordinal;
}
