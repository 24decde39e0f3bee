#include "agent/files/parser.h"

#include <errno.h>
#include <inttypes.h>

#include "agent/readers/text/words.h"

#define CHUNK_SIZE (32 * KIB)
#define PAUSE_NS (500 * MILLISECOND_NS) /* without input, after which a reader is told to flush */

void parser_free(struct parser *parser)
{
    if (parser->reader)
        parser->head.format->destroy(parser->reader);
    byte_stream_close(parser->bytes);
    buffer_free(&parser->cut);
    input_free(&parser->input);
}

static int fill(struct parser *parser, struct error *error)
{
    int state = byte_stream_fill(parser->bytes, error);
    if (state < 0)
        return state;
    parser->bytes_state = state == BYTES_STARVED && parser->is_last_look ? BYTES_ENDED : (enum byte_stream_state)state;
    return 0;
}

static int recognise(struct parser *parser, struct error *error)
{
    int status = fill(parser, error);
    struct text text = text_head(byte_stream_pending(parser->bytes), HEAD_SIZE);
    bool is_complete = status < 0 || text.length == HEAD_SIZE || parser->bytes_state == BYTES_ENDED;
    if (!is_complete && parser->bytes_state == BYTES_FLOWING)
        return PARSER_BUSY;
    struct error refusal;
    int found = head_find_format(&parser->head, parser->input.absolute_path, text, is_complete, &refusal);
    if (found == -ENOEXEC && status < 0)
        return status;
    if (found < 0)
        *error = refusal;
    return found < 0 ? found : found ? PARSER_BUSY : PARSER_STARVED;
}

static void mute(struct parser *parser, bool muted)
{
    parser->input.muted = muted;
    batcher_mute(parser->input.batcher, muted);
}

static int begin(struct parser *parser, struct error *error)
{
    const struct head *head = &parser->head;
    int status = 0;
    while (status == 0 && parser->bytes_state == BYTES_FLOWING &&
           byte_stream_pending(parser->bytes).length < head->length)
        status = fill(parser, error);
    if (head->length && text_hash(text_head(byte_stream_pending(parser->bytes), head->length), 0) != head->hash)
        return status < 0 ? status : -ESTALE;

    mute(parser, head->is_continuation || parser->goal.offset > 0);
    batcher_select(parser->input.batcher, parser->input.job, parser->input.node);
    parser->reader = head->format->create(&parser->input);
    status = head->is_continuation
                 ? head_supply_header(head->format, parser->reader, parser->input.budget, parser->header, error)
                 : 0;
    mute(parser, parser->goal.offset > 0);
    if (parser->input.has_multirow_records && !parser->input.muted) {
        batcher_add_loss(parser->input.batcher, LOSS_DUPLICATE, "dispatches that a rotation may have split in two", 1);
        log_limited(
            parser->input.log_limit,
            "%s: goes on without its header, so its first dispatch counts as two calls if it began in the file before",
            parser->input.path);
    }
    return status < 0 ? status : PARSER_BUSY;
}

/* -ESTALE is for changes in the file alone. */
static int reader_failed(int status)
{
    return status == -ESTALE ? -EINVAL : status;
}

static bool is_flushed(const struct parser *parser)
{
    return parser->flush_steps && !parser->is_flushing && parser->flush_offset == byte_stream_offset(parser->bytes);
}

static int flush_reader(struct parser *parser, struct error *error)
{
    int status = parser->head.format->flush ? parser->head.format->flush(parser->reader, error) : 0;
    if (status < 0)
        return reader_failed(status);
    bool is_put_off = status == 0 && parser->input.pacer.due_ns;
    if (!parser->is_flushing)
        parser->flush_steps = 0;
    parser->flush_offset = byte_stream_offset(parser->bytes);
    parser->flush_steps += !is_put_off;
    parser->is_flushing = status > 0 || is_put_off;
    return PARSER_BUSY;
}

static void flush_reader_fully(struct parser *parser)
{
    struct error ignored;
    parser->input.pacer.due_ns = 0;
    while (!is_flushed(parser) && flush_reader(parser, &ignored) >= 0)
        continue;
}

static int feed_part(struct parser *parser, enum line_part part, struct text text, struct error *error)
{
    struct input *input = &parser->input;
    struct text line = text;
    line_next(&text, &line);
    bool is_paced = input->pacer.enabled;
    input->pacer.enabled = input->has_row = input->has_bad_row = false;
    input->forgives = parser->expects_more && part == LINE_CUT;
    input->line_part = part;
    int status = parser->head.format->line(parser->reader, line, error);
    input->line_part = LINE_WHOLE;
    input->forgives = false;
    input->pacer.enabled = is_paced;
    return status;
}

