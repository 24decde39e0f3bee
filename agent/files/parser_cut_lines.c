/* A parser at a line that is cut: by the end of its file, or by a rotation that left its start in the file before. */
#include "agent/files/parser_steps.h"

#include "agent/readers/text/words.h"

static struct text cut_line(const struct parser *parser)
{
    return parser->cut.length ? text_skip(buffer_text(&parser->cut), LINE_PADDING) : TEXT("");
}

static void extend_cut_line(struct parser *parser, struct text text)
{
    if (!parser->cut.length)
        memset(buffer_reserve(&parser->cut, LINE_PADDING), 0, LINE_PADDING);
    parser->cut.length = MAX(parser->cut.length, LINE_PADDING);
    buffer_append(&parser->cut, text.bytes, text.length);
    memset(buffer_reserve(&parser->cut, LINE_PADDING), 0, LINE_PADDING);
}

/* How a reader would take the line if it came next. */
static struct first_row try_line(const struct parser *parser, struct text line)
{
    struct buffer above = {.budget = parser->input.budget};
    if (parser->head.format->needs_header)
        buffer_append(&above, parser->header.bytes, parser->header.length);
    buffer_append(&above, parser->row.bytes, parser->row.length);
    struct first_row row = head_find_first_row(&parser->input, parser->head.format, buffer_text(&above), line);
    buffer_free(&above);
    return row;
}

/* Gives the reader a line that the file before has counted. */
static void replay_line(struct parser *parser, struct text line)
{
    struct error ignored;
    struct input *input = &parser->input;
    bool was_muted = input->muted;
    parser_mute(parser, true);
    head_supply_header(parser->head.format, parser->reader, input->budget, line, &ignored);
    parser->head.format->flush(parser->reader, &ignored);
    parser_mute(parser, was_muted);
    if (input->opens_record)
        parser_keep_row(parser, line);
    input->opens_record = false;
}

/* Whether the file begins with the rest of the lead's cut line. If so, that is then in `cut`. */
static bool join_lead(struct parser *parser, struct text first_line)
{
    const struct seam *lead = &parser->lead;
    if (!parser->head.is_continuation &&
        (parser->head.format->needs_header || try_line(parser, first_line).line.length))
        return false;
    extend_cut_line(parser, lead->cut);
    extend_cut_line(parser, first_line);
    if (try_line(parser, cut_line(parser)).has_fault) {
        buffer_free(&parser->cut);
        return false;
    }
    parser->cut.length -= first_line.length;
    parser->lead_length = lead->cut.length;
    parser->draft = lead->draft;
    return true;
}

/* Puts the reader where the file before left off. */
static void apply_lead(struct parser *parser, struct text first_line)
{
    const struct seam *lead = &parser->lead;
    struct id_ranges *ids = parser->input.dispatch_ids;
    bool holds_records = lead->row.length && parser->head.format->flush;
    if (ids && parser->head.is_continuation && lead->ids.length) {
        array_extend(ids->budget, &ids->ranges, lead->ids.length / sizeof *ids->ranges.items);
        memcpy(ids->ranges.items, lead->ids.bytes, ids->ranges.count * sizeof *ids->ranges.items);
    }
    if (holds_records)
        replay_line(parser, lead->row);
    if (lead->cut.length && !join_lead(parser, first_line) && (holds_records || ids))
        replay_line(parser, lead->cut);
    /* Ids start again under every header, so without a time a dispatch goes on only if it was not the first. */
    struct record_mark last = parser->input.record;
    parser->has_inherited_record = record_marks_join(last, parser->head.record) &&
                                   (parser->head.is_continuation || !last.part || last.id != lead->first_id);
    parser->may_repeat_record = record_marks_join(last, parser->head.record) && !parser->has_inherited_record;
    parser->input.is_after_header = !parser->head.is_continuation && !parser->has_inherited_record;
}

struct text parser_meet_lead(struct parser *parser, struct text text)
{
    const struct head *head = &parser->head;
    uint64_t offset = byte_stream_offset(parser->bytes);
    uint64_t first_row_offset = head->format->needs_header && !head->is_continuation ? parser->header.length : 0;
    bool has_lead = parser->lead.row.length || parser->lead.cut.length;
    if (parser->has_had_lead || !head->format->grows || (!has_lead && !head->is_continuation))
        return text;
    if (offset < first_row_offset)
        return text_head(text, (size_t)(first_row_offset - offset));
    parser->has_had_lead = true;
    struct text first_line = text_between(text.bytes, find_byte(text.bytes, text_end(text), '\n'));
    if (has_lead)
        apply_lead(parser, first_line);
    if (head->is_continuation && !parser->lead_length && try_line(parser, first_line).has_fault)
        buffer_append(&parser->opening, first_line.bytes, first_line.length);
    return text;
}

static void take_fingerprint_of_cut_line(struct parser *parser)
{
    if (!parser_takes_fingerprints(parser))
        return;
    fingerprints_add(&parser->fingerprints, parser->input.line, text_skip(cut_line(parser), parser->lead_length));
    fingerprints_write(&parser->fingerprints);
}

