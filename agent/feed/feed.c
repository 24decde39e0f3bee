#include "agent/feed/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define FLUSH_INTERVAL_NS (250 * MILLISECOND_NS)
#define QUIET_NS SECOND_NS /* for which a file that is written at exit must not change, to pass for complete */
#define CHEAP_REPLAY_SIZE MIB

void feeding_fail(struct feeding *feeding, const char *path, uint64_t line, const char *cause)
{
    feeding->outcome.status = EXIT_FAILED;
    if (line)
        log_limited(&feeding->file_limit, "%s:%" PRIu64 ": %s", path, line, cause);
    else
        log_limited(&feeding->file_limit, "%s: %s", path, cause);
}

struct feed *feed_create(struct feeding *feeding, const char *path, const char *absolute_path, bool is_pipe)
{
    struct feed *feed = budget_alloc(feeding->budget, sizeof *feed);
    feed->feeding = feeding;
    feed->is_pipe = is_pipe;
    feed->is_standard_input = !path;
    feed->path = text_copy(feeding->budget, text_of(path ? path : "standard input"));
    feed->absolute_path = text_copy(feeding->budget, text_of(absolute_path));
    return feed;
}

static struct trail_mark *mark_of(const struct feed *feed)
{
    return trail_mark_of(&feed->feeding->trail, feed->inode);
}

static void set_aside(struct feed *feed)
{
    if (!feed->reading)
        return;
    if (feed->inode)
        mark_of(feed)->holder = NULL;
    feed->inode = 0;
    feed->is_inherited = false;
    reading_free(feed->reading);
    budget_free(feed->feeding->budget, feed->reading);
    feed->reading = NULL;
}

static void end(struct feed *feed)
{
    set_aside(feed);
    stream_close(feed->stream);
    feed->stream = NULL;
    feed->state = FEED_ENDED;
}

void feed_destroy(struct feed *feed)
{
    end(feed);
    budget_free(feed->feeding->budget, feed->path);
    budget_free(feed->feeding->budget, feed->absolute_path);
    budget_free(feed->feeding->budget, feed);
}

static bool is_followed(const struct feed *feed)
{
    return feed->feeding->options.follow && !feed->is_pipe;
}

