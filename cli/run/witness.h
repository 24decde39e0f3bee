/* The small processes that tell the wrapper what happens around the program.
 *
 * The kernel does not say whether a signal was sent to one process or to many. So each witness blocks every signal and
 * reports those that it gets, and the wrapper compares the reports.
 *
 *   the parent     is the program's parent, in the wrapper's process group. It also reports the program's stops and end
 *   the follower   exists only if the program has made a process group of its own, and sits in that
 */
#ifndef CLI_RUN_WITNESS_H
#define CLI_RUN_WITNESS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* One packet from a witness. */
struct testimony {
    enum {
        TESTIMONY_SIGNAL,
        TESTIMONY_IS_CURRENT, /* answers WITNESS_CATCH_UP: all that came before it has been reported */
        TESTIMONY_STARTED,    /* `pid` is the program */
        TESTIMONY_NEW_GROUP,
        TESTIMONY_STOPPED, /* by signal `number` */
        TESTIMONY_CONTINUED,
        TESTIMONY_EXITED, /* with status `number` */
        TESTIMONY_KILLED, /* by signal `number` */
    } kind;
    int number;
    pid_t pid;      /* a signal's sender; 0 for the kernel */
    int code;       /* its si_code */
    uint64_t value; /* and what sigqueue sent with it */
};

/* One byte to a witness. A line that ends without WITNESS_LEAVE means that the wrapper was killed, and the witness then
 * kills the program. */
enum { WITNESS_CATCH_UP, WITNESS_LEAVE };

/* False if no signal is pending on the signalfd. */
bool testimony_read_signal(int signals, struct testimony *testimony);

/* The bodies of the two, for a child of the wrapper. `signals` is a signalfd for all signals, which are blocked. The
 * parent leaves the program a zombie until it is told to leave. */
_Noreturn void witness_be_parent(int line, int signals, pid_t program);
_Noreturn void witness_be_follower(int line, int signals, pid_t program);

#endif
