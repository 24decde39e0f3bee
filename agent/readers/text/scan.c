#include "agent/readers/text/scan.h"

#include "agent/readers/text/blocks.h"
#include "base/array.h"

enum { STAMP_DIGITS_MAX = 19, WORD_FACTOR = 100000000 };

/* The steps that a processor may have instructions for. */
struct bit_functions {
    match_function *match;
    uint64_t (*between_quotes)(uint64_t quotes);
    uint64_t (*lowest_bit)(uint64_t bits); /* any number if there is none */
};

/* Writes the offsets of the first `count` set bits `step` at a time, and so some more: that saves a mispredicted
 * branch. */
INLINE void write_offsets(uint32_t *offsets, uint32_t base, uint64_t bits, ptrdiff_t count, int step,
                          struct bit_functions functions)
{
    for (; count > 0; count -= step, offsets += step) {
#pragma GCC unroll 16
        for (int i = 0; i < step; i++) {
            offsets[i] = base + (uint32_t)functions.lowest_bit(bits);
            __asm__("" ::: "memory"); /* gathering these into a vector is slower than storing them */
            bits &= bits - 1;
        }
    }
}

INLINE bool find_bounds_in_steps(struct scan *scan, struct text line, int step, struct bit_functions functions)
{
    uint32_t *bounds = scan->bounds;
    ptrdiff_t count = 0, read_count = (ptrdiff_t)scan->read_count;
    uint64_t quoted = 0; /* all ones while a quote is open */
    uint64_t starts_cell = 1, inner_quotes = 0;
    char separator = scan->separator;
    bounds[0] = UINT32_MAX;
    for (size_t at = 0; at < line.length; at += BLOCK_SIZE) {
        uint64_t quotes = functions.match(line.bytes + at, '"');
        uint64_t separators = functions.match(line.bytes + at, separator);
        if (line.length - at < BLOCK_SIZE) {
            quotes &= bytes_within(line.length - at);
            separators &= bytes_within(line.length - at);
        }
        if (quotes) {
            uint64_t inside = functions.between_quotes(quotes) ^ quoted;
            quoted = 0 - (inside >> (BLOCK_SIZE - 1));
            separators &= ~inside;
            inner_quotes |= quotes & inside & ~(separators << 1 | starts_cell);
        } else if (quoted) { /* a long name */
            const char *close = memchr(line.bytes + at, '"', line.length - at);
            if (!close)
                return false;
            at = (size_t)(close - line.bytes) - BLOCK_SIZE;
            continue;
        }
        starts_cell = separators >> (BLOCK_SIZE - 1);
        ptrdiff_t found = __builtin_popcountll(separators);
        write_offsets(bounds + 1 + MIN(count, read_count), (uint32_t)at, separators, MIN(found, read_count - count),
                      step, functions);
        count += found;
    }
    bounds[scan->cell_count] = (uint32_t)line.length;
    scan->has_inner_quotes = inner_quotes;
    return (size_t)count + 1 == scan->cell_count && !quoted;
}

/* A narrow row is mostly names and times, so its blocks have few separators. */
enum { NARROW_CELLS_MAX = 32, NARROW_STEP = 5, WIDE_STEP = 16 };

INLINE bool find_bounds(struct scan *scan, struct text line, struct bit_functions functions)
{
    return scan->read_count <= NARROW_CELLS_MAX ? find_bounds_in_steps(scan, line, NARROW_STEP, functions)
                                                : find_bounds_in_steps(scan, line, WIDE_STEP, functions);
}

INLINE size_t scan_list(const struct scan *scan, const struct text *lines, size_t count, struct scanned_list *list,
                        struct bit_functions functions, uint64_t (*stamp_of)(struct text cell))
{
    struct scan one = *scan;
    size_t done = 0;
    for (one.bounds = list->bounds; done < count; done++, one.bounds += one.cell_count + 1)
        if (!find_bounds_in_steps(&one, lines[done], NARROW_STEP, functions) || one.has_inner_quotes)
            break;
    for (size_t stamp = 0; stamp < SCAN_STAMP_COUNT; stamp++)
        for (size_t i = 0, column = scan->stamp_cells[stamp]; i < done; i++)
            list->stamps[stamp][i] = stamp_of(scan_list_cell(&one, list, lines, i, column));
    return done;
}

