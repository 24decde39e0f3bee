#include "agent/feed/reading.h"

#include <errno.h>

#include "agent/readers/lines.h"
#include "base/clock.h"

#define HEAD_SIZE (256 * KIB)
#define BARE_RETURNS "its lines end in a carriage return alone; convert it with tr '\\r' '\\n'"
#define CHUNK_SIZE (32 * KIB)
#define PAUSE_NS (500 * MILLISECOND_NS) /* without input, after which a reader is told to settle */

int reading_open(struct reading *reading, const struct input *input, const struct source_options *options,
                 struct bookmark goal, struct error *error)
{
    *reading = (struct reading){.input = *input, .options = *options, .goal = goal};

    /* Whether the file can grow depends on its format. */
    struct source_options whole = *options;
    whole.may_grow = false;
    return source_open(input->budget, &whole, &reading->source, error);
}

void reading_free(struct reading *reading)
{
    if (reading->reader)
        reading->format->destroy(reading->reader);
    source_release(reading->source);
    input_free(&reading->input);
    *reading = (struct reading){0};
}

static int fill(struct reading *reading, struct error *error)
{
    int state = source_fill(reading->source, error);
    if (state < 0)
        return state;
    reading->source_state = (enum source_state)state;
    return 0;
}

static struct text whole_lines(struct text text)
{
    const char *last = text.length ? memrchr(text.bytes, '\n', text.length) : NULL;
    return text_head(text, last ? (size_t)(last + 1 - text.bytes) : 0);
}

static struct preview preview_of(const char *path, struct text head)
{
    const char *slash = strrchr(path, '/');
    struct text name = text_of(slash ? slash + 1 : path);
    if (text_ends_with(name, ".gz"))
        name.length -= strlen(".gz");
    if (text_starts_with(head, BYTE_ORDER_MARK))
        head = text_skip(head, strlen(BYTE_ORDER_MARK));
    return (struct preview){.path = path, .name = name, .head = head};
}

/* Files that are one step away from being readable, by how they start. */
static const struct {
    const char *mark, *advice;
} near_misses[] = {
    {"PERFILE2", "this is perf's own data; pipe it in: perf script -i FILE | perfweir report -"},
    {"PK\3\4", "this is a zip archive or a spreadsheet; unpack it, or save the sheet as CSV"},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it in: zstdcat FILE | perfweir report -"},
    {"\3757zXZ", "it is compressed with xz; pipe it in: xzcat FILE | perfweir report -"},
    {"BZh9", "it is compressed with bzip2; pipe it in: bzcat FILE | perfweir report -"},
};

/* Without a line feed the whole file would pass for a header with no rows. */
static bool has_bare_returns(struct text head)
{
    return head.length && !memchr(head.bytes, '\n', head.length) && memchr(head.bytes, '\r', head.length - 1);
}

static int refuse(struct text head, struct error *error)
{
    if (!head.length)
        return error_set(error, ENOEXEC, "it is empty");
    for (size_t i = 0; i < COUNT_OF(near_misses); i++)
        if (text_starts_with(head, near_misses[i].mark))
            return error_set(error, ENOEXEC, "%s", near_misses[i].advice);
    if (has_bare_returns(head) && !memchr(head.bytes, '\0', head.length))
        return error_set(error, ENOEXEC, BARE_RETURNS);
    struct buffer list = {0};
    format_list(&list);
    error_format(error, "this is none of the formats that perfweir reads: %s", buffer_string(&list));
    buffer_free(&list);
    return -ENOEXEC;
}

static int recognise(struct reading *reading, struct error *error)
{
    int status = fill(reading, error);
    struct text head = text_head(source_pending(reading->source), HEAD_SIZE);
    bool is_complete = status < 0 || head.length == HEAD_SIZE || reading->source_state == SOURCE_ENDED;
    if (!is_complete && reading->source_state == SOURCE_FLOWING)
        return READING_BUSY;

    struct preview preview = preview_of(reading->input.absolute_path, is_complete ? head : whole_lines(head));
    const struct format *format = format_find(&preview);
    if (!format)
        return status < 0 ? status : is_complete ? refuse(head, error) : READING_STARVED;
    if (format->line && has_bare_returns(head))
        return error_set(error, EINVAL, BARE_RETURNS);
    if (format->lacks)
        return error_set(error, ENOTSUP, "this is %s, which needs a build of perfweir with %s; or profile to CSV",
                         format->title, format->lacks);
    reading->format = format;
    if (format->relate)
        reading->kinship = format->relate(&preview);
    return READING_BUSY;
}

static void mute(struct reading *reading, bool muted)
{
    reading->input.muted = muted;
    batcher_mute(reading->input.batcher, muted);
}

static int begin(struct reading *reading, struct error *error)
{
    if (reading->options.may_grow && reading->format->grows) {
        reading->options.inode = source_inode(reading->source);
        source_release(reading->source);
        reading->source_state = SOURCE_FLOWING;
        int status = source_open(reading->input.budget, &reading->options, &reading->source, error);
        if (status < 0)
            return status;
    }
    mute(reading, reading->goal.offset > 0);
    batcher_select(reading->input.batcher, reading->input.job, reading->input.node);
    reading->reader = reading->format->create(&reading->input);
    return READING_BUSY;
}

/* What the reader took once it takes again, so a failure during the replay shows another file. */
static int reader_failed(const struct reading *reading, int status)
{
    return reading->input.muted ? -ESPIPE : status == -ESPIPE || status == -ESTALE ? -EINVAL : status;
}

static bool is_settled(const struct reading *reading)
{
    return reading->settle_steps && !reading->is_settling && reading->settle_offset == source_offset(reading->source);
}