static int feed_cut_line(struct parser *parser, struct text text, struct error *error)
{
    parser->input.line++;
    int status = feed_part(parser, LINE_CUT, text, error);
    parser->was_cut_counted = parser->input.has_row && !parser->input.has_bad_row;
    memset(buffer_reserve(&parser->cut, LINE_PADDING), 0, LINE_PADDING);
    parser->cut.length = LINE_PADDING;
    buffer_append(&parser->cut, text.bytes, text.length);
    byte_stream_consume(parser->bytes, text.length);
    return status;
}

/* The reader is flushed afterwards, which moves the flush offset past the line, so a later replay feeds it whole. */
static int complete_cut_line(struct parser *parser, struct text text, struct error *error)
{
    const char *end = memchr(text.bytes, '\n', text.length);
    size_t length = end ? (size_t)(end + 1 - text.bytes) : text.length;
    buffer_append(&parser->cut, text.bytes, length);
    memset(buffer_reserve(&parser->cut, LINE_PADDING), 0, LINE_PADDING);
    if (parser->was_cut_counted && !parser->input.muted && text.bytes[0] != '\n' && text.bytes[0] != '\r') {
        batcher_add_loss(parser->input.batcher, LOSS_DUPLICATE, "rows that were first sent half written", 1);
        log_limited(parser->input.log_limit,
                    "%s:%" PRIu64 ": was half written when it was sent; sums are now corrected, but a shortest time or "
                    "a name may stay as it was cut",
                    parser->input.path, parser->input.line);
    }
    int status = 0;
    if (parser->head.format->completes_lines || !parser->was_cut_counted)
        status = feed_part(parser, LINE_COMPLETED, text_skip(buffer_text(&parser->cut), LINE_PADDING), error);
    buffer_free(&parser->cut);
    byte_stream_consume(parser->bytes, length);
    flush_reader_fully(parser);
    return status;
}

static int feed_lines(struct parser *parser, struct text text, struct error *error)
{
    struct input *input = &parser->input;
    if (parser->cut.length)
        return complete_cut_line(parser, text, error);
    if (parser->head.format->grows && !text_ends_with(text, "\n")) {
        if (!whole_lines(text).length)
            return feed_cut_line(parser, text, error);
        text = whole_lines(text);
    }
    size_t length = text.length, left = length;
    int status = 0;
    for (struct text line; !batcher_is_full(input->batcher) && line_next(&text, &line); left = text.length) {
        input->line++;
        if ((status = parser->head.format->line(parser->reader, line, error)) < 0)
            break;
        if (input->pacer.due_ns) {
            input->line--;
            break;
        }
    }
    byte_stream_consume(parser->bytes, length - left);
    return status;
}

static int feed_chunk(struct parser *parser, struct text text, struct error *error)
{
    struct text chunk = text_head(text, CHUNK_SIZE);
    int status = parser->head.format->chunk ? parser->head.format->chunk(parser->reader, chunk, error) : 0;
    if (status == 0)
        byte_stream_consume(parser->bytes, chunk.length);
    return status;
}

static int feed(struct parser *parser, struct text text, struct error *error)
{
    if (!parser->head.format->grows && parser->flush_steps)
        return error_set(error, EEXIST, "it has grown since it was sent as a whole; --again counts all of it anew");
    if (!parser->input.muted)
        parser->fed_ns = clock_monotonic_ns();
    int status = parser->head.format->line ? feed_lines(parser, text, error) : feed_chunk(parser, text, error);
    return status < 0 ? reader_failed(status) : PARSER_BUSY;
}

