/* What each path of the web server gives. */
#ifndef VIEWER_WEB_ROUTES_H
#define VIEWER_WEB_ROUTES_H

#include <stdio.h>

#include "viewer/source.h"

struct route {
    const char *path, *content_type;
    uint32_t top;   /* unless the user says */
    bool is_shared; /* pages ask for it again and again, so an answer may be given out for a while */
    int (*write)(FILE *file, struct source *source, const struct query *query, struct error *error);
};

/* NULL if there is none. */
const struct route *route_find(const char *path);

#endif