/* Moves `text`, as far as its line goes, to `cut`. Returns whether the line is then whole. */
static bool take_cut_line(struct parser *parser, struct text text)
{
    size_t length = (size_t)(find_byte(text.bytes, text_end(text), '\n') - text.bytes);
    extend_cut_line(parser, text_head(text, length));
    take_fingerprint_of_cut_line(parser);
    byte_stream_consume(parser->bytes, MIN(length + 1, text.length));
    return length < text.length;
}

static int feed_cut_line(struct parser *parser, bool is_muted, struct error *error)
{
    struct input *input = &parser->input;
    struct text rest = cut_line(parser), line = rest;
    bool was_muted = input->muted, is_paced = input->pacer.enabled;
    line_next(&rest, &line);
    input->line++;
    input->pacer.enabled = false;
    parser_mute(parser, was_muted || is_muted);
    int status = parser->head.format->line(parser->reader, line, error);
    if (is_muted && !was_muted)
        parser_flush_reader_fully(parser);
    parser_mute(parser, was_muted);
    input->pacer.enabled = is_paced;
    return status < 0 ? reader_failed(status) : 0;
}

/* The first release counted a good start of a line for good, with no draft. */
static bool is_counted_for_good(const struct parser *parser)
{
    return parser->cut.length && !parser->draft && !parser->input.muted &&
           !try_line(parser, cut_line(parser)).has_fault;
}

int parser_complete_cut_line(struct parser *parser, struct text text, struct error *error)
{
    bool is_counted = is_counted_for_good(parser);
    if (!take_cut_line(parser, text))
        return 0;
    /* A piece that went on from the draft has its dispatch among its ids, but has left the counting to this line. */
    size_t id_count = parser->input.counted.id_count;
    parser->input.counted.id_count = parser->draft ? 0 : id_count;
    int status = feed_cut_line(parser, is_counted, error);
    parser->input.counted.id_count = id_count;
    if (parser->input.opens_record)
        parser_keep_row(parser, cut_line(parser));
    parser->input.opens_record = false;
    parser->withdraws = parser->input.muted ? 0 : parser->draft;
    parser->draft = parser->lead_length = 0;
    buffer_free(&parser->cut);
    return status;
}

bool parser_has_cut_line(const struct parser *parser)
{
    struct text rest =
        parser_has_caught_up(parser) && parser->head.format->grows ? byte_stream_pending(parser->bytes) : TEXT("\n");
    return (rest.length || parser->cut.length) && !memchr(rest.bytes, '\n', rest.length);
}

/* Adds what the next piece began with, if that makes a good row. Returns its length. */
static size_t add_ending(struct parser *parser)
{
    struct text ending = buffer_text(&parser->overhang.ending);
    extend_cut_line(parser, ending);
    if (!ending.length || !try_line(parser, cut_line(parser)).has_fault)
        return ending.length;
    parser->cut.length -= ending.length;
    return 0;
}

int parser_read_cut_line(struct parser *parser, struct error *error)
{
    struct input *input = &parser->input;
    struct text rest = parser_meet_lead(parser, byte_stream_pending(parser->bytes));
    bool is_counted = !rest.length || is_counted_for_good(parser); /* the reader still claims its counters */
    take_cut_line(parser, rest);
    input->forgives = parser->expects_more;
    input->is_cut = true;
    size_t ending_length = is_counted ? 0 : add_ending(parser);
    int status = feed_cut_line(parser, is_counted, error);
    parser->cut.length -= ending_length;
    input->is_cut = input->forgives = false;
    if (!parser->draft_seed) {
        buffer_free(&parser->cut);
    } else if (!is_counted) {
        /* A file without stamps and its compressed form may both send the line, so a draft replaces its like. */
        uint64_t draft = (parser->draft_seed ^ byte_stream_hash(parser->bytes)) | 1;
        parser->withdraws = parser->draft ? parser->draft : draft;
        parser->draft = draft;
        input->has_ended = !parser->expects_more;
        parser_flush_reader_fully(parser);
        parser->flush_steps = UINT64_MAX; /* a replay flushes without the line, which may take more steps */
    }
    return status;
}

struct seam parser_tail(const struct parser *parser)
{
    enum { RANGE_COUNT_MAX = 256 };
    struct seam tail = {.row = buffer_text(&parser->row),
                        .cut = cut_line(parser),
                        .draft = parser->draft,
                        .first_id = parser->head.record.id};
    tail.next_id = parser->input.sequence.has_gap ? 0 : parser->input.sequence.next;
    const struct id_ranges *ids = parser->input.dispatch_ids;
    size_t count = ids ? MIN(ids->ranges.count, RANGE_COUNT_MAX) : 0;
    if (count)
        tail.ids = (struct text){(const char *)(ids->ranges.items + ids->ranges.count - count),
                                 count * sizeof *ids->ranges.items};
    return tail;
}
