/* Snapshots in Prometheus's text format, with a bounded number of series. docs/web.md lists them. */
#ifndef CLI_WEB_PROMETHEUS_H
#define CLI_WEB_PROMETHEUS_H

#include <stdio.h>

#include "proto/message.h"

/* `total` is over the whole of each job. `recent` is over a rolling window, or NULL. */
void prometheus_write(FILE *file, const msgpack_object *total, const msgpack_object *recent, bool is_live);

#endif
