/* The user's program, as a child that cannot tell it has a wrapper.
 *
 * A signal sent to the wrapper alone must be passed on, and one sent to the whole process group or job must not, or the
 * program would get it twice. The kernel does not say which it was, so a second child, the witness, sits in the group
 * with every signal blocked: what is pending there too has reached the program by itself. */
#ifndef CLI_RUN_PROGRAM_H
#define CLI_RUN_PROGRAM_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct program {
    pid_t pid, witness;
    int gate, witness_line;
    int signals;            /* a signalfd for all of the wrapper's */
    int64_t told_to_end_ns; /* when SIGTERM or its like last came; 0 if never */
    bool has_ended;
    siginfo_t end;
};

/* Forks the child, which waits for program_release, though never for long, and then runs the command. The wrapper keeps
 * no inherited descriptor but standard error. False if there is no child. */
bool program_start(struct program *program, char **command);
void program_release(struct program *program);

/* Says why if it cannot, and returns the status that a shell would give. */
int program_exec(char **command);

/* Passes on signals until `descriptor` is readable, which makes it true, or the deadline passes, or the program ends,
 * or a signal says to end after it has. The descriptor may be -1, and the deadline INT64_MAX. */
bool program_wait(struct program *program, int descriptor, int64_t deadline_ns);

/* Until this, what procfs says of a program that has ended can still be read. */
void program_reap(struct program *program);

/* Dies of the program's signal, or returns its status. */
int program_exit_status(const struct program *program);

#endif
