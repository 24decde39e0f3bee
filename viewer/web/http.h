/* The web server: checks each request, reads its query, and has it answered. */
#ifndef VIEWER_WEB_HTTP_H
#define VIEWER_WEB_HTTP_H

#include "viewer/view.h"
#include "viewer/web/access.h"

struct http;

/* Takes the listening socket. From here to http_stop, a thread of the server's uses the other three. `choices` hold
 * where a request says nothing. */
struct http *http_start(int listener, const struct access *access, struct source *source,
                        const struct viewer_options *choices, struct error *error);
void http_stop(struct http *http);

#endif
