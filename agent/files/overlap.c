#include "agent/files/overlap.h"

#include "agent/readers/text/words.h"

static int open_pass(struct overlap_pass *pass, struct budget *budget, const struct byte_stream_options *options,
                     struct error *error)
{
    pass->digest = digest_make(budget);
    return byte_stream_open(budget, options, &pass->bytes, error);
}

int overlap_open(struct overlap *overlap, struct budget *budget, const struct location *location, bool may_grow,
                 bool wants_exact_offset, struct error *error)
{
    *overlap = (struct overlap){.options = {.location = location, .may_grow = may_grow},
                                .wants_exact_offset = wants_exact_offset};
    return open_pass(&overlap->file, budget, &overlap->options, error);
}

void overlap_close(struct overlap *overlap)
{
    struct overlap_pass *passes[] = {&overlap->file, &overlap->origin, &overlap->twin};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        byte_stream_close(passes[i]->bytes);
        digest_free(&passes[i]->digest);
    }
}

static void note_shared(struct overlap_pass *pass)
{
    pass->shared = bookmark_flushed_at(pass->digest.offset, digest_hash(&pass->digest));
}

/* Advances the twin through the origin's next `text`, for as long as the two are equal. */
static void compare_twin(struct overlap *overlap, struct text text)
{
    struct overlap_pass *twin = &overlap->twin;
    while (text.length && !overlap->has_twin_ended && !overlap->has_twin_differed) {
        struct text own = text_head(byte_stream_pending(twin->bytes), text.length);
        if (!own.length) {
            int state = byte_stream_fill(twin->bytes, &(struct error){{0}});
            overlap->has_twin_ended = state != BYTES_FLOWING && !byte_stream_pending(twin->bytes).length;
            continue;
        }
        size_t length = memcmp(own.bytes, text.bytes, own.length) == 0 ? own.length : 0;
        while (length < own.length && own.bytes[length] == text.bytes[length])
            length++;
        struct text lines = whole_lines(text_head(own, length));
        digest_add(&twin->digest, lines);
        if (lines.length)
            note_shared(twin);
        digest_add(&twin->digest, text_skip(text_head(own, length), lines.length));
        byte_stream_consume(twin->bytes, length);
        overlap->has_twin_differed = length < own.length;
        text = text_skip(text, length);
    }
}

/* Hashes up to the next mark, or the end of the line that gives the branch. False if that mark differs. */
static bool compare_to_mark(struct overlap *overlap, struct overlap_pass *pass, const mark_list *marks,
                            struct text text)
{
    struct digest *digest = &pass->digest;
    bool is_file = pass == &overlap->file;
    const char *line_end = overlap->branch || !is_file ? NULL : memchr(text.bytes, '\n', text.length);
    if (line_end)
        text.length = (size_t)(line_end + 1 - text.bytes);
    size_t index = digest->marks.count;
    text.length = digest_add_to_mark(digest, text);
    byte_stream_consume(pass->bytes, text.length);
    if (!is_file)
        compare_twin(overlap, text);
    if (line_end) {
        overlap->branch = digest_hash(digest);
        overlap->branch_offset = digest->offset;
    }
    if (digest->marks.count == index || index >= marks->count)
        return true;
    if (digest->marks.items[index] != marks->items[index])
        return false;
    note_shared(pass);
    if (is_file)
        overlap->branch = 0;
    return true;
}

static int advance_pass(struct overlap *overlap, struct overlap_pass *pass, const struct content *content,
                        struct error *error)
{
    const struct digest *digest = &pass->digest;
    const struct bookmark *bookmark = &content->bookmark;
    int state = byte_stream_fill(pass->bytes, error);
    struct text text;
    while ((text = byte_stream_pending(pass->bytes)).length && digest->offset < bookmark->offset)
        if (!compare_to_mark(overlap, pass, &content->marks,
                             text_head(text, (size_t)MIN(bookmark->offset - digest->offset, SIZE_MAX))))
            return OVERLAP_DIFFERS;

    bool has_arrived = digest->offset == bookmark->offset;
    if (has_arrived && digest_hash(digest) != bookmark->hash)
        return OVERLAP_DIFFERS;
    if (has_arrived && (text.length || state == BYTES_HOLED))
        return OVERLAP_LONGER;
    if (state < 0)
        return state;
    if (state == BYTES_HOLED)
        byte_stream_rest(pass->bytes);
    return state == BYTES_FLOWING ? OVERLAP_BUSY
           : state == BYTES_HOLED ? OVERLAP_HOLED
           : has_arrived          ? OVERLAP_EQUAL
                                  : OVERLAP_SHORTER;
}

/* An origin that cannot be read, or is no longer the content, leaves the marks' verdict and its doubt. */
static int advance_origin(struct overlap *overlap, const struct content *content)
{
    overlap->origin_location.path = content->origin;
    int state = advance_pass(overlap, &overlap->origin, content, &(struct error){{0}});
    bool is_proved = state >= OVERLAP_EQUAL || overlap->origin.shared.offset > overlap->twin.digest.offset;
    if (!is_proved)
        return state == OVERLAP_BUSY ? OVERLAP_BUSY : (int)overlap->verdict;
    overlap->doubt_offset = 0;
    if (!overlap->has_twin_differed)
        return (int)overlap->verdict;
    overlap->file.shared = overlap->twin.shared;
    /* A growing file has no branch until the line that differs is whole. */
    return overlap->branch || !overlap->options.may_grow ? OVERLAP_DIFFERS : (int)overlap->verdict;
}

int overlap_advance(struct overlap *overlap, const struct content *content, struct error *error)
{
    if (overlap->verdict)
        return advance_origin(overlap, content);
    int state = advance_pass(overlap, &overlap->file, content, error);
    uint64_t offset = overlap->file.digest.offset;
    bool has_doubt = state == OVERLAP_SHORTER
                         ? offset > overlap->file.shared.offset
                         : state == OVERLAP_DIFFERS && overlap->branch && offset > overlap->branch_offset;
    if (!has_doubt || !overlap->wants_exact_offset)
        return state;
    overlap->doubt_offset = offset;
    overlap->verdict = (enum overlap_state)state;
    overlap->origin_location = (struct location){.path = content->origin, .descriptor = -1};
    byte_stream_rest(overlap->file.bytes);
    struct budget *budget = content->table->budget;
    bool can_compare = content->origin && strcmp(content->origin, overlap->options.location->path) != 0 &&
                       open_pass(&overlap->origin, budget,
                                 &(struct byte_stream_options){.location = &overlap->origin_location}, error) == 0 &&
                       open_pass(&overlap->twin, budget, &overlap->options, error) == 0;
    return can_compare ? OVERLAP_BUSY : state;
}
