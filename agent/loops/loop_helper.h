/* Runs perfweir-loops, and reads its answers without ever waiting for one. */
#ifndef AGENT_LOOPS_LOOP_HELPER_H
#define AGENT_LOOPS_LOOP_HELPER_H

#include <sys/types.h>

#include "agent/symbols/modules.h"

enum { HELPER_FUNCTIONS_MAX = 32 };

/* `{.input.budget = budget}` is one that is not running. */
struct loop_helper {
    pid_t pid;
    int output; /* readable when there is news, while it runs */
    struct buffer input;
};

/* For functions of one file. Returns 0 or a negative errno. */
int loop_helper_start(struct loop_helper *helper, const struct module_file *file, const struct code_range *functions,
                      size_t count);

/* Hands over the answers that have come, as in agent/loops/loop_answer.h. False once the helper has no more to say.
 */
typedef void answer_visitor(void *context, const msgpack_object *answer);
bool loop_helper_read(struct loop_helper *helper, answer_visitor *visit, void *context);

/* Does nothing to one that is not running. */
void loop_helper_stop(struct loop_helper *helper);

#endif
