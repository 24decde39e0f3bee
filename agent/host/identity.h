/* Which job a process belongs to and which rank it is, from what launchers put in its environment. */
#pragma once

#include "base/text.h"

enum { IDENTITY_TEXT_SIZE = 128 };

/* Unknown strings are empty. */
struct identity {
    bool has_rank;
    uint32_t rank;
    char job[IDENTITY_TEXT_SIZE];           /* the scheduler's id, or else the launcher's */
    char scheduled_job[IDENTITY_TEXT_SIZE]; /* the scheduler's alone */
};

/* False if the environment cannot be read, or is empty, as it is for an instant during exec. */
bool identity_of_process(uint32_t pid, struct identity *identity);

/* How this process was started. A count of 0 is unknown. */
struct launch {
    struct identity identity;
    bool has_peers;                /* a launcher started it as one of several */
    char step[IDENTITY_TEXT_SIZE]; /* an id of this launch within the job */
    uint32_t node_count, local_count;
    bool is_patient; /* its launcher leaves many seconds between SIGTERM and SIGKILL */

    /* These are set only for a process that has peers. */
    uint32_t task;   /* the process that the launcher started: this one, or a script above it */
    bool may_linger; /* certainly the last command of its rank */
};

struct launch identity_own_launch(void);
