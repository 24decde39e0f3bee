/* What a run, its state directory and its job are called. Each node works that out alone, and all must agree. */
#pragma once

#include "agent/host/identity.h"
#include "proto/state.h"

struct run_names {
    const char *job;
    bool is_job_given;
    char run[NAME_MAX]; /* unique to the run, shared by its ranks */
    bool is_first;      /* the first run in a scheduler job's first step */
};

/* `given` is --job, or NULL. The result points into the arguments. For a rank among others, each call is a new run. */
struct run_names run_names_next(const struct launch *launch, const char *given, const char *command);

/* The job's name in this state directory, as valid UTF-8. The caller frees it. */
char *run_names_choose_job(const struct run_names *names, const struct launch *launch,
                           const struct state_options *location, const struct state *state);
