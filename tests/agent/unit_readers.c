#include <errno.h>

#include "agent/readers/amd/id_ranges.h"
#include "agent/readers/reader.h"
#include "agent/readers/text/lines.h"
#include "agent/readers/text/number.h"
#include "agent/readers/text/scan.h"
#include "agent/readers/text/words.h"
#include "tests/helpers/testing.h"

enum { LINE_SIZE = 700 };

TEST(numbers_are_read_exactly)
{
    static const struct {
        const char *text;
        enum number_status status;
        struct number number;
    } cases[] = {
        {"18446744073709551615", NUMBER_VALID, {UINT64_MAX, 0}},
        {"18446744073709551616", NUMBER_INVALID, {0}},
        {"13386742234691895.5", NUMBER_VALID, {13386742234691895, 500000000}},
        {"8.1097E+14", NUMBER_VALID, {810970000000000, 0}},
        {"0.00000000e+00", NUMBER_VALID, {0}},
        {"1234567890123456.0e+00", NUMBER_VALID, {1234567890123456, 0}},
        {"1234567:", NUMBER_INVALID, {0}},
        {"12,25", NUMBER_VALID, {12, 250000000}},
        {"25e-3", NUMBER_VALID, {0, 25000000}},
        {".9999999996", NUMBER_VALID, {1, 0}},
        {"1e-99999999999", NUMBER_VALID, {0}},
        {"1e99999999999", NUMBER_INVALID, {0}},
        {"-0", NUMBER_VALID, {0}},
        {"-1.5", NUMBER_NEGATIVE, {1, 500000000}},
        {"NaN", NUMBER_ABSENT, {0}},
        {"", NUMBER_ABSENT, {0}},
        {"1,234,567", NUMBER_INVALID, {0}},
        {"1e", NUMBER_INVALID, {0}},
        {".", NUMBER_INVALID, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct number number;
        assert_int_equal(number_parse(text_of(cases[i].text), true, &number), cases[i].status);
        assert_int_equal(number.whole, cases[i].number.whole);
        assert_int_equal(number.billionths, cases[i].number.billionths);
    }
}

static uint64_t plain_value(struct text cell, const char *zeros, size_t length_max)
{
    if (text_ends_with(cell, zeros))
        cell.length -= strlen(zeros);
    uint64_t value = 0;
    for (size_t at = 0; at < cell.length; at++) {
        if (cell.bytes[at] < '0' || cell.bytes[at] > '9')
            return SCAN_NOT_PLAIN;
        value = value * 10 + (uint64_t)(cell.bytes[at] - '0');
    }
    return cell.length >= 1 && cell.length <= length_max ? value : SCAN_NOT_PLAIN;
}

/* Returns the number of cells, or 0 if a quote is left open. */
static size_t scan_bytewise(struct text line, const char *zeros, uint32_t *bounds, uint64_t *values)
{
    size_t count = 0, start = 0;
    bool is_quoted = false;
    for (size_t at = 0; at <= line.length; at++) {
        if (at < line.length && (line.bytes[at] != ',' || is_quoted)) {
            is_quoted ^= line.bytes[at] == '"';
            continue;
        }
        values[count] = plain_value((struct text){line.bytes + start, at - start}, zeros, 8);
        bounds[++count] = (uint32_t)at;
        start = at + 1;
    }
    bounds[0] = UINT32_MAX;
    return is_quoted ? 0 : count;
}

static bool has_inner_quotes(struct text line)
{
    bool is_quoted = false;
    for (size_t at = 0; at < line.length; at++) {
        if (line.bytes[at] == '"' && !is_quoted && at > 0 && line.bytes[at - 1] != ',')
            return true;
        is_quoted ^= line.bytes[at] == '"';
    }
    return false;
}

static void fill_randomly(uint64_t *seed, char *bytes, size_t size, const char *zeros)
{
    static const char awkward[] = "\"/:.\xb0\xac";
    uint64_t cell_length = 1 + random_below(seed, 20);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (char)('0' + random_below(seed, 10));
        if (random_below(seed, cell_length) == 0)
            bytes[i] = ',';
        if (bytes[i] == ',' && i >= strlen(zeros) && random_below(seed, 2))
            for (size_t at = 0; zeros[at]; at++)
                bytes[i - strlen(zeros) + at] = zeros[at];
        if (random_below(seed, 30) == 0)
            bytes[i] = awkward[random_below(seed, sizeof awkward)];
    }
}