static int settle(struct reading *reading, struct error *error)
{
    int status = reading->format->settle ? reading->format->settle(reading->reader, error) : 0;
    if (status < 0)
        return reader_failed(reading, status);
    bool is_put_off = status == 0 && reading->input.pacer.due_ns;
    if (!reading->is_settling)
        reading->settle_steps = 0;
    reading->settle_offset = source_offset(reading->source);
    reading->settle_steps += !is_put_off;
    reading->is_settling = status > 0 || is_put_off;
    return READING_BUSY;
}

static int take_lines(struct reading *reading, struct text text, struct error *error)
{
    struct input *input = &reading->input;
    size_t length = text.length, left = length;
    int status = 0;
    for (struct text line; !batcher_is_full(input->batcher) && line_next(&text, &line); left = text.length) {
        input->line++;
        if ((status = reading->format->line(reading->reader, line, error)) < 0)
            break;
        if (input->pacer.due_ns) {
            input->line--;
            break;
        }
    }
    source_consume(reading->source, length - left);
    return status;
}

static int take_chunk(struct reading *reading, struct text text, struct error *error)
{
    struct text chunk = text_head(text, CHUNK_SIZE);
    int status = reading->format->chunk ? reading->format->chunk(reading->reader, chunk, error) : 0;
    if (status == 0)
        source_consume(reading->source, chunk.length);
    return status;
}

static int take(struct reading *reading, struct text text, struct error *error)
{
    if (!reading->format->grows && reading->settle_steps)
        return error_set(error, EEXIST, "it has grown since it was sent as a whole; --again counts all of it anew");
    if (!reading->input.muted)
        reading->taken_ns = clock_monotonic_ns();
    int status = reading->format->line ? take_lines(reading, text, error) : take_chunk(reading, text, error);
    return status < 0 ? reader_failed(reading, status) : READING_BUSY;
}

/* Hands over what can be, up to the offset `stop`, or else reads more. */
static int take_or_fill(struct reading *reading, uint64_t stop, struct error *error)
{
    uint64_t left = stop - source_offset(reading->source);
    struct text pending = source_pending(reading->source);
    struct text text = text_head(pending, (size_t)MIN(left, LINE_LENGTH_MAX));
    bool is_last = text.length == left || (reading->source_state == SOURCE_ENDED && text.length == pending.length);
    if (reading->format->line && !is_last)
        text = whole_lines(text);
    if (text.length)
        return take(reading, text, error);
    if (pending.length >= LINE_LENGTH_MAX) {
        reading->input.line++;
        return reader_failed(reading, error_set(error, E2BIG, "the line is longer than 1 MiB; the rest is not read"));
    }
    if (reading->source_state == SOURCE_ENDED)
        return READING_ENDED;
    int status = fill(reading, error);
    if (status < 0)
        return status;
    bool is_starved = reading->source_state == SOURCE_STARVED || reading->source_state == SOURCE_HOLED;
    return is_starved ? READING_STARVED : READING_BUSY;
}

static int replay(struct reading *reading, struct error *error)
{
    const struct bookmark *goal = &reading->goal;
    uint64_t offset = source_offset(reading->source);
    if (offset == goal->offset && source_hash(reading->source) != goal->hash)
        return -ESPIPE;
    bool must_settle = reading->settle_steps < goal->settle_steps && (reading->is_settling || !reading->settle_steps);
    if (must_settle && offset == goal->settle_offset)
        return settle(reading, error);
    if (offset == goal->offset) {
        mute(reading, false);
        return READING_BUSY;
    }
    int state = take_or_fill(reading, must_settle ? goal->settle_offset : goal->offset, error);
    bool is_shorter = state == READING_ENDED || (state == READING_STARVED && reading->source_state != SOURCE_HOLED);
    return is_shorter ? -ESPIPE : state;
}

int reading_advance(struct reading *reading, struct error *error)
{
    if (!reading->format)
        return recognise(reading, error);
    if (!reading->reader)
        return begin(reading, error);
    if (reading->input.muted)
        return replay(reading, error);
    if (reading->input.pacer.due_ns && reading->input.pacer.due_ns > clock_monotonic_ns())
        return READING_PACED;
    reading->input.pacer.due_ns = 0;
    if (reading->is_settling)
        return settle(reading, error);

    int state = take_or_fill(reading, UINT64_MAX, error);
    reading->input.has_ended = state == READING_ENDED;
    bool has_paused =
        state == READING_STARVED && reading->format->grows && clock_monotonic_ns() - reading->taken_ns >= PAUSE_NS;
    return (state == READING_ENDED || has_paused) && !is_settled(reading) ? settle(reading, error) : state;
}

void reading_settle(struct reading *reading)
{
    if (!reading_has_caught_up(reading) || !reading->format->grows)
        return;
    struct error ignored;
    reading->input.pacer.due_ns = 0;
    while (!is_settled(reading) && settle(reading, &ignored) >= 0)
        continue;
}

bool reading_is_idle(const struct reading *reading)
{
    return !reading->reader || (is_settled(reading) && reading->source_state != SOURCE_HOLED);
}

bool reading_has_caught_up(const struct reading *reading)
{
    return reading->reader && !reading->input.muted;
}

struct bookmark reading_bookmark(struct reading *reading)
{
    if (!reading_has_caught_up(reading))
        return reading->goal;
    return (struct bookmark){.offset = source_offset(reading->source),
                             .hash = source_hash(reading->source),
                             .settle_offset = reading->settle_offset,
                             .settle_steps = reading->settle_steps};
}
