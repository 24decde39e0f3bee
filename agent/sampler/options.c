/* Apart from the sampler, so that the wrapper can check these options without the sampler's libraries. */
#include "agent/sampler/event_list.h"
#include "agent/sampler/sampler.h"

const struct option_spec sampler_option_table[] = {
    {"hz", OPTION_COUNT, offsetof(struct sampler_options, hz), "N", "samples for each second of a thread's CPU time",
     .fallback = "99", .min = 1, .max = 10000},
    {"workers", OPTION_TEXT, offsetof(struct sampler_options, workers), "PATTERN",
     .help = "count in the balance exactly the threads whose name matches, as in 'solver*' or '@(a|b)' (default: those "
             "that share the work)"},
    {"events", OPTION_TEXT, offsetof(struct sampler_options, events), "LIST",
     "counters to take for each function, such as cycles,cache-misses,r01c2, or none (default: cycles and "
     "instructions, where the processor offers them)",
     .check = event_list_check},
    {"no-loops", OPTION_FLAG, offsetof(struct sampler_options, no_loops), NULL,
     "do not look for the loops and source lines of hot functions"},
    {0},
};
