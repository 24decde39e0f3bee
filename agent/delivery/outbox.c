#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "agent/delivery/downgrade.h"
#include "agent/delivery/spool.h"
#include "base/log.h"
#include "base/random.h"

struct outbox *outbox_create(struct budget *budget, size_t spool_size)
{
    struct outbox *outbox = budget_alloc(budget, sizeof *outbox);
    outbox->budget = outbox->frame.budget = budget;
    outbox->spool_size = spool_size;
    return outbox;
}

struct outbox *outbox_create_direct(struct budget *budget, deliver_function *deliver, void *context)
{
    struct outbox *outbox = outbox_create(budget, SIZE_MAX);
    outbox->deliver = deliver;
    outbox->context = context;
    return outbox;
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    while (outbox->streams.count)
        stream_destroy(outbox->streams.items[outbox->streams.count - 1]);
    array_free(outbox->budget, &outbox->streams);
    array_free(outbox->budget, &outbox->lookups);
    buffer_free(&outbox->frame);
    budget_free(outbox->budget, outbox);
}

void outbox_set_rules(struct outbox *outbox, struct word_list rules)
{
    outbox->rules = rules;
}

bool outbox_is_done(const struct outbox *outbox)
{
    return outbox->streams.count == 0 && outbox->lookups.count == 0;
}

bool outbox_is_direct(const struct outbox *outbox)
{
    return outbox->deliver;
}

struct stream *outbox_find(struct outbox *outbox, struct text key)
{
    array_each (stream, &outbox->streams)
        if (!(*stream)->status && text_is(key, (*stream)->key))
            return *stream;
    return NULL;
}

void outbox_give_up(struct outbox *outbox, int status, const char *cause)
{
    outbox->has_given_up = true;
    array_each (stream, &outbox->streams)
        stream_fail(*stream, status, cause);
    if (outbox->lookups.count && !outbox->status)
        outbox->status = error_set(&outbox->failure, -status, "%s", cause);
}

static void keep_position(struct position *kept, struct text position)
{
    assert(position.length <= POSITION_SIZE_MAX);
    kept->size = position.length;
    if (position.length)
        memcpy(kept->bytes, position.bytes, position.length);
}

static struct text position_text(const struct position *position)
{
    return (struct text){position->bytes, position->size};
}

struct stream *stream_open(struct outbox *outbox, struct text key)
{
    struct stream *stream = budget_alloc(outbox->budget, sizeof *stream);
    stream->outbox = outbox;
    stream->batcher = batcher_create(outbox->budget);
    batcher_set_rules(stream->batcher, outbox->rules);
    if (outbox->deliver)
        batcher_keep_local(stream->batcher, outbox->budget && outbox->budget->limit ? outbox->budget->limit : 32 * MIB);
    stream->is_resumable = key.length && !outbox->deliver;
    stream->has_start = !stream->is_resumable;
    stream->note.budget = stream->alias.budget = outbox->budget;
    if (stream->is_resumable)
        snprintf(stream->key, sizeof stream->key, "%.*s", TEXT_ARGS(key));
    else
        snprintf(stream->key, sizeof stream->key, "%016" PRIx64 "%016" PRIx64, random_number(), random_number());
    *array_push(outbox->budget, &outbox->streams) = stream;
    if (outbox->has_given_up)
        stream_fail(stream, -ETIMEDOUT, "the aggregator could not be reached");
    outbox_wake(outbox);
    return stream;
}

void stream_destroy(struct stream *stream)
{
    struct outbox *outbox = stream->outbox;
    struct stream **streams = outbox->streams.items;
    size_t index = --outbox->streams.count;
    while (streams[index] != stream)
        index--;
    memmove((void *)&streams[index], (void *)&streams[index + 1],
            (outbox->streams.count - index) * sizeof(struct stream *));
    stream_release(stream, UINT64_MAX);
    batcher_destroy(stream->batcher);
    buffer_free(&stream->note);
    buffer_free(&stream->alias);
    budget_free(outbox->budget, stream->failure);
    budget_free(outbox->budget, stream);
}

struct batcher *stream_batcher(struct stream *stream)
{
    return stream->batcher;
}

static void replace_unless_empty(struct buffer *buffer, struct text text)
{
    if (text.length)
        buffer->length = 0;
    buffer_append(buffer, text.bytes, text.length);
}

