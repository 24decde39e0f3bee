/* A snapshot in Prometheus's text format, with a bounded number of series. docs/web.md lists them. */
#ifndef VIEWER_EXPORT_PROMETHEUS_H
#define VIEWER_EXPORT_PROMETHEUS_H

#include <stdio.h>

#include "proto/message.h"

/* `is_live` is false for a checkpoint or files. */
void prometheus_write(FILE *file, const msgpack_object *snapshot, bool is_live);

#endif
