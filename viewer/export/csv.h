/* Snapshots as one table with fixed columns, whose `kind` says what each row is. docs/commands.md has the layout. */
#ifndef VIEWER_EXPORT_CSV_H
#define VIEWER_EXPORT_CSV_H

#include <stdio.h>

#include "proto/message.h"

void csv_write_header(FILE *file);
void csv_write_rows(FILE *file, const msgpack_object *snapshot);
void csv_write_event(FILE *file, const msgpack_object *event);

#endif
