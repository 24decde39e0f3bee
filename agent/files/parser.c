#include "agent/files/parser_steps.h"

#include <errno.h>

#include "agent/readers/text/lines.h"
#include "agent/readers/text/words.h"

#define CHUNK_SIZE (32 * KIB)
#define PAUSE_NS (500 * MILLISECOND_NS) /* without input, after which a reader is told to flush */

void parser_free(struct parser *parser)
{
    if (parser->reader)
        parser->head.format->destroy(parser->reader);
    byte_stream_close(parser->bytes);
    buffer_free(&parser->cut);
    buffer_free(&parser->row);
    buffer_free(&parser->opening);
    overhang_free(&parser->overhang);
    array_free(parser->input.budget, &parser->fingerprints.pending);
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

void parser_mute(struct parser *parser, bool muted)
{
    parser->input.muted = muted;
    batcher_mute(parser->input.batcher, muted);
}

static int begin(struct parser *parser, struct error *error)
{
    const struct head *head = &parser->head;
    int status = 0;
    while (status == 0 && parser->bytes_state == BYTES_FLOWING &&
           byte_stream_pending(parser->bytes).length < (head->format->grows ? head->row_end : HEAD_SIZE))
        status = fill(parser, error);
    if (head->length && text_hash(text_head(byte_stream_pending(parser->bytes), head->row_end), 0) != head->row_hash)
        return status < 0 ? status : -ESTALE;

    parser_mute(parser, head->is_continuation || parser->goal.offset > 0);
    batcher_select(parser->input.batcher, parser->input.job, parser->input.node);
    parser->input.preview = text_head(byte_stream_pending(parser->bytes), HEAD_SIZE);
    const struct overhang *overhang = &parser->overhang;
    parser->input.counted = (struct counted_records){overhang->marks.items, overhang->ids.items, overhang->marks.count,
                                                     overhang->ids.count};
    if ((head->is_continuation || !head->format->needs_header) && !parser->goal.offset)
        parser->input.sequence.awaited = parser->lead.next_id;
    parser->reader = head->format->create(&parser->input);
    status = head->is_continuation
                 ? head_supply_header(head->format, parser->reader, parser->input.budget, parser->header, error)
                 : 0;
    parser_mute(parser, parser->goal.offset > 0);
    return status < 0 ? status : PARSER_BUSY;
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

void parser_flush_reader_fully(struct parser *parser)
{
    struct error ignored;
    parser->input.pacer.due_ns = 0;
    while (!is_flushed(parser) && flush_reader(parser, &ignored) >= 0)
        continue;
}

void parser_keep_row(struct parser *parser, struct text row)
{
    parser->row.length = 0;
    buffer_append(&parser->row, row.bytes, row.length);
}

bool parser_takes_fingerprints(const struct parser *parser)
{
    return parser->fingerprints.directory && (!parser->input.muted || parser->fingerprints_replay);
}

/* Gives the reader one line or more. Returns how many it took, which is 0 if --pace holds the first back. */
static int feed_some(struct parser *parser, const struct text *lines, size_t count, struct error *error)
{
    const struct format *format = parser->head.format;
    struct input *input = &parser->input;
    size_t taken = format->lines && !input->pacer.enabled ? format->lines(parser->reader, lines, count) : 0;
    input->line += MAX(taken, 1);
    if (taken)
        return (int)taken;
    int status = format->line(parser->reader, lines[0], error);
    if (status < 0)
        return status;
    input->line -= input->pacer.due_ns != 0;
    return !input->pacer.due_ns;
}

/* Feeds the first lines of `text`, and takes them off it. Returns 1 if the reader can take more. */
static int feed_list(struct parser *parser, struct text *text, struct text *row, struct error *error)
{
    struct input *input = &parser->input;
    struct line_list list;
    line_list_fill(&list, *text);
    uint64_t lines_before = input->line;
    size_t fed = 0;
    int taken = 1;
    while (fed < list.count && !batcher_is_full(input->batcher) &&
           (taken = feed_some(parser, list.lines + fed, list.count - fed, error)) > 0) {
        *row = input->opens_record ? list.lines[fed] : *row;
        input->opens_record = false;
        fed += (size_t)taken;
    }
    for (size_t i = 0; parser_takes_fingerprints(parser) && i < fed; i++)
        fingerprints_add(&parser->fingerprints, lines_before + i,
                         (struct text){text->bytes + list.starts[i], list.starts[i + 1] - list.starts[i] - 1});
    byte_stream_consume(parser->bytes, list.starts[fed]);
    *text = text_skip(*text, list.starts[fed]);
    return taken < 0 ? taken : fed == list.count;
}

static int feed_lines(struct parser *parser, struct text text, struct error *error)
{
    if (parser->head.format->grows && (parser->cut.length || !whole_lines(text).length))
        return parser_complete_cut_line(parser, text, error);
    if (parser->head.format->grows)
        text = whole_lines(text);
    struct text row = {0};
    int status = 1;
    while (status > 0 && text.length)
        status = feed_list(parser, &text, &row, error);
    if (row.length)
        parser_keep_row(parser, row);
    return MIN(status, 0);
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
    text = parser_meet_lead(parser, text);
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
    if (offset == goal->offset && byte_stream_hash(parser->bytes) != goal->hash)
        return -ESTALE;
    bool must_flush = parser->flush_steps < goal->flush_steps && (parser->is_flushing || !parser->flush_steps);
    if (must_flush && offset == goal->flush_offset)
        return flush_reader(parser, error);
    if (offset == goal->offset) {
        parser_mute(parser, false);
        parser->draft = goal->draft;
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

    if (parser->bytes_state == BYTES_ENDED && parser_has_cut_line(parser))
        return parser->draft_seed && !is_flushed(parser) ? flush_reader(parser, error) : PARSER_CUT;
    int state = feed_or_fill(parser, UINT64_MAX, error);
    parser->input.has_ended = state == PARSER_ENDED && !parser->expects_more;
    bool has_paused =
        state == PARSER_STARVED && parser->head.format->grows && clock_monotonic_ns() - parser->fed_ns >= PAUSE_NS;
    return (state == PARSER_ENDED || has_paused) && !is_flushed(parser) ? flush_reader(parser, error) : state;
}

void parser_flush(struct parser *parser)
{
    if (parser_has_caught_up(parser) && parser->head.format->grows)
        parser_flush_reader_fully(parser);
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

bool parser_may_repeat_record(const struct parser *parser)
{
    bool has_one_record = parser->input.record.id == parser->head.record.id;
    return !parser->goal.offset && (parser->may_repeat_record || (parser->overhang.has_like_start && has_one_record));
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
                             .hash = byte_stream_hash(parser->bytes),
                             .flush_offset = parser->flush_offset,
                             .flush_steps = parser->flush_steps,
                             .is_flushed = is_flushed(parser),
                             .draft = parser->draft};
}
