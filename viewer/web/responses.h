/* Turns a route and a query into an HTTP response, and shares it between the viewers who ask the same. */
#ifndef VIEWER_WEB_RESPONSES_H
#define VIEWER_WEB_RESPONSES_H

#include <microhttpd.h>

#include "viewer/web/routes.h"

enum { SHARED_RESPONSES_MAX = 32 };

/* `{.source = source}` is a new one. It belongs to one thread. */
struct responses {
    struct source *source;
    struct shared_response {
        struct MHD_Response *response; /* NULL in a free slot */
        struct buffer question;
        size_t size;
        int64_t made_ns, cost_ns, asked_ns;
    } shared[SHARED_RESPONSES_MAX];
};

enum MHD_Result responses_answer(struct responses *responses, struct MHD_Connection *connection,
                                 const struct route *route, const struct query *query);
void responses_free(struct responses *responses);

/* Answers with one sentence. */
enum MHD_Result respond_in_words(struct MHD_Connection *connection, unsigned status, const char *words);

#endif
