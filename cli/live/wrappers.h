/* The agent that a node's `perfweir run` wrappers share, and what they say to each other over a local socket of
 * packets.
 *
 *   wrapper: WRAPPER_WATCH, with its program's pid    agent: a NUL-terminated warning, which may be empty
 *   wrapper: WRAPPER_DONE or WRAPPER_HURRY            agent: an empty warning, once it has read the program's last
 * times
 *
 * The agent then hangs up; on the node's last wrapper, only when its data is safe. */
#ifndef CLI_LIVE_WRAPPERS_H
#define CLI_LIVE_WRAPPERS_H

#include <sys/socket.h>
#include <unistd.h>

#include "cli/live/monitor.h"

/* Where the agent finds the listening socket. */
enum { LISTENER_DESCRIPTOR = 3 };

struct wrapper_message {
    enum { WRAPPER_WATCH, WRAPPER_DONE, WRAPPER_HURRY } kind;
    uint32_t pid;
    struct segment_address segment; /* its id is -1 if there is none */
};

/* Anybody on the node can reach an abstract socket, or take its name. */
static inline bool is_own_connection(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

/* Ends when `expected_count` wrappers have come and their programs have ended. Missing ones get a few seconds. */
enum exit_status agent_serve_wrappers(const struct monitor_options *options, const char *job, size_t expected_count);

#endif