TEST(every_scan_agrees_with_a_bytewise_one)
{
    static const char *const endings[] = {"", ".0", ".000000", ".0000000"};
    scan_function *const functions[] = {scan_portably, scan_choose()};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t length = random_below(&seed, LINE_SIZE), size = length + (size_t)2 * LINE_PADDING;
        char *bytes = budget_alloc(NULL, size);
        const char *zeros = endings[random_below(&seed, COUNT_OF(endings))];
        fill_randomly(&seed, bytes, size, zeros);
        struct text line = {bytes + LINE_PADDING, length};
        uint32_t bounds[LINE_SIZE + 2];
        uint64_t values[LINE_SIZE + 1];
        size_t count = scan_bytewise(line, zeros, bounds, values);

        struct scan scan = {.separator = ',', .cell_count = round % 4 && count ? count : 1 + random_below(&seed, 200)};
        scan.read_count = round % 3 ? scan.cell_count : 1 + random_below(&seed, scan.cell_count);
        scan.numbers_end = random_below(&seed, scan.read_count + 1);
        scan.first_number = random_below(&seed, scan.numbers_end / 4 + 1);
        for (size_t i = 0; i < SCAN_STAMP_COUNT; i++)
            scan.stamp_cells[i] = random_below(&seed, scan.read_count);
        scan_learn_zeros(&scan, text_of(zeros));
        scan.bounds = budget_alloc(NULL, (scan.cell_count + SCAN_SLACK) * sizeof *scan.bounds);
        scan.values = budget_alloc(NULL, (scan.cell_count + SCAN_SLACK) * sizeof *scan.values);
        for (size_t i = 0; i < COUNT_OF(functions); i++) {
            assert_int_equal(functions[i](&scan, line), scan.cell_count == count);
            if (scan.cell_count != count)
                continue;
            assert_memory_equal(scan.bounds, bounds, (scan.read_count + 1) * sizeof *bounds);
            assert_int_equal(scan.has_inner_quotes, has_inner_quotes(line));
            for (size_t cell = scan.first_number; cell < scan.numbers_end; cell++)
                assert_int_equal(scan.values[cell], values[cell]);
            for (size_t stamp = 0; stamp < SCAN_STAMP_COUNT; stamp++)
                assert_int_equal(scan.stamps[stamp],
                                 plain_value(scan_cell(&scan, line, scan.stamp_cells[stamp]), "", 19));
        }
        budget_free(NULL, scan.bounds);
        budget_free(NULL, scan.values);
        budget_free(NULL, bytes);
    }
}

/* Short rows of three cells, of which a few have a fault. */
static struct text make_row(uint64_t *seed, char *bytes)
{
    static const char *const names[] = {"k", "\"f(a, b)\"", "", "\"open", "in\"n\"er", "one,more"};
    const char *name = names[random_below(seed, random_below(seed, 100) ? 3 : COUNT_OF(names))];
    unsigned long long number = random_next(seed) >> random_below(seed, 64);
    return (struct text){bytes,
                         (size_t)sprintf(bytes, "%llu,%s,%*d", number, name, (int)random_below(seed, 3) * 40, 7)};
}

