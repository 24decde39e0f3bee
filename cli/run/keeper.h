/* The process on each node that looks after a run's daemons. It starts the node's agent, and an aggregator if the state
 * directory has none or loses it. The keeper whose aggregator got the directory writes and prints the report. */
#ifndef CLI_RUN_KEEPER_H
#define CLI_RUN_KEEPER_H

#include "agent/rules.h"
#include "agent/sampler/sampler.h"
#include "cli/run/spawn.h"
#include "cli/state.h"

/* What `run` and `attach` hand on to the daemons. */
struct daemon_options {
    struct sampler_options sampling;
    struct word_list rules;
    struct state_options state;
    size_t memory;      /* the aggregator's; 0 unless given */
    const char *config; /* NULL unless given */
};
extern const struct option_spec daemon_option_table[];

/* For a command whose settings have them at `offset`. */
/* clang-format off */
#define DAEMON_OPTION_GROUPS(offset)                                              \
    {sampler_option_table, (offset) + offsetof(struct daemon_options, sampling)}, \
    {daemon_option_table, offset},                                                \
    {rule_option_table, (offset) + offsetof(struct daemon_options, rules)},       \
    {state_option_table, (offset) + offsetof(struct daemon_options, state)}
/* clang-format on */

/* Adds the options that an agent takes too. */
void words_add_agent_options(struct words *words, const struct daemon_options *options, const struct state *state,
                             const char *job);

struct keeper_options {
    const struct daemon_options *daemons;
    const struct state *state;
    const char *job;
    uint32_t node_count;    /* 0 if unknown */
    const char *agent_task; /* the option that tells the agent what to watch */
    int listener;           /* goes to the agent, and is closed here; -1 for none */
    int64_t duration_ns;    /* after which the agent is stopped; 0 for no limit */

    /* Its end of file says that whoever started the keeper has gone. A run goes on, with standard error closed, since
     * launchers wait for that; otherwise the agent is stopped, and printing the report is left to the starter. */
    int lifeline;
    bool outlives_starter;
};

/* Returns when this node's part is over. False if data or the report was lost, which has been said. */
bool keeper_run(const struct keeper_options *options);

#endif