void scan_learn_zeros(struct scan *scan, struct text cell)
{
    uint32_t length = 1;
    while (length < cell.length && cell.bytes[cell.length - length] == '0')
        length++;
    if (scan->zeros_length || length == 1 || length > WORD_SIZE)
        return;
    char point = cell.bytes[cell.length - length];
    if (point != '.' && (point != ',' || scan->separator == ','))
        return;
    scan->zeros = (EVERY_BYTE('0') << 8 | (uint8_t)point) << (WORD_SIZE - length) * 8;
    scan->zeros_length = length;
}

static uint64_t read_stamp(struct text cell)
{
    if (cell.length - 1 >= STAMP_DIGITS_MAX)
        return SCAN_NOT_PLAIN;
    uint64_t value = 0;
    for (size_t count = (cell.length - 1) % WORD_SIZE + 1, end = count; end <= cell.length; end += count = WORD_SIZE) {
        uint64_t digits = digits_before(cell.bytes + end, count);
        if (!are_digits(digits))
            return SCAN_NOT_PLAIN;
        value = value * WORD_FACTOR + join_digits(digits);
    }
    return value;
}

INLINE uint64_t lowest_bit(uint64_t bits)
{
    return (uint64_t)__builtin_ctzll(bits | UINT64_C(1) << (BLOCK_SIZE - 1));
}

bool scan_portably(struct scan *scan, struct text line)
{
    if (!find_bounds(scan, line, (struct bit_functions){match_portably, between_quotes, lowest_bit}))
        return false;
    for (size_t i = scan->first_number, end = scan->numbers_end; i < end; i++)
        scan->values[i] = scan_short_number(scan, scan_cell(scan, line, i));
    for (size_t i = 0; i < SCAN_STAMP_COUNT; i++)
        scan->stamps[i] = read_stamp(scan_cell(scan, line, scan->stamp_cells[i]));
    return true;
}

size_t scan_list_portably(const struct scan *scan, const struct text *lines, size_t count, struct scanned_list *list)
{
    return scan_list(scan, lines, count, list, (struct bit_functions){match_portably, between_quotes, lowest_bit},
                     read_stamp);
}

#ifdef __x86_64__
enum { LANES = 4 };

AVX2 INLINE uint64_t lowest_bit_with_avx2(uint64_t bits)
{
    return _tzcnt_u64(bits);
}

AVX2 INLINE uint64_t between_quotes_with_avx2(uint64_t quotes)
{
    return (uint64_t)_mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)quotes), _mm_set1_epi8(-1), 0));
}

/* The words that end where four cells do. */
AVX2 INLINE __m256i load_words(const char *line, const uint32_t *bounds)
{
    const char *words = line - WORD_SIZE;
    return _mm256_setr_epi64x((int64_t)load_word(words + bounds[1]), (int64_t)load_word(words + bounds[2]),
                              (int64_t)load_word(words + bounds[3]), (int64_t)load_word(words + bounds[4]));
}

/* join_digits for each lane. */
AVX2 INLINE __m256i join_digits_with_avx2(__m256i digits)
{
    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    __m256i fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
    return _mm256_add_epi64(_mm256_mul_epu32(fours, _mm256_set1_epi64x(10000)), _mm256_srli_epi64(fours, 32));
}