TEST(a_scan_of_many_lines_agrees_with_one_of_each)
{
    enum { ROW_SIZE = 128, CELL_COUNT = 3 };
    scan_list_function *const functions[] = {scan_list_portably, scan_list_choose()};
    static char rows[SCAN_LINES_MAX + 2][ROW_SIZE];
    static struct scanned_list list;
    uint32_t bounds[CELL_COUNT + SCAN_SLACK];
    struct scan scan = {',', CELL_COUNT, CELL_COUNT, .bounds = bounds, .stamp_cells = {2, 0, 1}};
    uint64_t seed = 3;
    for (size_t round = 0; round < 2000; round++) {
        struct text lines[SCAN_LINES_MAX];
        size_t count = 1 + random_below(&seed, SCAN_LINES_MAX), at = 0;
        for (size_t i = 0; i < count; i++)
            lines[i] = make_row(&seed, rows[1 + i]);
        size_t done = functions[round % COUNT_OF(functions)](&scan, lines, count, &list);
        for (; at < count && scan_portably(&scan, lines[at]) && !scan.has_inner_quotes; at++) {
            assert_memory_equal(list.bounds + at * (CELL_COUNT + 1), bounds, (CELL_COUNT + 1) * sizeof *bounds);
            for (size_t stamp = 0; stamp < SCAN_STAMP_COUNT; stamp++)
                assert_int_equal(list.stamps[stamp][at], scan.stamps[stamp]);
        }
        assert_int_equal(done, at);
    }
}

TEST(lists_of_lines_agree_with_line_next)
{
    uint64_t seed = 4;
    for (int round = 0; round < 1000; round++) {
        size_t length = random_below(&seed, 5000), spacing = 1 + random_below(&seed, 1U << round % 10);
        char *bytes = budget_alloc(NULL, length + LINE_PADDING);
        for (size_t i = 0; i < length + LINE_PADDING; i++)
            bytes[i] = "\n\rx"[random_below(&seed, spacing) ? 1 + random_below(&seed, 2) : 0];
        for (struct text rest = {bytes, length}, line; rest.length;) {
            struct line_list list;
            size_t left = rest.length;
            line_list_fill(&list, rest);
            assert_true(list.count > 0);
            for (size_t i = 0; i < list.count; i++) {
                assert_true(line_next(&rest, &line) && text_equals(line, list.lines[i]));
                assert_int_equal(list.starts[i + 1], left - rest.length);
            }
        }
        budget_free(NULL, bytes);
    }
}

TEST(an_id_is_new_exactly_once)
{
    enum { PROCESSES = 3, IDS = 500 };
    bool seen[PROCESSES][IDS] = {{false}};
    struct id_ranges set = {0};
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        uint64_t process = random_below(&seed, PROCESSES), id = random_below(&seed, IDS);
        assert_int_equal(id_ranges_add(&set, process, id, false), !seen[process][id]);
        seen[process][id] = true;
    }
    assert_int_equal(set.ranges.count, PROCESSES);
    id_ranges_free(&set);
}

TEST(sparse_ids_stay_known_in_bounded_memory)
{
    struct id_ranges set = {0};
    for (int pass = 0; pass < 2; pass++)
        for (uint64_t i = 0; i < UINT64_C(4) * ID_RANGES_MAX; i++) {
            assert_int_equal(id_ranges_add(&set, 1, 3 * (i ^ 7), false), pass == 0);
            assert_true(set.ranges.count < ID_RANGES_MAX);
        }
    int status = 1;
    for (uint64_t process = 2; status == 1 && process < ID_RANGES_MAX + 2; process++)
        status = id_ranges_add(&set, process, 0, false);
    assert_int_equal(status, -E2BIG);
    id_ranges_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_exactly),
        cmocka_unit_test(every_scan_agrees_with_a_bytewise_one),
        cmocka_unit_test(a_scan_of_many_lines_agrees_with_one_of_each),
        cmocka_unit_test(lists_of_lines_agree_with_line_next),
        cmocka_unit_test(an_id_is_new_exactly_once),
        cmocka_unit_test(sparse_ids_stay_known_in_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
