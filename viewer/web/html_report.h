/* The page as one file, which carries the answers to what its reader is likely to click on. */
#ifndef VIEWER_WEB_HTML_REPORT_H
#define VIEWER_WEB_HTML_REPORT_H

#include <stdio.h>

#include "viewer/source.h"

/* Writes nothing if it fails. */
int html_write_report(FILE *file, struct source *source, const struct query *query, struct error *error);

#endif
