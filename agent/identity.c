#include "agent/identity.h"

#include <stdio.h>

#include "agent/sampler/procfs.h"

/* Each field names variables. Of a list, the first that is set counts. */
struct launcher {
    const char *rank, *size;
    const char *proof; /* is set too, where the rank's variable alone says too little */
    const char *steps[2];
    bool has_peers_without_step;
};

/* Innermost launcher first: mpirun under sbatch inherits SLURM_PROCID. Open MPI starts only its remote ranks inside a
 * Slurm step, so that they cannot go by the step's number. */
static const struct launcher launchers[] = {
    {"RANK", "WORLD_SIZE", .proof = "WORLD_SIZE", {"SLURM_STEP_ID", "TORCHELASTIC_RUN_ID"}, true},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", .steps = {"PMIX_NAMESPACE"}, true},
    {"PALS_RANKID", .steps = {"PALS_APID"}, true},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", .steps = {"SLURM_STEP_ID"}, true},
    {"PMI_RANK", "PMI_SIZE", .steps = {"FLUX_JOB_ID", "SLURM_STEP_ID"}, true},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", .steps = {"PMIX_NAMESPACE"}, true},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", .steps = {"FLUX_JOB_ID"}, true},
    {"PMIX_RANK", .steps = {"SLURM_STEP_ID", "PMIX_NAMESPACE"}, true},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .steps = {"SLURM_STEP_ID"}}, /* the batch shell is in no step */
};

static const char *const job_variables[] = {
    "FLUX_ENCLOSING_ID", "FLUX_JOB_ID",         "LSB_JOBID",      "PBS_JOBID",
    "SLURM_JOB_ID",      "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE",
};

/* torchrun writes `none` for an id that it was not given. */
static struct text value_of(struct text environment, const char *name)
{
    while (name && environment.length) {
        struct text entry = text_head(environment, strnlen(environment.bytes, environment.length));
        struct text rest = text_skip(entry, strlen(name));
        if (text_starts_with(entry, name) && text_starts_with(rest, "=") && !text_is(rest, "=none"))
            return text_skip(rest, 1);
        environment = text_skip(environment, entry.length + 1);
    }
    return TEXT("");
}

static struct text first_value_of(struct text environment, const char *const *names, size_t count)
{
    struct text value = TEXT("");
    for (size_t i = 0; i < count && value.length == 0; i++)
        value = value_of(environment, names[i]);
    return value;
}

static bool parse_rank(struct text text, uint32_t *rank)
{
    char digits[10];
    if (text.length == 0 || (size_t)snprintf(digits, sizeof digits, "%.*s", TEXT_ARGS(text)) >= sizeof digits ||
        strspn(digits, "0123456789") < text.length)
        return false;
    *rank = (uint32_t)strtoul(digits, NULL, 10);
    return true;
}

struct identity identity_parse(struct text environment)
{
    struct identity identity = {0};
    struct text job = first_value_of(environment, job_variables, COUNT_OF(job_variables));
    snprintf(identity.job, sizeof identity.job, "%.*s", TEXT_ARGS(job));

    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers); launcher++) {
        if ((launcher->proof && value_of(environment, launcher->proof).length == 0) ||
            !parse_rank(value_of(environment, launcher->rank), &identity.rank))
            continue;
        struct text step = first_value_of(environment, launcher->steps, COUNT_OF(launcher->steps));
        struct text restarts = value_of(environment, "SLURM_RESTART_COUNT");
        if (!text_equals(step, job))
            snprintf(identity.step, sizeof identity.step, "%.*s%s%.*s", TEXT_ARGS(step), restarts.length ? "-r" : "",
                     TEXT_ARGS(restarts));
        identity.has_rank = true;
        identity.has_peers = (identity.rank > 0 || step.length || launcher->has_peers_without_step) &&
                             !text_is(value_of(environment, launcher->size), "1");
        break;
    }
    return identity;
}

bool identity_of_process(uint32_t pid, struct identity *identity)
{
    struct buffer environment = {0};
    bool is_read = procfs_read(pid, 0, "environ", &environment);
    if (is_read)
        *identity = identity_parse(buffer_text(&environment));
    buffer_free(&environment);
    return is_read;
}

uint32_t identity_find_launcher(uint32_t pid, const struct identity *identity)
{
    struct task_status status;
    struct identity above;
    while (procfs_read_status(pid, 0, &status)) {
        pid = status.parent;
        if (!identity_of_process(pid, &above) || !above.has_peers || above.rank != identity->rank)
            break;
    }
    return pid;
}
