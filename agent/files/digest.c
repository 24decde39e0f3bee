#include "agent/files/digest.h"

#include <xxhash.h>

enum { GROWTH_PER_MARK = 16 }; /* the aggregator keeps marks, so this cannot change */

struct digest digest_make(struct budget *budget)
{
    struct digest digest = {.budget = budget, .state = XXH3_createState()};
    if (XXH3_64bits_reset(digest.state) != XXH_OK)
        abort(); /* as a budget does when the system refuses memory */
    return digest;
}

void digest_free(struct digest *digest)
{
    XXH3_freeState(digest->state);
    array_free(digest->budget, &digest->marks);
    *digest = (struct digest){0};
}

size_t digest_add_to_mark(struct digest *digest, struct text text)
{
    uint64_t unmarked = digest->next_mark_offset - MIN(digest->next_mark_offset, digest->offset);
    struct text rest = text_skip(text, (size_t)MIN(unmarked, text.length));
    const char *end = memchr(rest.bytes, '\n', rest.length);
    size_t length = end ? (size_t)(end + 1 - text.bytes) : text.length;
    XXH3_64bits_update(digest->state, text.bytes, length);
    digest->offset += length;
    if (end) {
        if (!digest->marks.count)
            digest->first_line_size = digest->offset;
        *array_push(digest->budget, &digest->marks) = (uint32_t)digest_hash(digest);
        digest->next_mark_offset = digest->offset + (digest->offset - digest->first_line_size) / GROWTH_PER_MARK;
    }
    return length;
}

void digest_add(struct digest *digest, struct text text)
{
    while (text.length)
        text = text_skip(text, digest_add_to_mark(digest, text));
}

uint64_t digest_hash(const struct digest *digest)
{
    return digest->state ? XXH3_64bits_digest(digest->state) : 0;
}
