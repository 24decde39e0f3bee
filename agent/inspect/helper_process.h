/* Runs perfweir-loops on one file, and reads its answers without blocking. */
#pragma once

#include <sys/types.h>

#include "agent/symbols/modules.h"

enum { QUESTIONS_MAX = 32 }; /* for one run */

/* About a function's loops, or about one call in it. */
struct question {
    struct code_range function;
    bool is_call;
    uint64_t call; /* the offset of its last byte in the file */
};

struct helper_process {
    pid_t pid; /* 0 unless it is running */
    int poller, output;
    size_t question_count;
    struct buffer answers;   /* not yet parsed */
    const char *consequence; /* to tell the user if it cannot be started; NULL once said */
};

/* `poller` is an epoll descriptor; it turns readable when there is an answer to read. */
static inline struct helper_process helper_process_make(struct budget *budget, int poller, const char *consequence)
{
    return (struct helper_process){.poller = poller, .answers.budget = budget, .consequence = consequence};
}

/* The file may be closed afterwards. False if the helper cannot be started. */
bool helper_process_start(struct helper_process *helper, const struct module_file *file,
                          const struct question *questions, size_t count);

/* `index` is that of a question. The answer, as answers.h describes it, does not outlast the call. */
typedef void answer_handler(void *context, size_t index, const msgpack_object *answer);

/* Hands on the answers that have come. False once no more will; then call helper_process_stop. */
bool helper_process_read(struct helper_process *helper, answer_handler *handle, void *context);

/* Waits for something to read. False at the deadline, and if the helper is not running. */
bool helper_process_wait(const struct helper_process *helper, int64_t deadline_ns);

/* Does nothing unless it is running. */
void helper_process_stop(struct helper_process *helper);
