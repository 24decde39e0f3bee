/* The end of a run, as the state directory shows it. The wrapper and the supervisor need libc alone, so they leave this
 * to the viewer's executable:
 *
 *   perfweir-viewer ending ACTION DIRECTORY JOB NODES
 *
 * It first waits until the job has had NODES nodes and all have ended, unless that is 0. */
#ifndef CLI_RUN_ENDING_H
#define CLI_RUN_ENDING_H

#include "base/subprocess.h"
#include "cli/commands.h"

#define ENDING_COMMAND "ending"

#define ENDING_SAVE "save"             /* writes REPORT_FILE */
#define ENDING_SAVE_WHOLE "save-whole" /* the same, unless the job is unfinished */
#define ENDING_CLAIM "claim"           /* the same, unless another node has claimed it */
#define ENDING_PRINT "print"           /* on standard error */

/* The bits of its exit status. It has said why there is no report, or none saved. */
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

#endif
