#include "viewer/top/fetcher.h"

#include <errno.h>

#include "base/clock.h"

enum { DIRECTORIES_LISTED = 20 };

static int ask(struct fetcher *fetcher)
{
    struct error *error = &fetcher->error;
    if (*fetcher->dir && strcmp(fetcher->dir, source_directory(fetcher->source)) != 0) {
        struct source *source = source_open_state(&(struct state_options){.dir = fetcher->dir}, NULL, 0, error);
        if (!source)
            return -ENOENT;
        source_close(fetcher->source);
        fetcher->source = source;
    }
    struct unpacker unpacker = {0};
    struct query query;
    struct text question = buffer_text(&fetcher->question);
    int status = query_read(unpack(&unpacker, question, question.length, error), &query, error);
    if (status == 0)
        status = (fetcher->may_use_checkpoint ? source_query : source_query_live)(fetcher->source, &query,
                                                                                  &fetcher->snapshot, error);
    unpacker_free(&unpacker);
    return status;
}

static void *fetch(void *context)
{
    struct fetcher *fetcher = context;
    fetcher->snapshot.bytes.length = 0;
    fetcher->snapshot.is_live = false;
    fetcher->status = fetcher->question.length ? ask(fetcher)
                                               : listing_pack(&fetcher->snapshot.bytes, &fetcher->listed,
                                                              DIRECTORIES_LISTED, true, &fetcher->error);
    if (fetcher->status >= 0)
        fetcher->status = snapshot_unpack(&fetcher->snapshot, &fetcher->error);
    return NULL;
}

void fetcher_start(struct fetcher *fetcher)
{
    int failure = pthread_create(&fetcher->thread, NULL, fetch, fetcher);
    fetcher->is_busy = !failure;
    if (failure)
        fetcher->status = error_set(&fetcher->error, failure, "cannot start a thread: %s", strerror(failure));
}

bool fetcher_wait(struct fetcher *fetcher, int64_t patience_ns)
{
    int64_t until_ns = clock_unix_ns() + patience_ns;
    struct timespec until = {(time_t)(until_ns / SECOND_NS), (long)(until_ns % SECOND_NS)};
    fetcher->is_busy = fetcher->is_busy && pthread_timedjoin_np(fetcher->thread, NULL, &until) != 0;
    return !fetcher->is_busy;
}

void fetcher_destroy(struct fetcher *fetcher)
{
    if (!fetcher_wait(fetcher, 200 * MILLISECOND_NS))
        return;
    source_close(fetcher->source);
    buffer_free(&fetcher->question);
    snapshot_free(&fetcher->snapshot);
    budget_free(NULL, fetcher);
}
