/* What `run` and `attach` hand on to the daemons. */
#pragma once

#include "agent/classify/categories.h"
#include "agent/sampler/sampler.h"
#include "base/subprocess.h"
#include "cli/option_groups.h"
#include "proto/state.h"

struct daemon_options {
    struct sampler_options sampling;
    struct word_list rules;
    struct state_options state;
    size_t memory;      /* the aggregator's; 0 unless given */
    const char *config; /* NULL unless given */
};
extern const struct option_spec daemon_option_table[];

/* Option groups for a struct daemon_options at `offset` in the settings. */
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