/* It opens the file, because on NFS only that brings its size up to date. False if it is gone. */
static bool update_stamp(struct feed *feed)
{
    int descriptor = open(feed->absolute_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    bool exists = (descriptor >= 0 ? fstat(descriptor, &status) : stat(feed->absolute_path, &status)) == 0;
    if (descriptor >= 0)
        close(descriptor);
    if (!exists)
        return false;
    struct stamp stamp = {status.st_ino, (uint64_t)status.st_size,
                          status.st_ctim.tv_sec * SECOND_NS + status.st_ctim.tv_nsec};
    if (memcmp(&stamp, &feed->stamp, sizeof stamp) != 0) {
        feed->stamp = stamp;
        feed->stamped_ns = clock_monotonic_ns();
        feed->is_examined = false;
    }
    return true;
}

static bool is_quiet(const struct feed *feed)
{
    return clock_monotonic_ns() - feed->stamped_ns >= QUIET_NS;
}

static int open_reading(const struct feed *feed, struct reading *reading, struct error *error)
{
    const struct feeding *feeding = feed->feeding;
    struct input input = feeding->input;
    input.batcher = feed->stream ? stream_batcher(feed->stream) : NULL;
    input.path = feed->path;
    input.absolute_path = feed->absolute_path;
    input.claims = feed->claims;
    input.turn = feed->turn;
    struct source_options options = {
        .path = feed->is_standard_input ? NULL
                : feed->is_pipe         ? feed->path
                                        : feed->absolute_path,
        .is_pipe = feed->is_pipe,
        .may_grow = is_followed(feed),
        .is_hashed = !feed->is_pipe && (feeding->options.shared || feeding->options.follow),
    };
    return reading_open(reading, &input, &options, feed->bookmark, error);
}

static int examine(struct feed *feed, struct error *error)
{
    struct reading reading;
    int status = open_reading(feed, &reading, error);
    while (status >= 0 && !reading.format)
        status = reading_advance(&reading, error);
    feed->kinship = reading.kinship;
    feed->grows = reading.format && reading.format->grows;
    reading_free(&reading);
    return status;
}

void feed_identify(struct feed *feed)
{
    if (feed->is_pipe) {
        feed->state = FEED_QUEUED;
        return;
    }
    update_stamp(feed);
    if (is_followed(feed) && feed->is_examined)
        return;
    struct error error;
    int status = examine(feed, &error);
    if (is_followed(feed) && !feed->grows && !is_quiet(feed))
        return;
    feed->is_examined = true;
    feed->state = status >= 0 ? FEED_QUEUED : is_followed(feed) ? FEED_UNKNOWN : FEED_ENDED;

    /* A folder holds summaries and much else beside what is read, and a followed file may not have begun yet. */
    bool is_expected = (status == -ENOEXEC && !feed->is_named) || (is_followed(feed) && status == -ENOENT) ||
                       (is_followed(feed) && !feed->stamp.size);
    if (status < 0 && !is_expected)
        feeding_fail(feed->feeding, feed->path, 0, error.text);
}

static void open_stream(struct feed *feed)
{
    const struct input *input = &feed->feeding->input;
    struct buffer identity = {.budget = feed->feeding->budget};
    if (!feed->is_pipe)
        buffer_printf(&identity, "%.*s%c%.*s%c%s", TEXT_ARGS(input->job), 0, TEXT_ARGS(input->node), 0,
                      feed->absolute_path);
    feed->stream = stream_open(feed->feeding->outbox, buffer_text(&identity));
    buffer_free(&identity);
}

bool feed_ask(struct feed *feed)
{
    if (!feed->stream)
        open_stream(feed);
    struct text position;
    if (stream_take_rewind(feed->stream, &position)) {
        set_aside(feed);
        feed->owed_offset = MAX(feed->owed_offset, feed->is_echo ? 0 : feed->bookmark.offset);
        feed->bookmark = bookmark_unpack(position);
        feed->was_sent_before = feed->bookmark.offset && feed->bookmark.sender != feed->feeding->sender;
        if (feed->was_sent_before && feed->feeding->options.again) {
            feed->bookmark = (struct bookmark){0};
            feed->was_sent_before = false;
        }
        if (feed->state != FEED_QUEUED)
            feed->state = FEED_READING;
        feed->has_answer = true;
    }
    feed->has_answer |= stream_is_ready(feed->stream);
    return feed->has_answer;
}

/* If the stream is not ready the batch stays open, and goes out when the stream is closed. */
static void send_batch(struct feed *feed, struct bookmark bookmark)
{
    bookmark.turn = feed->turn;
    bookmark.sender = feed->feeding->sender;
    feed->bookmark = bookmark;
    feed->was_sent_before = false;

    union packed_bookmark packed;
    struct error error;
    int64_t now_ns = clock_monotonic_ns();
    int status = stream_flush(feed->stream, now_ns, now_ns, bookmark_pack(bookmark, &packed), &error);
    if (status < 0 && status != -EAGAIN) {
        feeding_fail(feed->feeding, feed->path, 0, error.text);
        end(feed);
    }
}

static void flush(struct feed *feed)
{
    const struct batcher *batcher = stream_batcher(feed->stream);
    struct bookmark bookmark = feed->bookmark;
    bool has_news = batcher_record_count(batcher) || batcher_is_full(batcher);
    if (reading_has_caught_up(feed->reading)) {
        bookmark = reading_bookmark(feed->reading);
        has_news |= feed->is_inherited || !bookmarks_agree(bookmark, feed->bookmark);
        feed->is_inherited = feed->is_echo = false;
        if (feed->inode) {
            mark_of(feed)->bookmark = bookmark;
            mark_of(feed)->author = feed->order;
        }
    }
    feed->flushed_ns = clock_monotonic_ns();
    if (has_news)
        send_batch(feed, bookmark);
}

/* The file may never be seen again as it was, so all that the reader has had goes out first. */
static void let_go(struct feed *feed)
{
    if (!feed->reading)
        return;
    reading_settle(feed->reading);
    flush(feed);
    set_aside(feed);
}

static void count_outcome(struct feed *feed)
{
    struct feeder_outcome *outcome = &feed->feeding->outcome;
    if (feed->reading->input.rejected && outcome->status == EXIT_DONE)
        outcome->status = EXIT_REJECTED_INPUT;
    if (feed->reading->reader && !feed->is_counted) {
        feed->is_counted = true;
        outcome->files_read++;
    }
}

static bool is_short_of_memory(const struct feed *feed)
{
    const struct budget *budget = feed->feeding->budget;
    return budget && budget->limit && budget->used > budget->limit / 2;
}

/* Its reader has more to do even if the file stays as it is. */
static bool is_unsettled(const struct feed *feed)
{
    return feed->reading && !reading_is_idle(feed->reading);
}

/* Sets a resting file's reader aside if memory is short. */
static void make_room(struct feed *feed)
{
    if (!feed->reading || !is_short_of_memory(feed) || is_unsettled(feed))
        return;
    if (!stream_is_ready(feed->stream) && !batcher_is_empty(stream_batcher(feed->stream)))
        return;
    set_aside(feed);
    batcher_restart(stream_batcher(feed->stream));
}

/* The file has no more for now. One that is not followed keeps its stream until that is safe, to be able to rewind. */
static void finish(struct feed *feed, bool keep_reader)
{
    /* To make room, a reader need not wait for a pause, unless it would cost much to bring back. */
    if (!keep_reader || (is_short_of_memory(feed) && reading_bookmark(feed->reading).offset <= CHEAP_REPLAY_SIZE))
        reading_settle(feed->reading);
    flush(feed);
    if (feed->state == FEED_ENDED)
        return;
    if (feed->was_sent_before && keep_reader)
        log_limited(&feed->feeding->file_limit, "%s: was sent before, so nothing is added; --again counts it anew",
                    feed->path);
    feed->was_sent_before = false;

    if (is_followed(feed) && feed->grows && keep_reader)
        source_rest(feed->reading->source);
    else
        set_aside(feed);
    make_room(feed);
    feed->state = is_followed(feed) ? FEED_RESTING : FEED_DRAINING;
    feed->due_ns = clock_monotonic_ns() + feed->feeding->poll_interval_ns;
    if (feed->is_pipe)
        end(feed);
}

static void take_failure(struct feed *feed, int status, const struct error *error)
{
    if (is_followed(feed) && (status == -ENOENT || (status == -ESPIPE && !feed->is_inherited))) {
        if (feed->bookmark.offset < feed->owed_offset)
            feeding_fail(feed->feeding, feed->path, 0,
                         "the aggregator has lost rows of it, and they are no longer there");
        feed->owed_offset = 0;
    }
    if (status == -ESPIPE) {
        if (feed->is_inherited) {
            *mark_of(feed) = (struct trail_mark){0};
        } else {
            log_limited(&feed->feeding->file_limit, "%s: is not what was sent before, so it counts as a new file",
                        feed->path);
            feed->bookmark = (struct bookmark){0};
            feed->was_sent_before = false;
        }
        set_aside(feed);
        batcher_restart(stream_batcher(feed->stream));
    } else if (status == -ESTALE) {
        let_go(feed);
    } else {
        /* A followed file may be gone, or be in the middle of being written anew. */
        if (!is_followed(feed) || (status != -ENOENT && status != -ENOEXEC))
            feeding_fail(feed->feeding, feed->path, feed->reading->input.line, error->text);
        finish(feed, false);
    }
}

/* So that this name carries on too, should it be the first that a later agent meets. A bookmark of its own stays, since
 * the inode may have been another file's. */
static void keep_up_with_holder(struct feed *feed)
{
    struct bookmark bookmark = trail_mark_of(&feed->feeding->trail, feed->awaited_inode)->bookmark;
    if ((feed->bookmark.offset && !feed->is_echo && !feed->was_sent_before) ||
        bookmark.offset < feed->bookmark.offset || bookmarks_agree(bookmark, feed->bookmark))
        return;
    feed->is_echo = true;
    send_batch(feed, bookmark);
}

/* Whether it would let go at its next look. */
static bool has_lost_its_file(const struct feed *feed)
{
    struct stat status;
    return feed->state == FEED_RESTING && stream_is_ready(feed->stream) &&
           (stat(feed->absolute_path, &status) < 0 || status.st_ino != feed->stamp.inode);
}

/* Has a new reading go on from where the file was left under any other name. False while it is still read there. */
static bool pick_up_trail(struct feed *feed)
{
    uint64_t inode = source_inode(feed->reading->source);
    struct trail_mark *mark = trail_mark_of(&feed->feeding->trail, inode);
    if (mark->holder && has_lost_its_file(mark->holder))
        let_go(mark->holder);
    if (mark->holder) {
        feed->awaited_inode = inode;
        keep_up_with_holder(feed);
        return false;
    }
    mark->holder = feed;
    feed->inode = inode;
    bool is_own = mark->author == feed->order;
    if (!is_own)
        mark->heritage = mark->bookmark;
    /* At one offset, the last to read may have added what its reader held back. */
    feed->is_inherited = mark->heritage.offset && mark->heritage.offset >= feed->bookmark.offset + is_own;
    if (feed->is_inherited)
        feed->reading->goal = mark->heritage;
    return true;
}

static enum feed_activity wait_for_holder(struct feed *feed)
{
    set_aside(feed);
    feed->state = feed->state == FEED_ENDED ? FEED_ENDED : FEED_RESTING;
    feed->is_examined = false;
    feed->due_ns = clock_monotonic_ns() + feed->feeding->poll_interval_ns;
    return FEED_WAITING;
}

static enum feed_activity read_some(struct feed *feed)
{
    struct error error;
    int state = READING_BUSY;
    if (!feed->reading) {
        feed->reading = budget_alloc(feed->feeding->budget, sizeof *feed->reading);
        feed->flushed_ns = clock_monotonic_ns();
        feed->awaited_inode = 0;
        state = open_reading(feed, feed->reading, &error);
        if (state >= 0 && is_followed(feed) && !pick_up_trail(feed))
            return wait_for_holder(feed);
    } else {
        state = reading_advance(feed->reading, &error);
    }
    count_outcome(feed);
    if (feed->reading->format)
        feed->grows = feed->reading->format->grows;

    if (state < 0) {
        take_failure(feed, state, &error);
        return FEED_BUSY;
    }
    if (state == READING_ENDED || (state == READING_STARVED && !feed->is_pipe)) {
        finish(feed, true);
        return FEED_BUSY;
    }
    feed->due_ns = MIN(feed->flushed_ns + FLUSH_INTERVAL_NS,
                       state == READING_PACED ? feed->reading->input.pacer.due_ns : INT64_MAX);
    if (batcher_is_full(stream_batcher(feed->stream)) || clock_monotonic_ns() - feed->flushed_ns >= FLUSH_INTERVAL_NS) {
        flush(feed);
        return FEED_BUSY;
    }
    return state == READING_BUSY ? FEED_BUSY : FEED_WAITING;
}

/* A reader carries on only in a file that has just grown. After any other change, the file is read again up to the
 * bookmark, which shows whether it is still the same. */
static enum feed_activity rest(struct feed *feed)
{
    if (clock_monotonic_ns() < feed->due_ns)
        return FEED_WAITING;
    feed->due_ns = clock_monotonic_ns() + feed->feeding->poll_interval_ns;
    struct stamp before = feed->stamp;
    if (!update_stamp(feed) ||
        (!feed->is_examined && (feed->stamp.inode != before.inode || feed->stamp.size <= before.size)))
        let_go(feed);
    if (feed->state == FEED_ENDED)
        return FEED_WAITING;

    bool has_news = !feed->is_examined && (feed->grows || is_quiet(feed));
    if (has_news || is_unsettled(feed)) {
        feed->is_examined = true;
        feed->state = FEED_READING;
        return FEED_BUSY;
    }
    make_room(feed);
    return FEED_WAITING;
}

static enum feed_activity drain(struct feed *feed)
{
    feed->due_ns = INT64_MAX;
    if (stream_drain(feed->stream))
        end(feed);
    return FEED_WAITING;
}

enum feed_activity feed_step(struct feed *feed, int64_t deadline_ns)
{
    if (feed->state == FEED_ENDED)
        return FEED_WAITING;
    if (feed->state == FEED_QUEUED)
        feed->state = FEED_READING;
    feed_ask(feed);
    enum feed_activity activity = FEED_BUSY;
    do {
        if (feed->state == FEED_DRAINING)
            activity = drain(feed);
        else if (!stream_is_ready(feed->stream))
            activity = FEED_BLOCKED;
        else
            activity = feed->state == FEED_RESTING ? rest(feed) : read_some(feed);
    } while (activity == FEED_BUSY && feed->state != FEED_ENDED && clock_monotonic_ns() < deadline_ns);
    return activity;
}

void feed_stop(struct feed *feed)
{
    if (feed->awaited_inode && feed->stream)
        keep_up_with_holder(feed);
    let_go(feed);
    end(feed);
}
