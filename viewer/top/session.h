/* The loop of `top`: ask, draw, read a key. */
#pragma once

#include "viewer/source.h"

/* Runs until the user quits, and closes the source. `state` is where other jobs are looked for; NULL for files. */
int session_run(struct source *source, const struct state_options *state, const struct query *query,
                int64_t interval_ns, struct error *error);
