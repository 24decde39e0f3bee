/* The page as one file, which carries the answers to what its reader is likely to click on. */
#ifndef CLI_WEB_HTML_REPORT_H
#define CLI_WEB_HTML_REPORT_H

#include <stdio.h>

#include "cli/source.h"

/* Writes nothing if it fails. */
int html_write_report(FILE *file, struct source *source, const struct query *query, struct error *error);

#endif
