/* Sends a signal that the wrapper or a proxy got to where it would have gone without them.
 *
 *   seen by                   was sent to                       so it goes on to
 *   the wrapper alone         the pid that the caller started   the program
 *   the parent alone          the program's parent              the caller
 *   both                      the group, or the whole job       nobody; or the program's own group, if it has one
 *   the member                the program's own group           nobody; or the wrapper's group, if the terminal sent it
 *
 * A shell makes the wrapper the leader of a job's group. A program such as `timeout` then makes a group of its own,
 * which without the wrapper would have changed nothing. So the two groups are kept as one: they share signals, and the
 * terminal goes to whichever wants it. */
#pragma once

#include "cli/run/proxy.h"

enum observer { BY_WRAPPER, BY_PARENT, BY_MEMBER, OBSERVER_COUNT };

struct routes {
    pid_t caller, program;
    bool has_two_groups;
};

/* `observers` is a bit mask of enum observer. */
void route_signal(const struct routes *routes, const struct proxy_event *signal, unsigned observers);

/* If the group `from` is in the terminal's foreground, puts `to` there. False if it is not. */
bool terminal_hand_over(pid_t from, pid_t to);
