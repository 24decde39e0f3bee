/* The agent as a whole. It either sends files, or samples processes. */
#pragma once

#include "agent/files/scheduler.h"
#include "agent/live/processes.h"
#include "proto/state.h"

/* Selects one mode: files, running processes, or the programs of `perfweir run`. */
struct agent_settings {
    struct file_options files;
    struct process_choice processes;
    bool samples_programs, is_supervised;
    struct sampler_options sampling;
    int64_t patience_ns;
    size_t memory; /* the ceiling on the whole process */
    struct word_list rules;
    struct state_options state;
};

enum exit_status agent_main(struct agent_settings *settings, const struct state *state);
