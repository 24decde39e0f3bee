/* The web server: checks each request, reads its query, and has it answered. */
#pragma once

#include "viewer/view.h"
#include "viewer/web/access.h"

struct http;

/* Takes over `listener`. Until http_stop, the server's thread uses `access`, `source` and `choices`, the defaults for
 * requests. */
struct http *http_start(int listener, const struct access *access, struct source *source,
                        const struct viewer_options *choices, struct error *error);
void http_stop(struct http *http);
