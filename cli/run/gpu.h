/* Has the program's GPU runtime load our adapter for it, if the user asks for that. */
#ifndef CLI_RUN_GPU_H
#define CLI_RUN_GPU_H

#include "cli/options.h"

struct gpu_options {
    const char *counters; /* a set's name or path; NULL for none */
    int64_t period;
    bool is_on, is_off;
};
extern const struct option_spec gpu_option_table[];

/* Sets the environment. Fails for a set that cannot be read. Otherwise `error` is empty, or says what will be missing.
 */
int gpu_prepare(const struct gpu_options *options, struct error *error);

/* Those that were built, and can be loaded on this node. */
struct gpu_adapters {
    bool has_amd, has_nvidia;
};
struct gpu_adapters gpu_find_adapters(void);

#endif
