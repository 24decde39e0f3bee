/* `serve --on-finding`: the user's command, run for each finding that begins or ends, one at a time and in order. The
 * aggregator never waits for it. */
#pragma once

#include "aggregator/model/model.h"

struct finding_hook;

/* Findings are those of RECENT_WINDOW. */
struct finding_hook *finding_hook_create(const char *command, int64_t settle_ns);

/* Call each tick: checks findings, runs due commands. */
void finding_hook_run(struct finding_hook *hook, struct model *model, int64_t now_ns);

/* Waits a few seconds for pending commands. Accepts NULL. */
void finding_hook_destroy(struct finding_hook *hook);
