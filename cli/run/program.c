#include "cli/run/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/run/spawn.h"

#define GATE_WAIT_NS (2 * SECOND_NS)
#define WITNESS_WAIT_NS (30 * MILLISECOND_NS) /* a scheduler signals a job's processes one after another */
#define WITNESS_SILENCE_NS SECOND_NS

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

int program_exec(char **command)
{
    execvp(command[0], command);
    int cause = errno;
    log_say("cannot run %s: %s", command[0], strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static bool take_pending(int number, long wait_ns)
{
    sigset_t set = only(number);
    int taken;
    while ((taken = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = wait_ns})) < 0 && errno == EINTR)
        continue;
    return taken == number;
}

/* Its name keeps it clear of `pkill perfweir`, which must count as a signal to the wrapper alone. */
static void be_witness(int line)
{
    prctl(PR_SET_NAME, "signal-witness");
    close(STDERR_FILENO);
    close_all_but(&line, 1);
    for (unsigned char number; read(line, &number, 1) == 1;)
        if (send(line, &(bool){take_pending(number, WITNESS_WAIT_NS)}, 1, MSG_NOSIGNAL) < 0)
            break;
    _exit(0);
}

static void start_witness(struct program *program)
{
    int line[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) < 0)
        return;
    program->witness = fork();
    if (program->witness == 0)
        be_witness(line[1]);
    close(line[1]);
    program->witness_line = line[0];
}

bool program_start(struct program *program, char **command)
{
    *program = (struct program){.witness_line = -1};
    /* A standard stream that is closed must not become one of ours, and is closed again by exec. */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);
    int gate[2];
    sigset_t all, inherited;
    sigfillset(&all);
    program->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (program->signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return false;
    sigprocmask(SIG_BLOCK, &all, &inherited);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);

    /* The witness comes second, so that whatever it has seen has reached the program. */
    program->pid = fork();
    if (program->pid <= 0) {
        int cause = errno;
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        close(gate[1]);
        errno = cause;
        if (program->pid < 0)
            return false;
        wait_readable(gate[0], clock_monotonic_ns() + GATE_WAIT_NS);
        _exit(program_exec(command));
    }
    program->gate = gate[1];
    close_all_but((int[]){program->gate, program->signals}, 2);
    start_witness(program);
    return true;
}

void program_release(struct program *program)
{
    if (program->gate >= 0)
        close(program->gate);
    program->gate = -1;
}

static bool ask_witness(struct program *program, int number)
{
    bool has_seen = false;
    if (send(program->witness_line, &(unsigned char){(unsigned char)number}, 1, MSG_NOSIGNAL) == 1 &&
        wait_readable(program->witness_line, clock_monotonic_ns() + WITNESS_SILENCE_NS) &&
        read(program->witness_line, &has_seen, 1) == 1)
        return has_seen;
    /* A late answer would be taken for that to the next question. */
    shutdown(program->witness_line, SHUT_RDWR);
    return false;
}

static void pass_on(struct program *program, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool has_reached_program = ask_witness(program, number) && getpgid(program->pid) == getpgrp();
    /* Our own writes raise SIGPIPE, and a program that signals its parent does not mean itself. */
    bool is_from_within = info->ssi_pid == (uint32_t)getpid() || info->ssi_pid == (uint32_t)program->pid;
    if (has_reached_program && number < SIGRTMIN)
        take_pending(number, 0); /* one that came meanwhile has merged with this one in the witness */
    if (has_reached_program || is_from_within)
        return;
    if (info->ssi_code == SI_QUEUE)
        sigqueue(program->pid, number, (union sigval){.sival_int = info->ssi_int});
    else
        kill(program->pid, number);
}

static void take_default_action(int number)
{
    sigset_t set = only(number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* True if the caller of program_wait has something new to consider. */
static bool take_signal(struct program *program, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool had_ended = program->has_ended;
    bool says_to_end = number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
    if (says_to_end)
        program->told_to_end_ns = clock_monotonic_ns();
    if (!had_ended)
        program->has_ended = waitid(P_PID, (id_t)program->pid, &program->end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                             program->end.si_pid == program->pid;
    if (!program->has_ended && number != SIGCHLD)
        pass_on(program, info);

    /* The shell sees only the wrapper stop, and a program that ignores this goes on regardless. */
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        take_default_action(number);
    return program->has_ended && (says_to_end || !had_ended);
}

bool program_wait(struct program *program, int descriptor, int64_t deadline_ns)
{
    for (;;) {
        struct pollfd polls[] = {{descriptor, POLLIN, 0}, {program->signals, POLLIN, 0}};
        if (poll_until(polls, COUNT_OF(polls), deadline_ns) <= 0)
            return false;
        if (polls[0].revents)
            return true;
        struct signalfd_siginfo info;
        if (read(program->signals, &info, sizeof info) == sizeof info && take_signal(program, &info))
            return false;
    }
}

void program_reap(struct program *program)
{
    waitpid(program->pid, NULL, 0);
    if (program->witness > 0) {
        kill(program->witness, SIGKILL);
        waitpid(program->witness, NULL, 0);
    }
}

int program_exit_status(const struct program *program)
{
    int status = program->end.si_status;
    if (program->end.si_code == CLD_EXITED)
        return status;
    prctl(PR_SET_DUMPABLE, 0); /* the core file is the program's */
    signal(status, SIG_DFL);
    take_default_action(status);
    return EXIT_SIGNAL_BASE + status;
}