/* Feeds buffered text to the reader, up to offset `stop`, or else reads more. */
static int feed_or_fill(struct parser *parser, uint64_t stop, struct error *error)
{
    uint64_t left = stop - byte_stream_offset(parser->bytes);
    struct text pending = byte_stream_pending(parser->bytes);
    struct text text = text_head(pending, (size_t)MIN(left, LINE_LENGTH_MAX));
    bool is_last = text.length == left || (parser->bytes_state == BYTES_ENDED && text.length == pending.length);
    if (parser->head.format->line && !is_last)
        text = whole_lines(text);
    if (text.length)
        return feed(parser, text, error);
    if (pending.length >= LINE_LENGTH_MAX) {
        parser->input.line++;
        return error_set(error, E2BIG, "the line is longer than 1 MiB; the rest is not read");
    }
    if (parser->bytes_state == BYTES_ENDED)
        return PARSER_ENDED;
    int status = fill(parser, error);
    if (status < 0)
        return status;
    if (parser->is_last_look && parser->bytes_state == BYTES_HOLED)
        return PARSER_ENDED;
    bool is_starved = parser->bytes_state == BYTES_STARVED || parser->bytes_state == BYTES_HOLED;
    return is_starved ? PARSER_STARVED : PARSER_BUSY;
}

static int replay(struct parser *parser, struct error *error)
{
    const struct bookmark *goal = &parser->goal;
    uint64_t offset = byte_stream_offset(parser->bytes);
    if (offset == goal->offset && digest_hash(byte_stream_digest(parser->bytes)) != goal->hash)
        return -ESTALE;
    bool must_flush = parser->flush_steps < goal->flush_steps && (parser->is_flushing || !parser->flush_steps);
    if (must_flush && offset == goal->flush_offset)
        return flush_reader(parser, error);
    if (offset == goal->offset) {
        mute(parser, false);
        return PARSER_BUSY;
    }
    int state = feed_or_fill(parser, must_flush ? goal->flush_offset : goal->offset, error);
    bool is_shorter = state == PARSER_ENDED || (state == PARSER_STARVED && parser->bytes_state != BYTES_HOLED);
    return is_shorter ? -ESTALE : state;
}

int parser_advance(struct parser *parser, struct error *error)
{
    if (!parser->head.format)
        return recognise(parser, error);
    if (!parser->reader)
        return begin(parser, error);
    if (parser->input.muted)
        return replay(parser, error);
    if (parser->input.pacer.due_ns && parser->input.pacer.due_ns > clock_monotonic_ns())
        return PARSER_PACED;
    parser->input.pacer.due_ns = 0;
    if (parser->is_flushing)
        return flush_reader(parser, error);

    struct text rest = byte_stream_pending(parser->bytes);
    if (parser->bytes_state == BYTES_ENDED && parser->head.format->grows && !parser->counts_cut_line && rest.length &&
        !memchr(rest.bytes, '\n', rest.length))
        return PARSER_CUT;
    int state = feed_or_fill(parser, UINT64_MAX, error);
    parser->input.has_ended = state == PARSER_ENDED && !parser->expects_more;
    bool has_paused =
        state == PARSER_STARVED && parser->head.format->grows && clock_monotonic_ns() - parser->fed_ns >= PAUSE_NS;
    return (state == PARSER_ENDED || has_paused) && !is_flushed(parser) ? flush_reader(parser, error) : state;
}

void parser_flush(struct parser *parser)
{
    if (parser_has_caught_up(parser) && parser->head.format->grows)
        flush_reader_fully(parser);
}

void parser_break_off(struct parser *parser)
{
    if (!parser_has_caught_up(parser) || !parser->head.format->grows)
        return;
    struct text rest = byte_stream_pending(parser->bytes);
    parser->expects_more = true; /* the rest of the line may come in a copy, or after the truncation */
    if (rest.length && !whole_lines(rest).length)
        feed_lines(parser, rest, &(struct error){{0}});
    flush_reader_fully(parser);
}

void parser_begin_last_look(struct parser *parser, bool expects_more)
{
    parser->is_last_look = true;
    parser->expects_more = expects_more;
    parser->input.pacer = (struct pacer){0};
}

bool parser_has_leftovers(const struct parser *parser)
{
    return byte_stream_pending(parser->bytes).length || parser->bytes_state == BYTES_HOLED;
}

bool parser_is_idle(const struct parser *parser)
{
    return !parser->reader || (is_flushed(parser) && parser->bytes_state != BYTES_HOLED);
}

bool parser_has_caught_up(const struct parser *parser)
{
    return parser->reader && !parser->input.muted;
}

struct bookmark parser_bookmark(struct parser *parser)
{
    if (!parser_has_caught_up(parser))
        return parser->goal;
    return (struct bookmark){.offset = byte_stream_offset(parser->bytes),
                             .hash = digest_hash(byte_stream_digest(parser->bytes)),
                             .flush_offset = parser->flush_offset,
                             .flush_steps = parser->flush_steps,
                             .is_flushed = is_flushed(parser)};
}
