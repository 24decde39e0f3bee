#include "agent/readers/text/csv.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>

enum { QUOTED_CELL_MAX = 40 }; /* how much of a cell a message shows */

/* The quote that closes the cell at `open`, or NULL. Quotes inside a cell come in pairs, escaped or not, so it is the
 * first even-numbered quote before a separator; with `unpaired`, the first of any. */
static const char *closing_quote(const char *open, const char *end, char separator, bool unpaired)
{
    bool even = false;
    for (const char *quote = open; (quote = memchr(quote + 1, '"', (size_t)(end - quote - 1)));) {
        even = !even;
        const char *next = quote + 1;
        while (next < end && *next == ' ')
            next++;
        if ((even || unpaired) && (next == end || *next == separator))
            return quote;
    }
    return NULL;
}

/* Undoes doubled quotes, unless a single one shows that the writer escapes nothing. */
static struct text unquote(struct buffer *unquoted, struct text inside)
{
    if (!memchr(inside.bytes, '"', inside.length))
        return inside;
    char *copy = unquoted->bytes + unquoted->length;
    size_t length = 0;
    for (size_t at = 0; at < inside.length; at++) {
        if (inside.bytes[at] == '"' && (++at == inside.length || inside.bytes[at] != '"'))
            return inside;
        copy[length++] = inside.bytes[at];
    }
    unquoted->length += length;
    return (struct text){copy, length};
}

/* Returns where the cell that starts at `at` ends: at a separator, or at `end`. */
static const char *take_cell(struct csv *csv, const char *at, const char *end, struct text *cell)
{
    while (at < end && *at == ' ')
        at++;
    if (at == end || *at == csv->separator) {
        *cell = (struct text){at, 0};
        return at;
    }
    const char *close = NULL;
    if (*at == '"' && !(close = closing_quote(at, end, csv->separator, false)))
        close = closing_quote(at, end, csv->separator, true);

    const char *stop = find_byte(close ? close : at, end, csv->separator);
    *cell = text_trim(close ? unquote(&csv->unquoted, (struct text){at + 1, (size_t)(close - at - 1)})
                            : (struct text){at, (size_t)(stop - at)});
    return stop;
}

void csv_split(struct csv *csv, struct text line)
{
    if (csv->separator == '|') {
        line = text_trim(line);
        line = text_skip(line, text_starts_with(line, "|"));
        line.length -= text_ends_with(line, "|");
    }
    csv->unquoted.length = 0;
    buffer_reserve(&csv->unquoted, line.length);
    text_list cells = {csv->cells.items, 0, csv->cells.capacity}; /* a copy, which can stay in registers */
    for (const char *at = line.bytes, *end = at + line.length;; at++) {
        at = take_cell(csv, at, end, array_push(csv->budget, &cells));
        if (at == end || cells.count > CSV_COLUMNS_MAX)
            break;
    }
    csv->cells = cells;
}

static bool parts_words(char byte)
{
    return byte == ' ' || byte == '_' || byte == '-' || byte == '.' || byte == '#';
}

bool csv_names_match(struct text name, const char *wanted)
{
    for (size_t at = 0;; at++, wanted++) {
        while (at < name.length && parts_words(name.bytes[at]))
            at++;
        while (parts_words(*wanted))
            wanted++;
        if (at == name.length || !*wanted)
            return at == name.length && !*wanted;
        if (tolower((unsigned char)name.bytes[at]) != tolower((unsigned char)*wanted))
            return false;
    }
}

static size_t find_column(const struct field *field, const text_list *names)
{
    for (size_t alias = 0; alias < FIELD_ALIASES_MAX && field->aliases[alias]; alias++) {
        for (size_t column = 0; column < names->count; column++)
            if (csv_names_match(names->items[column], field->aliases[alias]))
                return column;
    }
    return NO_COLUMN;
}

static bool has_required_fields(const struct csv *csv)
{
    const struct csv_layout *layout = csv->layout;
    for (size_t field = 0; field < layout->field_count; field++)
        if (layout->fields[field].required && find_column(&layout->fields[field], &csv->cells) == NO_COLUMN)
            return false;
    return true;
}

