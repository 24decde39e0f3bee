#include "cli/run/routing.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/procfs.h"

bool terminal_hand_over(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0)
        return false;
    bool is_handed = tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;
    close(terminal);
    return is_handed;
}

static void send_to(pid_t target, const struct proxy_event *signal)
{
    union sigval value;
    memcpy(&value, &signal->value, sizeof value);
    if (signal->code == SI_QUEUE && target > 0)
        sigqueue(target, signal->number, value);
    else
        kill(target, signal->number);
}

/* Whether the sender is the program or a descendant; a scheduler's signal must not be sent back. A sender that has
 * already exited, as /bin/kill has, counts as the program. */
static bool is_from_program(pid_t sender, pid_t program)
{
    struct task_status status;
    if (sender > 0 && !procfs_read_status((uint32_t)sender, 0, &status))
        return true;
    while (sender > 0 && sender != program && procfs_read_status((uint32_t)sender, 0, &status))
        sender = (pid_t)status.parent;
    return sender == program;
}

static void share_between_groups(const struct routes *routes, const struct proxy_event *signal, unsigned observers)
{
    bool is_in_programs = observers & 1U << BY_MEMBER, is_in_wrappers = observers & 1U << BY_WRAPPER;
    pid_t reached = is_in_programs ? routes->program : getpgrp(), other = is_in_programs ? getpgrp() : routes->program;
    bool is_from_terminal = signal->code == SI_KERNEL;
    bool wants_terminal = is_from_terminal && (signal->number == SIGTTIN || signal->number == SIGTTOU);
    if (signal->number == SIGCONT && is_in_wrappers)
        terminal_hand_over(getpgrp(), routes->program); /* after the shell's `fg` */
    if (wants_terminal && terminal_hand_over(other, reached))
        kill(-reached, SIGCONT);
    else if (is_in_programs ? is_from_terminal && !is_in_wrappers : true)
        send_to(-other, signal);
}

void route_signal(const struct routes *routes, const struct proxy_event *signal, unsigned observers)
{
    if (observers == 1U << BY_WRAPPER)
        send_to(routes->program, signal);
    else if (observers == 1U << BY_PARENT) {
        if (getppid() == routes->caller && routes->caller > 0 && is_from_program(signal->pid, routes->program))
            send_to(routes->caller, signal);
    } else if (routes->has_two_groups)
        share_between_groups(routes, signal, observers);
}
