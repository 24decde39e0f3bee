/* Makes the program's GPU runtime load our adapter, if the user asks. */
#pragma once

#include "cli/options.h"

struct gpu_options {
    const char *counters; /* a counter set's name or path, or NULL */
    int64_t period;
    bool is_on, is_off;
};
extern const struct option_spec gpu_option_table[];

/* Sets the GPU environment variables. Fails for an unreadable counter set; otherwise `error` is empty or a warning. */
int gpu_prepare(const struct gpu_options *options, struct error *error);

/* The adapters that were built and can load on this node. */
struct gpu_adapters {
    bool has_amd, has_nvidia;
};
struct gpu_adapters gpu_find_adapters(void);