AVX2 INLINE uint64_t read_stamp_with_avx2(struct text cell)
{
    static const uint64_t masks[2 * LANES] = {[LANES] = UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    if (cell.length - 1 >= STAMP_DIGITS_MAX)
        return SCAN_NOT_PLAIN;
    __m256i digits = _mm256_loadu_si256((const void *)(cell.bytes + cell.length - sizeof digits));
    digits = _mm256_and_si256(_mm256_xor_si256(digits, _mm256_set1_epi8('0')),
                              _mm256_loadu_si256((const void *)((const char *)masks + cell.length)));
    __m256i excess = _mm256_subs_epu8(digits, _mm256_set1_epi8(9));
    if (!_mm256_testz_si256(excess, excess))
        return SCAN_NOT_PLAIN;
    __m256i words = join_digits_with_avx2(digits);
    return ((uint64_t)words[1] * WORD_FACTOR + (uint64_t)words[2]) * WORD_FACTOR + (uint64_t)words[3];
}

/* scan_short_number for four cells. A stride is a cell with its separator. */
AVX2 INLINE __m256i read_digits_with_avx2(const char *line, const uint32_t *bounds, uint64_t zeros, uint32_t length)
{
    const __m256i zero = _mm256_setzero_si256(), ones = _mm256_set1_epi8(-1);
    __m256i digits = load_words(line, bounds);
    __m256i strides = _mm256_cvtepu32_epi64(
        _mm_sub_epi32(_mm_loadu_si128((const void *)(bounds + 1)), _mm_loadu_si128((const void *)bounds)));
    if (length) {
        __m256i ends = _mm256_and_si256(digits, _mm256_set1_epi64x((int64_t)last_bytes(length)));
        __m256i has_zeros = _mm256_and_si256(_mm256_cmpeq_epi64(ends, _mm256_set1_epi64x((int64_t)zeros)),
                                             _mm256_cmpgt_epi64(strides, _mm256_set1_epi64x(length + 1)));
        digits = _mm256_blendv_epi8(digits, load_words(line - length, bounds), has_zeros);
        strides = _mm256_sub_epi64(strides, _mm256_and_si256(has_zeros, _mm256_set1_epi64x(length)));
    }

    /* An empty cell shifts by 64 and a long one by more, so that neither keeps a byte. */
    __m256i shifts = _mm256_slli_epi64(_mm256_sub_epi64(_mm256_set1_epi64x(WORD_SIZE + 1), strides), 3);
    __m256i kept = _mm256_sllv_epi64(ones, shifts);
    digits = _mm256_and_si256(_mm256_xor_si256(digits, _mm256_set1_epi8('0')), kept);
    __m256i all_digits = _mm256_cmpeq_epi64(_mm256_subs_epu8(digits, _mm256_set1_epi8(9)), zero);
    __m256i not_plain = _mm256_or_si256(_mm256_cmpeq_epi64(kept, zero), _mm256_xor_si256(all_digits, ones));
    return _mm256_or_si256(join_digits_with_avx2(digits), not_plain);
}

AVX2 static bool scan_with_avx2(struct scan *scan, struct text line)
{
    if (!find_bounds(scan, line,
                     (struct bit_functions){match_with_avx2, between_quotes_with_avx2, lowest_bit_with_avx2}))
        return false;
    uint32_t *bounds = scan->bounds, zeros_length = scan->zeros_length;
    uint64_t *values = scan->values, zeros = scan->zeros;
    if (scan->numbers_end)
        memset(bounds + scan->read_count + 1, 0, LANES * sizeof *bounds);
    for (size_t i = scan->first_number, end = scan->numbers_end; i < end; i += LANES)
        _mm256_storeu_si256((void *)(values + i), read_digits_with_avx2(line.bytes, bounds + i, zeros, zeros_length));
#pragma GCC unroll 3
    for (size_t i = 0; i < SCAN_STAMP_COUNT; i++)
        scan->stamps[i] = read_stamp_with_avx2(scan_cell(scan, line, scan->stamp_cells[i]));
    return true;
}

AVX2 static size_t scan_list_with_avx2(const struct scan *scan, const struct text *lines, size_t count,
                                       struct scanned_list *list)
{
    return scan_list(scan, lines, count, list,
                     (struct bit_functions){match_with_avx2, between_quotes_with_avx2, lowest_bit_with_avx2},
                     read_stamp_with_avx2);
}
#endif

scan_function *scan_choose(void)
{
#ifdef __x86_64__
    if (has_avx2())
        return scan_with_avx2;
#endif
    return scan_portably;
}

scan_list_function *scan_list_choose(void)
{
#ifdef __x86_64__
    if (has_avx2())
        return scan_list_with_avx2;
#endif
    return scan_list_portably;
}