/* The separator with which the line is a header, or 0. */
static char header_separator(const struct csv_layout *layout, struct budget *budget, struct text line)
{
    struct csv trial = csv_make(budget, layout);
    char best = 0;
    size_t most_cells = 1;
    for (const char *separator = layout->separators ? layout->separators : ",;\t"; *separator; separator++) {
        if (!line.length || !memchr(line.bytes, *separator, line.length))
            continue;
        trial.separator = *separator;
        csv_split(&trial, line);
        if (trial.cells.count > most_cells && has_required_fields(&trial)) {
            best = *separator;
            most_cells = trial.cells.count;
        }
    }
    csv_free(&trial);
    return best;
}

bool csv_has_header(const struct csv_layout *layout, struct text lines)
{
    for (struct text line; line_next(&lines, &line);)
        if (header_separator(layout, NULL, line))
            return true;
    return false;
}

/* The number of cells, less trailing empty ones. */
static size_t filled_count(const text_list *cells)
{
    size_t count = cells->count;
    while (count && !cells->items[count - 1].length)
        count--;
    return count;
}

static int adopt_header(struct csv *csv, struct text line, char separator, struct error *error)
{
    csv->separator = separator;
    csv_split(csv, line);
    if (csv->cells.count > CSV_COLUMNS_MAX)
        return error_set(error, E2BIG, "the header has more than %d columns; split the counters over several files",
                         CSV_COLUMNS_MAX);

    csv->header.length = csv->names.count = 0;
    buffer_reserve(&csv->header, line.length);
    for (size_t column = 0, count = filled_count(&csv->cells); column < count; column++) {
        struct text name = csv->cells.items[column];
        *array_push(csv->budget, &csv->names) = (struct text){buffer_reserve(&csv->header, 0), name.length};
        buffer_append(&csv->header, name.bytes, name.length);
    }
    assert(csv->layout->field_count <= CSV_FIELDS_MAX);
    for (size_t field = 0; field < csv->layout->field_count; field++)
        csv->columns[field] = find_column(&csv->layout->fields[field], &csv->names);
    return CSV_HEADER;
}

/* Whether a cell starts with a digit, which rules out a header. */
static bool has_number(const text_list *cells)
{
    for (size_t i = 0; i < cells->count; i++)
        if (cells->items[i].length && is_digit(cells->items[i].bytes[0]))
            return true;
    return false;
}

/* Whether the row has an id in a column other than `label_column`. */
static bool has_id(const struct csv *csv, size_t label_column)
{
    bool found = false;
    for (size_t field = 0; field < csv->layout->field_count; field++) {
        if (!csv->layout->fields[field].is_id)
            continue;
        if (csv->columns[field] == label_column)
            return false;
        found |= csv_field(csv, field).length > 0;
    }
    return found;
}

/* Whether a row, which must not be empty, is a spreadsheet's totals: one label, and no other words. */
static bool is_total(const struct csv *csv)
{
    size_t first = 0;
    while (!csv->cells.items[first].length)
        first++;
    struct text label = csv->cells.items[first];
    if (!text_is(label, "Total") && !text_is(label, "TOTAL") && !text_is(label, "Grand Total") &&
        !text_is(label, "Sum"))
        return false;
    struct number number;
    for (size_t i = first + 1; i < csv->cells.count; i++)
        if (number_parse(csv->cells.items[i], true, &number) == NUMBER_INVALID)
            return false;
    return !has_id(csv, first);
}

int csv_read_line(struct csv *csv, struct input *input, struct text line, struct error *error)
{
    size_t filled = 0;
    if (csv->separator) {
        csv_split(csv, line);
        if (!(filled = filled_count(&csv->cells)) || is_total(csv))
            return CSV_NOTHING;
    }
    if (!csv->separator || !has_number(&csv->cells)) {
        char separator = header_separator(csv->layout, csv->budget, line);
        if (separator)
            return adopt_header(csv, line, separator, error);
        if (!csv->separator)
            return CSV_NOTHING;
    }
    if (csv->layout->ragged || (filled <= csv->names.count && csv->cells.count >= csv->names.count))
        return CSV_ROW;
    input_reject(input, "wrong number of fields", "row has %zu field%s, the header has %zu", csv->cells.count,
                 csv->cells.count == 1 ? "" : "s", csv->names.count);
    return CSV_NOTHING;
}