void stream_annotate(struct stream *stream, struct text note, struct text alias)
{
    assert(note.length <= NOTE_SIZE_MAX && alias.length <= STREAM_KEY_LENGTH_MAX);
    replace_unless_empty(&stream->note, note);
    replace_unless_empty(&stream->alias, alias);
}

void stream_mark_draft(struct stream *stream, uint64_t draft, uint64_t withdraws)
{
    stream->draft = draft ? draft : stream->draft;
    stream->withdraws = withdraws ? withdraws : stream->withdraws;
}

void stream_release(struct stream *stream, uint64_t sequence)
{
    while (stream->first && stream->first->sequence <= sequence) {
        struct spooled *batch = stream->first;
        stream->first = batch->next;
        if (stream->unsent == batch)
            stream->unsent = batch->next;
        stream->outbox->spooled_size -= sizeof *batch + batch->size;
        budget_free(stream->outbox->budget, batch);
    }
    stream->released = MAX(stream->released, MIN(sequence, stream->sealed));
}

void stream_fail(struct stream *stream, int status, const char *cause)
{
    struct outbox *outbox = stream->outbox;
    if (stream->status)
        return;
    stream->status = status;
    stream->failure = text_copy(outbox->budget, text_of(cause));
    stream_release(stream, UINT64_MAX);
    if (!outbox->status)
        outbox->status = error_set(&outbox->failure, -status, "%s", cause);
}

void stream_supersede(struct stream *stream, const char *cause)
{
    int outbox_status = stream->outbox->status;
    stream_fail(stream, -EBUSY, cause);
    if (stream->is_resumable && (!stream_is_closed(stream) || !stream->has_sealed || stream->applied >= stream->sealed))
        stream->outbox->status = outbox_status;
}

bool stream_is_superseded(const struct stream *stream)
{
    return stream->status == -EBUSY;
}

/* A stream resumes only from a position that is in a checkpoint, since its source may later be unable to rewind. */
static bool has_safe_start(const struct stream *stream)
{
    return stream->has_start && stream->released >= stream->start;
}

bool stream_poll_rewind(struct stream *stream, struct text *position)
{
    if (!stream->must_rewind || !has_safe_start(stream))
        return false;
    stream->must_rewind = stream->is_held = stream->is_draining = false;
    stream->draft = stream->withdraws = 0;
    buffer_free(&stream->note);
    batcher_restart(stream->batcher);
    *position = position_text(&stream->start_position);
    return true;
}

bool stream_is_ready(const struct stream *stream)
{
    /* A failed stream is ready, so that its source flushes and learns of the failure. */
    return stream->status ||
           (stream->has_start && !stream->must_rewind && stream->outbox->spooled_size < stream->outbox->spool_size);
}

static void spool(struct stream *stream, struct text frame)
{
    struct spooled *batch = budget_resize(stream->outbox->budget, NULL, sizeof *batch + frame.length);
    *batch = (struct spooled){.sequence = stream->sealed, .size = frame.length};
    memcpy(batch->frame, frame.bytes, frame.length);
    *(stream->first ? &stream->last->next : &stream->first) = batch;
    stream->last = batch;
    if (!stream->unsent)
        stream->unsent = batch;
    stream->outbox->spooled_size += sizeof *batch + batch->size;
    outbox_wake(stream->outbox);
}

static void downgrade(struct stream *stream, struct spooled *batch)
{
    struct outbox *outbox = stream->outbox;
    outbox->frame.length = 0;
    batch_downgrade((struct text){batch->frame, batch->size}, &outbox->frame);
    assert(outbox->frame.length <= batch->size);
    outbox->spooled_size -= batch->size - outbox->frame.length;
    batch->size = outbox->frame.length;
    memcpy(batch->frame, outbox->frame.bytes, batch->size);
}

