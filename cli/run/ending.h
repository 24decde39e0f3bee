/* The end of a run, as its keeper sees it through the state directory. */
#ifndef CLI_RUN_ENDING_H
#define CLI_RUN_ENDING_H

#include <stdbool.h>
#include <stdint.h>

/* A job is over when its agents have ended or gone, and so is one of which nobody can tell. With `may_grow` it must
 * also have all its `node_count` nodes. */
enum ending { ENDING_AWAITED, ENDING_OF_JOB, ENDING_OF_ALL };
enum ending ending_look(const char *dir, const char *job, uint32_t node_count, bool may_grow);

/* Writes REPORT_FILE. These two say what goes wrong. */
bool ending_save_report(const char *dir, const char *job);

/* Prints the report on standard error, having saved it first if `is_saved`. */
bool ending_report(const char *dir, const char *job, bool is_saved);

#endif
