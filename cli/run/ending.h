/* Saves or prints a run's final report. The wrapper and the supervisor link only libc, so they run:
 *
 *   perfweir-viewer ending ACTION DIRECTORY JOB NODES
 *
 * Unless NODES is 0, the command first waits until that many nodes have joined the job and all have ended. */
#pragma once

#include "base/subprocess.h"
#include "cli/commands.h"

#define ENDING_COMMAND "ending"

#define ENDING_SAVE "save"             /* writes REPORT_FILE */
#define ENDING_SAVE_WHOLE "save-whole" /* saves unless the job is unfinished */
#define ENDING_CLAIM "claim"           /* save-whole, unless another node claimed the report */
#define ENDING_PRINT "print"           /* on standard error */

/* Bits of the `ending` command's exit status. The command logs its own errors. */
enum {
    ENDING_NO_REPORT = 1,
    ENDING_UNSAVED = 2,
    ENDING_UNFINISHED = 4, /* some of the job's agents have not ended, or the claim was another's */
    ENDING_SHARED = 8,     /* agents of other jobs are connected */
};

static inline struct words ending_words(const char *action, const char *dir, const char *job, uint32_t node_count)
{
    struct words words = {0};
    words_add_executable(&words, VIEWER_EXECUTABLE);
    words_add_all(&words, (const char *[]){ENDING_COMMAND, action, dir, job, NULL});
    words_add(&words, "%u", node_count);
    return words;
}
