/* The views for people. */
#ifndef VIEWER_TEXT_TEXT_H
#define VIEWER_TEXT_TEXT_H

#include "viewer/view.h"

/* All there is to say, the answer first. */
view_function text_write_report;

/* A few lines, to be read as they scroll past. */
view_function text_write_update;

/* A finding that begins or ends, on one line. */
void text_write_event(FILE *file, const msgpack_object *event);

/* The document of viewer/comparison.h. */
void text_write_comparison(FILE *file, const msgpack_object *comparison);

/* What `perfweir jobs` gathers. */
void text_write_jobs(FILE *file, const msgpack_object *listing);

#endif
