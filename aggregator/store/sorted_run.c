#include "aggregator/store/sorted_run.h"

#include <assert.h>

#include "aggregator/store/lanes.h"
#include "base/memory.h"

enum { WIDTH_BITS = 7, WIDE_CODE = 4, MASK_FIRST = 1 << 3, MASK_SINGLE = 2 << 3, NEW_SCALE = 1 << 5 };

/* A sorted run ends in this many zeros, so that a header can be read before it is known to fit. */
enum { HEADER_SIZE_MAX = 48 };

/* Without prefetching ahead of the cursor, a snapshot of 10,000 nodes takes about 5% longer. */
enum { READ_AHEAD_SIZE = 4 * CACHE_LINE_SIZE };

#define NO_KEY UINT64_MAX

struct sorted_run *sorted_run_share(struct sorted_run *sorted_run)
{
    if (sorted_run)
        sorted_run->references++;
    return sorted_run;
}

void sorted_run_release(struct budget *budget, struct sorted_run *sorted_run)
{
    if (sorted_run && --sorted_run->references == 0)
        budget_free(budget, sorted_run);
}

static inline uint64_t read_varint(const uint8_t **at)
{
    uint64_t value = *(*at)++;
    if (value < 0x80)
        return value;
    value &= 0x7f;
    for (unsigned shift = 7; shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

void sorted_run_prefetch(const struct sorted_run *sorted_run)
{
    if (sorted_run)
        memory_prefetch(sorted_run, 0, READ_AHEAD_SIZE);
}

struct sorted_run_cursor sorted_run_begin(const struct sorted_run *sorted_run)
{
    return sorted_run
               ? (struct sorted_run_cursor){sorted_run->bytes, sorted_run->bytes + sorted_run->size, {.scale = 1}}
               : (struct sorted_run_cursor){0};
}

__attribute__((always_inline)) static inline bool read_row(struct sorted_run_cursor *cursor)
{
    const uint8_t *at = cursor->at;
    struct packed_row *row = &cursor->row;
    if (at == cursor->end)
        return false;
    memory_prefetch(at, READ_AHEAD_SIZE, READ_AHEAD_SIZE + 2 * CACHE_LINE_SIZE);
    uint64_t upper = (row->key >> KEY_SITE_SHIFT) + read_varint(&at);
    row->key = upper << KEY_SITE_SHIFT | read_varint(&at) << KEY_BLOCK_SHIFT;
    unsigned flags = *at++;
    if (flags & MASK_FIRST) {
        row->mask = first_lanes(*at++ % LANE_COUNT + 1U);
    } else if (flags & MASK_SINGLE) {
        row->mask = UINT64_C(1) << *at++ % LANE_COUNT;
    } else {
        row->mask = column_at((struct column){at, sizeof row->mask}, 0);
        at += sizeof row->mask;
    }
    if (flags & NEW_SCALE)
        row->scale = read_varint(&at);

    bool is_wide = (flags & WIDTH_BITS) >= WIDE_CODE;
    row->count = (size_t)__builtin_popcountll(row->mask);
    row->low = (struct column){at, is_wide ? 8 : 1U << (flags & WIDTH_BITS)};
    size_t size = row->count * row->low.width;
    if (at > cursor->end || size << is_wide > (size_t)(cursor->end - at))
        return false;
    row->high = (struct column){at + size, is_wide ? 8 : 0};
    cursor->at = at + (size << is_wide);
    return true;
}

VECTORISED bool sorted_run_next(struct sorted_run_cursor *cursor)
{
    return read_row(cursor);
}

static void spill(struct sorted_run_writer *writer)
{
    if (!writer->spilled.length)
        buffer_append(&writer->spilled, &(struct sorted_run){0}, sizeof(struct sorted_run));
    buffer_append(&writer->spilled, writer->recent, writer->recent_size);
    writer->recent_size = 0;
}

void sorted_run_expect(struct sorted_run_writer *writer, size_t least, size_t most)
{
    if (least > sizeof writer->recent)
        memory_will_be_filled(buffer_reserve(&writer->spilled, sizeof(struct sorted_run) + most + HEADER_SIZE_MAX),
                              least);
}

/* Writes a row's header and points at the room for its values. */
static uint8_t *begin_row(struct sorted_run_writer *writer, uint64_t key, uint64_t mask, uint64_t scale, size_t count,
                          unsigned width)
{
    assert(writer->cells == 0 || key > writer->key);
    if (writer->cells == 0)
        writer->scale = 1;
    if (writer->recent_size + HEADER_SIZE_MAX + count * width > sizeof writer->recent)
        spill(writer);
    uint8_t *start = writer->recent + writer->recent_size;
    uint8_t *at = put_varint(start, (key >> KEY_SITE_SHIFT) - (writer->key >> KEY_SITE_SHIFT));
    at = put_varint(at, (key & ((UINT64_C(1) << KEY_SITE_SHIFT) - 1)) >> KEY_BLOCK_SHIFT);
    uint8_t *flags = at++;
    *flags = (uint8_t)__builtin_ctz(width);
    if (mask == first_lanes(count)) {
        *flags |= MASK_FIRST;
        *at++ = (uint8_t)(count - 1);
    } else if (count == 1) {
        *flags |= MASK_SINGLE;
        *at++ = (uint8_t)__builtin_ctzll(mask);
    } else {
        mask = htole64(mask);
        memcpy(at, &mask, sizeof mask);
        at += sizeof mask;
    }
    if (scale != writer->scale) {
        *flags |= NEW_SCALE;
        at = put_varint(at, scale);
    }
    writer->key = key;
    writer->scale = scale;
    writer->cells += count;
    writer->recent_size += (size_t)(at - start) + count * width;
    return at;
}

void sorted_run_write_packed(struct sorted_run_writer *writer, const struct packed_row *row)
{
    unsigned width = row->low.width + row->high.width;
    memcpy(begin_row(writer, row->key, row->mask, row->scale, row->count, width), row->low.bytes, row->count * width);
}

VECTORISED void sorted_run_write_values(struct sorted_run_writer *writer, uint64_t key, uint64_t mask,
                                        const uint64_t *values)
{
    size_t count = (size_t)__builtin_popcountll(mask);
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= values[i];
    unsigned width = column_width_for(bits);
    column_narrow(values, count, width, begin_row(writer, key, mask, 1, count, width));
}

/* Dividing by a number that is known to divide is a shift and one multiplication. */
static void prepare_division(struct sorted_run_writer *writer, uint64_t divisor)
{
    uint64_t odd = divisor >> __builtin_ctzll(divisor);
    writer->divisor = divisor;
    writer->inverse = odd;
    for (int round = 0; round < 5; round++) /* Newton's method doubles the right bits, from three */
        writer->inverse *= 2 - odd * writer->inverse;
}

static bool write_if_wide(struct sorted_run_writer *writer, const struct row *row)
{
    uint64_t low[LANE_COUNT], high[LANE_COUNT], bits = 0;
    size_t count = 0;
    each_lane (lane, row->mask) {
        low[count] = row->low[lane];
        bits |= high[count++] = row->high[lane];
    }
    if (!bits)
        return false;
    uint8_t *values = begin_row(writer, row->key, row->mask, 1, count, 16);
    column_narrow(low, count, 8, values);
    column_narrow(high, count, 8, values + 8 * count);
    return true;
}

VECTORISED void sorted_run_write(struct sorted_run_writer *writer, const struct row *row)
{
    if (!row->mask || (row->is_wide && write_if_wide(writer, row)))
        return;
    if (row->scale != writer->divisor)
        prepare_division(writer, row->scale);
    uint64_t values[LANE_COUNT], bits = 0, inverse = writer->inverse;
    int shift = __builtin_ctzll(row->scale);
    size_t count = 0;
    if (row->mask == UINT64_MAX)
        for (; count < LANE_COUNT; count++)
            bits |= values[count] = (row->low[count] >> shift) * inverse;
    else
        each_lane (lane, row->mask)
            bits |= values[count++] = (row->low[lane] >> shift) * inverse;
    unsigned width = column_width_for(bits);
    column_narrow(values, count, width, begin_row(writer, row->key, row->mask, row->scale, count, width));
}

struct sorted_run *sorted_run_finish(struct sorted_run_writer *writer)
{
    if (writer->cells == 0) {
        buffer_free(&writer->spilled);
        return NULL;
    }
    size_t spilled_size = writer->spilled.length ? writer->spilled.length - sizeof(struct sorted_run) : 0;
    size_t size = spilled_size + writer->recent_size;
    struct sorted_run *sorted_run =
        budget_resize(writer->spilled.budget, writer->spilled.bytes, sizeof *sorted_run + size + HEADER_SIZE_MAX);
    *sorted_run = (struct sorted_run){.references = 1, .cells = writer->cells, .size = size};
    memcpy(sorted_run->bytes + spilled_size, writer->recent, writer->recent_size);
    memset(sorted_run->bytes + size, 0, HEADER_SIZE_MAX);
    return sorted_run;
}

struct sorted_run *sorted_run_load(struct budget *budget, struct text bytes,
                                   bool (*accept)(void *context, const struct packed_row *row), void *context)
{
    struct sorted_run *sorted_run = budget_alloc(budget, sizeof *sorted_run + bytes.length + HEADER_SIZE_MAX);
    *sorted_run = (struct sorted_run){.references = 1, .size = bytes.length};
    if (bytes.length)
        memcpy(sorted_run->bytes, bytes.bytes, bytes.length);

    struct sorted_run_cursor cursor = sorted_run_begin(sorted_run);
    bool valid = true;
    for (uint64_t previous = 0; valid && sorted_run_next(&cursor); previous = cursor.row.key) {
        const struct packed_row *row = &cursor.row;
        valid = row->mask && row->scale && (sorted_run->cells == 0 || row->key > previous) && accept(context, row);
        sorted_run->cells += row->count;
    }
    if (valid && cursor.at == cursor.end)
        return sorted_run;
    sorted_run_release(budget, sorted_run);
    return NULL;
}

__attribute__((always_inline)) static inline void advance(struct sorted_run_cursor *cursor)
{
    if (!read_row(cursor))
        cursor->row.key = NO_KEY;
}

/* Writes the cursor's row, and those that follow it with keys below `limit`. Their bytes need no change. */
__attribute__((always_inline)) static inline void copy_rows(struct sorted_run_writer *writer,
                                                            struct sorted_run_cursor *cursor, uint64_t limit)
{
    sorted_run_write_packed(writer, &cursor->row);
    const uint8_t *start = cursor->at, *end = start;
    for (advance(cursor); cursor->row.key < limit; advance(cursor)) {
        end = cursor->at;
        writer->key = cursor->row.key;
        writer->scale = cursor->row.scale;
        writer->cells += cursor->row.count;
    }
    size_t size = (size_t)(end - start);
    if (writer->recent_size + size > sizeof writer->recent) {
        spill(writer);
        buffer_append(&writer->spilled, start, size);
    } else {
        memcpy(writer->recent + writer->recent_size, start, size);
        writer->recent_size += size;
    }
}

VECTORISED void sorted_run_absorb(struct budget *budget, struct sorted_run **sorted_run, struct sorted_run *other)
{
    if (!*sorted_run || !other) {
        *sorted_run = other ? other : *sorted_run;
        return;
    }
    struct sorted_run_writer writer = {.spilled.budget = budget};
    sorted_run_expect(&writer, MAX((*sorted_run)->size, other->size), (*sorted_run)->size + other->size);
    struct sorted_run_cursor a = sorted_run_begin(*sorted_run), b = sorted_run_begin(other);
    advance(&a);
    advance(&b);
    while (a.row.key != NO_KEY || b.row.key != NO_KEY) {
        if (a.row.key != b.row.key) {
            copy_rows(&writer, a.row.key < b.row.key ? &a : &b, MAX(a.row.key, b.row.key));
            continue;
        }
        struct row row;
        row_begin(&row, a.row.key, a.row.scale);
        row_add_packed(&row, &a.row);
        row_add_packed(&row, &b.row);
        sorted_run_write(&writer, &row);
        advance(&a);
        advance(&b);
    }
    sorted_run_release(budget, *sorted_run);
    sorted_run_release(budget, other);
    *sorted_run = sorted_run_finish(&writer);
}

void merge_reset(struct merge *merge)
{
    merge->cursors.count = 0;
    merge->key = NO_KEY;
}

void merge_add(struct merge *merge, const struct sorted_run *sorted_run)
{
    struct sorted_run_cursor cursor = sorted_run_begin(sorted_run);
    if (sorted_run_next(&cursor))
        *array_push(merge->budget, &merge->cursors) = cursor;
}

VECTORISED bool merge_next(struct merge *merge)
{
    uint64_t smallest = NO_KEY;
    array_each (cursor, &merge->cursors) {
        if (cursor->row.key == merge->key)
            advance(cursor);
        smallest = MIN(smallest, cursor->row.key);
    }
    merge->key = smallest;
    return smallest != NO_KEY;
}

__attribute__((always_inline)) static inline void add_counts(uint32_t *restrict counts, const struct packed_row *packed)
{
    sixteen_bytes room[LANE_COUNT / LANE_GROUP];
    struct column values = packed->low;
    size_t at = 0;
    if (packed->mask == UINT64_MAX)
        WITH_FIXED_WIDTH(values, for (; at < LANE_COUNT; at++) counts[at] += (uint32_t)column_at(values, at));
    else if (lanes_are_dense(packed))
        for (values = lanes_expand(packed, room); at < LANE_COUNT; at++)
            counts[at] += (uint32_t)column_at(values, at);
    else
        each_lane (lane, packed->mask)
            counts[lane] += (uint32_t)column_at(values, at++);
}

/* Adds a row's values, of 1 or 2 bytes, as they lie and without regard to its mask. It reads up to 30 bytes past the
 * last, as the end of a sorted run allows, and so leaves nonsense in the sums after that. */
__attribute__((always_inline)) static inline void add_unexpanded(uint32_t *restrict sums,
                                                                 const struct packed_row *packed)
{
    enum { STRIDE = 16 };
    struct column values = packed->low;
    size_t count = (packed->count + STRIDE - 1) / STRIDE * STRIDE;
    WITH_FIXED_WIDTH(values, for (size_t at = 0; at < count; at++) sums[at] += (uint32_t)column_at(values, at));
}

/* Counts of samples are narrow and share a scale, so they are added as they are and scaled once. Most slices have the
 * same threads in a row, and those are spread over the lanes once too. */
VECTORISED static void unpack_threads(const struct merge *merge, struct row *row)
{
    uint32_t counts[LANE_COUNT] = {0}, alike[LANE_COUNT + LANE_GROUP] = {0};
    const struct packed_row *first = NULL;
    uint64_t mask = 0;
    array_each (cursor, &merge->cursors) {
        const struct packed_row *packed = &cursor->row;
        if (packed->key != merge->key)
            continue;
        if (packed->low.width > 2 || packed->scale > UINT32_MAX || (first && packed->scale != first->scale)) {
            row_add_packed(row, packed);
            continue;
        }
        first = first ? first : packed;
        mask |= packed->mask;
        if (packed->mask == first->mask)
            add_unexpanded(alike, packed);
        else
            add_counts(counts, packed);
    }
    if (!first)
        return;
    for (size_t at = 0; at < LANE_COUNT; at++)
        alike[at] = htole32(alike[at]);
    add_counts(counts, &(struct packed_row){
                           .mask = first->mask, .count = first->count, .low = {(const uint8_t *)alike, sizeof *alike}});
    row_add_counts(row, counts, mask, (uint32_t)first->scale);
}

/* Adds a row of a few lanes to one that has the scale 1 and adds up. False, with nothing added, if that is not easy. */
static inline bool add_few_lanes(struct row *row, const struct packed_row *packed)
{
    enum { FEW = 4, SMALL_BITS = 60 };
    uint64_t values[FEW], bits = 0;
    if (packed->count > FEW || packed->high.width || row->is_wide || row->bound >> SMALL_BITS)
        return false;
    for (size_t at = 0; at < packed->count; at++)
        bits |= values[at] = column_at(packed->low, at);
    if (__builtin_mul_overflow(bits, packed->scale, &bits) || bits >> SMALL_BITS)
        return false;
    uint64_t mask = packed->mask;
    for (size_t at = 0; at < packed->count; at++, mask &= mask - 1)
        row->low[__builtin_ctzll(mask)] += values[at] * packed->scale;
    row->bound += bits;
    row->mask |= packed->mask;
    return true;
}

VECTORISED void merge_unpack(const struct merge *merge, struct row *row)
{
    const struct row_kind_rules *rules = key_rules(merge->key);
    row_begin(row, merge->key, 1);
    if (rules->by_thread && merge->cursors.count <= UINT16_MAX) {
        unpack_threads(merge, row);
        return;
    }
    array_each (cursor, &merge->cursors)
        if (cursor->row.key == merge->key && (rules->merges_by_max || !add_few_lanes(row, &cursor->row)))
            row_add_packed(row, &cursor->row);
}

void merge_read_lanes(const struct merge *merge, struct wide *lanes, size_t count)
{
    assert(count > 0 && count <= LANE_COUNT);
    bool is_first = true, merges_by_max = key_rules(merge->key)->merges_by_max;
    array_each (cursor, &merge->cursors) {
        const struct packed_row *packed = &cursor->row;
        if (packed->key != merge->key)
            continue;
        bool is_plain = packed->mask == first_lanes(count) && packed->scale == 1 && !packed->high.width;
        for (size_t lane = 0; lane < count; lane++) {
            struct wide value = is_plain ? wide_of(column_at(packed->low, lane)) : packed_row_at(packed, lane);
            lanes[lane] = is_first        ? value
                          : merges_by_max ? wide_max(lanes[lane], value)
                                          : wide_sum(lanes[lane], value);
        }
        is_first = false;
    }
}

void merge_free(struct merge *merge)
{
    array_free(merge->budget, &merge->cursors);
}