static void seal(struct stream *stream, struct batcher *batcher)
{
    struct outbox *outbox = stream->outbox;
    struct batch_header header = {
        .stream = text_of(stream->key),
        .sequence = ++stream->sealed,
        .from_ns = stream->held_from_ns,
        .to_ns = stream->held_to_ns,
        .merged = stream->is_held_merged,
        .position = position_text(&stream->held_position),
        .note = buffer_text(&stream->note),
        .alias = buffer_text(&stream->alias),
        .draft = stream->draft,
        .withdraws = stream->withdraws,
    };
    if (stream->draft)
        batcher_renew_names(batcher); /* a device that it names is withdrawn with it */
    stream->draft = stream->withdraws = 0;
    stream->is_held = false;
    stream->has_sealed = true;
    stream->records += batcher_record_count(batcher);
    if (stream->is_aggregator_old)
        stream->downgraded_generation = batcher_generation(batcher);
    bool is_downgraded =
        batcher_needs_downgrade(batcher) && stream->downgraded_generation == batcher_generation(batcher);
    outbox->frame.length = 0;
    batcher_seal(batcher, &header, &outbox->frame);
    buffer_free(&stream->note);
    buffer_free(&stream->alias);

    struct error error;
    int status = 0;
    if (outbox->deliver)
        status = outbox->deliver(outbox->context, buffer_text(&outbox->frame), &error);
    else if (outbox->frame.length > FRAME_SIZE_MAX)
        status = error_set(&error, EMSGSIZE, "a batch of %zu bytes is more than the %zu that an aggregator takes",
                           outbox->frame.length, FRAME_SIZE_MAX);
    else
        spool(stream, buffer_text(&outbox->frame));
    if (status < 0)
        stream_fail(stream, status, error.text);
    else if (is_downgraded)
        downgrade(stream, stream->last);
}

static void hold(struct stream *stream, int64_t from_ns, int64_t to_ns, struct text position)
{
    stream->is_held_merged = stream->is_held && stream->held_from_ns < stream->held_to_ns;
    if (!stream->is_held_merged)
        stream->held_from_ns = from_ns;
    stream->held_to_ns = to_ns;
    keep_position(&stream->held_position, position);
    stream->is_held = true;
}

int stream_flush(struct stream *stream, int64_t from_ns, int64_t to_ns, struct text position, struct error *error)
{
    hold(stream, from_ns, to_ns, position);
    if (!stream_is_ready(stream))
        return error_set(error, EAGAIN, "the aggregator has yet to take earlier batches");
    if (!stream->status)
        seal(stream, stream->batcher);
    return stream->status ? error_set(error, -stream->status, "%s", stream->failure) : 0;
}

bool stream_drain(struct stream *stream)
{
    if (!stream->is_draining)
        outbox_wake(stream->outbox);
    stream->is_draining = true;
    return stream->status || stream->outbox->deliver || (!stream->must_rewind && stream->released >= stream->sealed);
}

static void fail_to_rewind(struct stream *stream)
{
    stream_fail(stream, -ESTALE, "the aggregator lost part of a file that had been read; send it again for the rest");
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    struct outbox *outbox = stream->outbox;
    if ((!stream->has_start || stream->must_rewind) && (stream->is_held || stream->has_sealed))
        fail_to_rewind(stream);
    if (stream->is_held && !stream->status)
        seal(stream, stream->batcher);
    batcher_destroy(stream->batcher);
    stream->batcher = NULL;
    if (outbox->deliver)
        stream_destroy(stream);
    outbox_wake(outbox);
}

/* Whether the batches in the spool follow on from what the aggregator holds, ids included. */
static bool can_resend(const struct stream *stream, const struct opened *opened)
{
    uint64_t applied = opened->marks.applied;
    if (!has_safe_start(stream) || applied < stream->released || applied > stream->sealed)
        return false;
    bool is_at_start =
        applied == stream->start && text_equals(opened->position, position_text(&stream->start_position));
    bool is_at_end = stream_is_closed(stream) && applied == stream->sealed &&
                     text_equals(opened->position, position_text(&stream->held_position));
    return opened->same_session || is_at_start || is_at_end;
}

static void start_from(struct stream *stream, const struct opened *opened)
{
    stream_release(stream, UINT64_MAX);
    stream->has_start = true;
    stream->start = stream->sealed = opened->marks.applied;
    stream->released = opened->marks.durable;
    stream->records = opened->records;
    keep_position(&stream->start_position, opened->position);
}

