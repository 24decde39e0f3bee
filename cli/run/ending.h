/* The end of a run, as its keeper sees it through the state directory. */
#ifndef CLI_RUN_ENDING_H
#define CLI_RUN_ENDING_H

#include <stdbool.h>
#include <stdint.h>

/* Whether that many nodes have come, and their agents have ended or gone. Also true if nobody can tell. */
bool ending_is_job_over(const char *dir, const char *job, uint32_t node_count);

/* Writes REPORT_FILE. These two say what goes wrong. */
bool ending_save_report(const char *dir, const char *job);

/* Prints the report on standard error, having saved it first if `is_saved`. */
bool ending_report(const char *dir, const char *job, bool is_saved);

#endif
