#include "cli/run/run_names.h"

#include <stdio.h>

#include "cli/run/ordinal.h"
#include "proto/records.h"

/* Whether the run can have several supervisors, at once or in turn. */
static bool is_scattered(const struct launch *launch)
{
    return launch->has_peers && (launch->node_count != 1 || !launch->may_linger);
}

struct run_names run_names_next(const struct launch *launch, const char *given, const char *command)
{
    const char *id = launch->identity.job, *slash = strrchr(command, '/');
    struct run_names names = {.job = given ? given : *id ? id : slash ? slash + 1 : command, .is_job_given = given};
    if (!launch->has_peers) {
        state_name_lone_run(names.job, names.run);
        return names;
    }
    /* Ranks can run different programs, so the job is not named after the command. */
    if (!given && !*id && is_scattered(launch))
        names.job = "mpi";
    char suffix[16] = "";
    uint32_t ordinal = ordinal_next(launch);
    if (ordinal > 1)
        snprintf(suffix, sizeof suffix, ".run%u", ordinal);
    names.is_first = ordinal == 1 && strcmp(launch->step, "0") == 0;
    snprintf(names.run, sizeof names.run, "%.72s%s%.72s%s%.72s%s", given ? given : "", given && *id ? "." : "",
             given || *id ? id : "mpi", *launch->step ? "." : "", launch->step, suffix);
    return names;
}

/* Picks a job name. Runs that share a directory get different names, unless --job is given. */
static const char *choose_job(const struct run_names *names, const struct launch *launch,
                              const struct state_options *location, const struct state *state, char unique[NAME_MAX])
{
    if (names->is_job_given || (!location->dir && !location->endpoint))
        return names->job;
    if (is_scattered(launch))
        return names->is_first ? names->job : names->run;
    if (!location->endpoint && !state_is_directory(state->dir) && state_claim(state->dir, 0))
        return names->job;
    if (launch->has_peers && *launch->identity.job)
        return names->run;
    state_name_lone_run(names->job, unique);
    return unique;
}

char *run_names_choose_job(const struct run_names *names, const struct launch *launch,
                           const struct state_options *location, const struct state *state)
{
    char unique[NAME_MAX];
    return text_copy_valid(NULL,
                           text_head(text_of(choose_job(names, launch, location, state, unique)), LABEL_LENGTH_MAX));
}
