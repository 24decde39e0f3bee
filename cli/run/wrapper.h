/* The life of a wrapper: it starts the program, joins its node's supervisor, and leaves it.
 *
 *   launcher ─┬─ wrapper ─┬─ parent ── program          The wrapper that first binds the node's socket forks the
 *             │           └─ supervisor ─┬─ agent       supervisor. Every wrapper then tells it its program's pid.
 *             │                          └─ aggregator
 *             └─ wrapper ─── parent ── program
 *
 * A wrapper never touches the state directory, which may hang. Its waits are bounded, but for one: a wrapper that is
 * itself the launcher's task may stay for the other ranks, since nothing follows it. */
#pragma once

#include "cli/run/daemon_options.h"
#include "cli/run/run_names.h"

/* Returns the program's exit status, or dies of its signal. */
int wrapper_run(char **command, const struct launch *launch, const struct run_names *names,
                const struct daemon_options *daemons);
