/* Which job a process belongs to and which rank it is, from what launchers put in its environment. */
#ifndef AGENT_IDENTITY_H
#define AGENT_IDENTITY_H

#include "base/text.h"

enum { IDENTITY_TEXT_SIZE = 128 };

/* An empty text is unknown. */
struct identity {
    bool has_rank;
    uint32_t rank;
    bool has_peers;                /* a launcher started it as one of several */
    char job[IDENTITY_TEXT_SIZE];  /* the scheduler's id, or else the launcher's */
    char step[IDENTITY_TEXT_SIZE]; /* tells the launches within one job apart */
};

/* `environment` is NAME=VALUE entries, each ended by a NUL. */
struct identity identity_parse(struct text environment);

/* False if the environment cannot be read, or is empty, as it is for an instant during exec. */
bool identity_of_process(uint32_t pid, struct identity *identity);

/* The nearest ancestor of a rank that is not that rank itself, as a script around the program is. */
uint32_t identity_find_launcher(uint32_t pid, const struct identity *identity);

#endif
