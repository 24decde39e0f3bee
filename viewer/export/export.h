/* Snapshots for other programs to read. */
#pragma once

#include <stdio.h>

#include "proto/query.h"

/* One table with fixed columns, whose `kind` says what each row is. docs/commands.md has the layout. */
void csv_write_header(FILE *file);
void csv_write_rows(FILE *file, const msgpack_object *snapshot, const struct query *query);
void csv_write_event(FILE *file, const msgpack_object *event);

/* A bounded number of series, which docs/web.md lists. `is_live` is false for a checkpoint or files. */
void prometheus_write(FILE *file, const msgpack_object *snapshot, bool is_live);
