#include "agent/files/overlap.h"

int overlap_open(struct overlap *overlap, struct budget *budget, const struct location *location, bool may_grow,
                 struct error *error)
{
    *overlap = (struct overlap){.digest = digest_make(budget)};
    return byte_stream_open(budget, &(struct byte_stream_options){.location = location, .may_grow = may_grow},
                            &overlap->bytes, error);
}

void overlap_close(struct overlap *overlap)
{
    byte_stream_close(overlap->bytes);
    digest_free(&overlap->digest);
    *overlap = (struct overlap){0};
}

/* Hashes up to the next mark, or the end of the line that gives the branch. False if that mark differs. */
static bool compare_some(struct overlap *overlap, const mark_list *marks, struct text text)
{
    struct digest *digest = &overlap->digest;
    const char *line_end = overlap->branch ? NULL : memchr(text.bytes, '\n', text.length);
    if (line_end)
        text.length = (size_t)(line_end + 1 - text.bytes);
    size_t index = digest->marks.count;
    byte_stream_consume(overlap->bytes, digest_add_to_mark(digest, text));
    if (line_end)
        overlap->branch = digest_hash(digest);
    if (digest->marks.count == index || index >= marks->count)
        return true;
    if (digest->marks.items[index] != marks->items[index])
        return false;
    overlap->shared = bookmark_settled_at(digest->offset, digest_hash(digest));
    overlap->branch = 0;
    return true;
}

int overlap_advance(struct overlap *overlap, const struct content *content, struct error *error)
{
    const struct digest *digest = &overlap->digest;
    const struct bookmark *bookmark = &content->bookmark;
    int state = byte_stream_fill(overlap->bytes, error);
    struct text text;
    while ((text = byte_stream_pending(overlap->bytes)).length && digest->offset < bookmark->offset)
        if (!compare_some(overlap, &content->marks,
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
        byte_stream_rest(overlap->bytes);
    return state == BYTES_FLOWING ? OVERLAP_BUSY
           : state == BYTES_HOLED ? OVERLAP_HOLED
           : has_arrived          ? OVERLAP_EQUAL
                                  : OVERLAP_SHORTER;
}