void csv_reject_number(const struct csv *csv, struct input *input, size_t column, enum number_status status)
{
    struct text cell = csv_cell(csv, column);
    struct text name = column < csv->names.count ? csv->names.items[column] : TEXT("a cell");
    input_reject(input, "malformed number", "%.*s is \"%.*s\", which is %s", TEXT_ARGS(name),
                 TEXT_ARGS(text_head(cell, QUOTED_CELL_MAX)),
                 status == NUMBER_NEGATIVE ? "negative" : "not a plain number below 2^64");
}

/* The first of either byte, or `end`. It reads up to a word further. */
static inline const char *find_either(const char *at, const char *end, char one, char other)
{
    for (; at < end; at += WORD_SIZE) {
        uint64_t equal = first_equal(load_word(at), one) | first_equal(load_word(at), other);
        if (equal)
            return MIN(at + __builtin_ctzll(equal) / 8, end);
    }
    return end;
}

/* Strips the quotes of a cell that begins the text, and returns where it ends. NULL if it has other quotes. */
static inline const char *take_plain_cell(const char *at, const char *end, char separator, struct text *cell)
{
    bool is_quoted = at < end && *at == '"';
    const char *stop = find_either(at + is_quoted, end, '"', separator);
    *cell = text_trim(text_between(at + is_quoted, stop));
    return is_quoted == (stop < end && *stop == '"') ? stop + is_quoted : NULL;
}

bool csv_take_whole_cell(struct text *cell, char separator)
{
    const char *end = text_end(*cell);
    return take_plain_cell(cell->bytes, end, separator, cell) == end;
}

static inline bool split_pair(struct text pair, char separator, struct text *first, struct text *rest)
{
    const char *end = text_end(pair), *middle = take_plain_cell(pair.bytes, end, separator, first);
    if (!middle || middle >= end || *middle != separator)
        return false;
    *rest = text_between(middle + 1, end);
    return true;
}

/* False for a cell that unquote copied out of its line. */
static bool lies_in(struct text cell, struct text line)
{
    return cell.length && (uintptr_t)cell.bytes - (uintptr_t)line.bytes < line.length;
}

void row_frame_set(struct row_frame *frame, char separator, struct text line, struct text pair)
{
    frame->separator = separator;
    frame->head_length = (size_t)(pair.bytes - line.bytes);
    frame->tail_length = (size_t)(text_end(line) - text_end(pair));
    frame->text.length = 0;
    buffer_append(&frame->text, line.bytes, line.length);
}

void row_frame_learn(struct row_frame *frame, const struct csv *csv, struct text line, size_t column)
{
    struct text first = csv_cell(csv, column), second = csv_cell(csv, column + 1);
    frame->separator = 0;
    if (!lies_in(first, line) || !lies_in(second, line))
        return;
    const char *start = first.bytes, *end = text_end(second);
    while (start > line.bytes && start[-1] != csv->separator)
        start--;
    while (end < text_end(line) && *end != csv->separator)
        end++;
    struct text pair = text_between(start, end);
    if (split_pair(pair, csv->separator, &first, &second) && csv_take_whole_cell(&second, csv->separator))
        row_frame_set(frame, csv->separator, line, pair);
}

bool row_frame_fits(const struct row_frame *frame, struct text line, struct text *first, struct text *rest)
{
    size_t head = frame->head_length, tail = frame->tail_length;
    const char *learnt = frame->text.bytes;
    return frame->separator && line.length > head + tail && memcmp(line.bytes, learnt, head) == 0 &&
           memcmp(text_end(line) - tail, learnt + frame->text.length - tail, tail) == 0 &&
           split_pair(text_between(line.bytes + head, text_end(line) - tail), frame->separator, first, rest);
}
