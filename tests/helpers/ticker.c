/* A live source that outruns its spool in a moment: a real outbox and uplink, fed every 5 ms until standard input ends.
 * Each record is 1 ns. It prints for how many ticks the spool has been full, and at the end the number of records.
 *
 * usage: ticker ENDPOINT SPOOL_BYTES */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "agent/delivery/uplink.h"
#include "base/log.h"
#include "proto/exit_status.h"
#include "proto/net/loop.h"

enum { THREAD_COUNT = 16, TICK_MS = 5 };

struct ticker {
    struct uplink *uplink;
    struct stream *stream;
    int64_t flushed_ns;
    uint64_t records, held_ticks;
    int status;
};

static void add_records(struct ticker *ticker)
{
    struct batcher *batcher = stream_batcher(ticker->stream);
    batcher_select(batcher, TEXT("ticks"), TEXT("node"));
    for (uint32_t tid = 1; tid <= THREAD_COUNT; tid++, ticker->records++) {
        struct thread_record record = {.thread = batcher_thread(batcher, &(struct thread){.pid = 1, .tid = tid}),
                                       .site = batcher_site(batcher, &(struct site){.name = TEXT("tick")}),
                                       .weight = 1};
        batcher_add_thread(batcher, &record);
    }
}

static void on_tick(uv_timer_t *timer)
{
    struct ticker *ticker = timer->data;
    struct error error;
    int64_t now_ns = clock_monotonic_ns();
    add_records(ticker);
    if (stream_flush(ticker->stream, ticker->flushed_ns, now_ns, TEXT(""), &error) != -EAGAIN)
        ticker->held_ticks = 0;
    else
        printf("held %" PRIu64 "\n", ++ticker->held_ticks);
    ticker->flushed_ns = now_ns;
    if (poll(&(struct pollfd){.events = POLLIN}, 1, 0) > 0) {
        stream_close(ticker->stream);
        handle_drop(timer);
    }
}

static void on_change(void *context)
{
    struct ticker *ticker = context;
    struct error error;
    if (!uplink_is_finished(ticker->uplink))
        return;
    ticker->status = uplink_result(ticker->uplink, &error);
    if (ticker->status < 0)
        log_say("%s", error.text);
    uplink_destroy(ticker->uplink);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_USAGE;
    setlinebuf(stdout);
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct error error;
    struct outbox *outbox = outbox_create(NULL, strtoul(argv[2], NULL, 10));
    struct ticker ticker = {.stream = stream_open(outbox, TEXT("")), .flushed_ns = clock_monotonic_ns()};
    struct uplink_options options = {argv[1], 60 * SECOND_NS, .is_live = true, .on_change = on_change, &ticker};
    ticker.uplink = uplink_create(&loop, NULL, outbox, &options, &error);
    uv_timer_start(loop_timer(&loop, &ticker), on_tick, TICK_MS, TICK_MS);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    outbox_destroy(outbox);
    printf("records %" PRIu64 "\n", ticker.records);
    return ticker.status < 0 ? EXIT_FAILED : EXIT_DONE;
}
