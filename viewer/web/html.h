/* The page, and the JSON that it draws. Its own sources are in page/. */
#pragma once

#include <stdio.h>

#include "viewer/source.h"

/* The rows of each list in the page's snapshot, and the sites of a list that it asks for whole. */
enum { HTML_TOP = 24, HTML_SITES_MAX = 1000 };

/* One line of JSON: the `query`, `is_live`, and the `snapshot` with a `short_name` beside each site's name. */
void html_write_snapshot(FILE *file, const struct snapshot *snapshot, const struct query *query);

/* One line of JSON: the `query`, the `rows` of the list that it leaves uncut, and how many are `omitted` all the same.
 * A list of sites stops at `sites_max`. */
void html_write_list(FILE *file, const struct snapshot *snapshot, const struct query *query, size_t sites_max);

/* Writes the page with the JSON lines `answers` embedded. With none, the page asks its server. */
void html_write_page(FILE *file, struct text answers);

/* Writes a self-contained page, with the snapshot and the details of its heaviest rows. */
int html_write_report(FILE *file, struct source *source, const struct query *query, struct error *error);
