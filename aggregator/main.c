#include "aggregator/main.h"

#include <errno.h>
#include <stdio.h>

#include "aggregator/server/ceiling.h"
#include "proto/net/addresses.h"

/* Where a scheduler says how many nodes its job has: a number, or a file with a line for each slot. */
static const struct scheduler {
    const char *variable;
    bool names_file;
} schedulers[] = {
    {"FLUX_JOB_NNODES", false},     {"LSB_DJOB_HOSTFILE", true}, {"PBS_NODEFILE", true},
    {"SLURM_JOB_NUM_NODES", false}, {"SLURM_NNODES", false},
};

/* Counts a host file's nodes. A node's lines are adjacent. */
static size_t count_listed_nodes(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    size_t count = 0;
    for (char names[2][256] = {""}; fscanf(file, "%255s", names[(count + 1) % 2]) == 1;)
        count += strcmp(names[0], names[1]) != 0;
    fclose(file);
    return count;
}

/* `known` is the launcher's node count; there may be no scheduler. */
static size_t count_nodes(size_t known)
{
    enum { NODE_COUNT_MAX = 100000 };
    size_t most = MAX(known, 1);
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const char *value = getenv(schedulers[i].variable);
        size_t count = !value ? 0 : schedulers[i].names_file ? count_listed_nodes(value) : strtoul(value, NULL, 10);
        most = MAX(most, count);
    }
    return MIN(most, NODE_COUNT_MAX);
}

enum exit_status aggregator_main(const struct aggregator_settings *settings, const char *scheduled_job,
                                 struct error *error)
{
    struct state state;
    char address[ADDRESS_SIZE];
    size_t node_count = count_nodes((size_t)settings->node_count);
    struct server_options options = {
        .directory = state.dir,
        .address = address,
        .memory = settings->memory ? settings->memory : ceiling_default(node_count),
        .settings = settings,
    };
    const char *listen = settings->listen ? settings->listen : node_count > 1 ? "*:0" : "127.0.0.1:0";
    if (windows_parse(settings->windows, &options.windows, error) < 0 || address_resolve(listen, address, error) < 0)
        return EXIT_USAGE;
    if (state_for_daemon(&settings->state, scheduled_job, &state, error) < 0)
        return EXIT_FAILED;
    int status = server_run(&options, error);
    return status == 0 ? EXIT_DONE : status == -EBUSY ? EXIT_DIRECTORY_TAKEN : EXIT_FAILED;
}
