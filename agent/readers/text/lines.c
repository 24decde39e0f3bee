#include "agent/readers/text/lines.h"

#include "agent/readers/text/blocks.h"
#include "agent/readers/text/words.h"

/* Each of these writes the offsets that follow line feeds, and returns how many. It stops at LINES_AT_ONCE_MAX or up to
 * a block later. */
static size_t find_ends_portably(struct text text, uint32_t *ends)
{
    size_t count = 0;
    for (const char *at = text.bytes;
         count < LINES_AT_ONCE_MAX && (at = memchr(at, '\n', (size_t)(text_end(text) - at)));)
        ends[count++] = (uint32_t)(++at - text.bytes);
    return count;
}

#ifdef __x86_64__
AVX2 static size_t find_ends_with_avx2(struct text text, uint32_t *ends)
{
    size_t count = 0;
    for (size_t at = 0; at < text.length && count < LINES_AT_ONCE_MAX; at += BLOCK_SIZE) {
        uint64_t feeds = match_with_avx2(text.bytes + at, '\n');
        do {
            ends[count] = (uint32_t)(at + _tzcnt_u64(feeds) + 1);
            count += feeds != 0;
        } while (__builtin_expect((feeds &= feeds - 1) != 0, false));
    }
    while (count && ends[count - 1] > text.length)
        count--;
    return count;
}
#endif

static size_t find_ends(struct text text, uint32_t *ends)
{
#ifdef __x86_64__
    if (has_avx2())
        return find_ends_with_avx2(text, ends);
#endif
    return find_ends_portably(text, ends);
}

void line_list_fill(struct line_list *list, struct text text)
{
    uint32_t ends[LINES_AT_ONCE_MAX + BLOCK_SIZE], start = 0;
    size_t count = find_ends(text, ends);
    count = MIN(count, LINES_AT_ONCE_MAX);
    if (count == 0 && text.length)
        ends[count++] = (uint32_t)text.length + 1; /* a last line without a line feed */
    for (size_t i = 0; i < count; start = ends[i++]) {
        list->starts[i] = start;
        list->lines[i] = line_strip((struct text){text.bytes + start, ends[i] - 1 - start});
    }
    list->starts[count] = MIN(start, (uint32_t)text.length);
    list->count = count;
}