/* Restarts a stream whose batches were lost. The spool refers to ids in them, so it is dropped too. */
static void start_with_loss(struct stream *stream, const struct opened *opened)
{
    struct batcher *batcher = stream->batcher ? stream->batcher : batcher_create(stream->outbox->budget);
    uint64_t records = stream->records + batcher_record_count(batcher);
    uint64_t lost = records - MIN(records, opened->records);
    if (opened->marks.applied < stream->loss_sequence)
        lost += stream->loss_count;
    bool has_restarted = opened->marks.applied < stream->released;
    const char *cause = has_restarted ? "the aggregator restarted without them in its checkpoint"
                                      : "the aggregator was short of memory, and gave their agent up while it was away";
    if (lost)
        log_say("%" PRIu64 " records are lost: %s", lost, cause);
    else
        log_say("the aggregator %s; no records are lost",
                has_restarted ? "restarted without this agent's latest batches in its checkpoint"
                              : "was short of memory, and gave this agent up while it was away");
    start_from(stream, opened);
    batcher_restart(batcher);
    batcher_add_loss(batcher, LOSS_LOST, cause, lost);
    stream->is_held = false;
    int64_t now_ns = clock_monotonic_ns();
    hold(stream, now_ns, now_ns, TEXT(""));
    seal(stream, batcher);
    stream->loss_sequence = stream->sealed;
    stream->loss_count = lost;
    if (stream_is_closed(stream))
        batcher_destroy(batcher);
}

/* After an old aggregator, a new one gets stacks only once the batcher has defined its names again. */
static void adapt_to_aggregator(struct stream *stream, const struct opened *opened)
{
    struct batcher *batcher = stream->batcher;
    stream->is_aggregator_old = !opened->takes_stacks;
    for (struct spooled *batch = stream->first; batch && stream->is_aggregator_old; batch = batch->next)
        downgrade(stream, batch);
    if (batcher && stream->is_aggregator_old)
        stream->downgraded_generation = batcher_generation(batcher);
    else if (batcher && stream->downgraded_generation == batcher_generation(batcher))
        batcher_renew_names(batcher);
}

void stream_resume(struct stream *stream, const struct opened *opened)
{
    adapt_to_aggregator(stream, opened);
    if (can_resend(stream, opened)) {
        stream->unsent = stream->first;
        while (stream->unsent && stream->unsent->sequence <= opened->marks.applied)
            stream->unsent = stream->unsent->next;
    } else if (!stream->is_resumable) {
        start_with_loss(stream, opened);
    } else if (stream_is_closed(stream) && stream->has_sealed) {
        fail_to_rewind(stream);
    } else {
        start_from(stream, opened);
        stream->must_rewind = true;
    }
}

struct lookup *lookup_start(struct outbox *outbox, struct text key)
{
    struct lookup *lookup = budget_alloc(outbox->budget, sizeof *lookup);
    lookup->outbox = outbox;
    lookup->texts.budget = outbox->budget;
    snprintf(lookup->key, sizeof lookup->key, "%.*s", TEXT_ARGS(key));
    *array_push(outbox->budget, &outbox->lookups) = lookup;
    outbox_wake(outbox);
    return lookup;
}

static struct text keep_text(struct buffer *texts, struct text text)
{
    struct text kept = {buffer_reserve(texts, text.length), text.length};
    buffer_append(texts, text.bytes, text.length);
    return kept;
}

void outbox_answer(struct outbox *outbox, const struct found *found)
{
    array_each (each, &outbox->lookups) {
        struct lookup *lookup = *each;
        if (lookup->is_answered || !lookup->is_asked || !text_is(found->key, lookup->key))
            continue;
        buffer_reserve(&lookup->texts, found->stream.length + found->position.length + found->note.length);
        lookup->found = *found;
        lookup->found.key = text_of(lookup->key);
        lookup->found.stream = keep_text(&lookup->texts, found->stream);
        lookup->found.position = keep_text(&lookup->texts, found->position);
        lookup->found.note = keep_text(&lookup->texts, found->note);
        lookup->is_answered = true;
    }
}

bool lookup_answer(const struct lookup *lookup, struct found *found)
{
    *found = lookup->found;
    return lookup->is_answered || lookup->outbox->deliver || lookup->outbox->has_given_up;
}

void lookup_end(struct lookup *lookup)
{
    if (!lookup)
        return;
    struct outbox *outbox = lookup->outbox;
    array_each (each, &outbox->lookups)
        if (*each == lookup)
            *each = outbox->lookups.items[--outbox->lookups.count];
    buffer_free(&lookup->texts);
    budget_free(outbox->budget, lookup);
}
