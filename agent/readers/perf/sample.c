#include "agent/readers/perf/sample.h"

#include "agent/readers/text/number.h"
#include "agent/readers/text/words.h"

enum {
    PERIOD_WIDTH = 11, /* a period's padded width, with its leading space; a tid is narrower, an address wider */
    ADDRESS_DIGITS = 16,
    HEADING_WORDS_MAX = 16, /* before the time or the event, a comm's included */
};

static bool thread_id_parse(struct text word, uint32_t *id)
{
    if (!text_is(word, "-1"))
        return id_parse(word, id);
    *id = UINT32_MAX;
    return true;
}

static bool count_parse(struct text word, uint64_t *count)
{
    enum { DIGITS_MAX = 19 };
    uint64_t value = 0;
    for (size_t i = 0; i < word.length; i++) {
        if (!is_digit(word.bytes[i]))
            return false;
        value = value * 10 + (uint64_t)(word.bytes[i] - '0');
    }
    *count = value;
    return word.length > 0 && word.length <= DIGITS_MAX;
}

/* Seconds, with microseconds or nanoseconds. */
static bool time_parse(struct text word, uint64_t *time_ns)
{
    static const uint32_t scales[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    uint32_t seconds, fraction;
    if (!take_id(&word, &seconds) || word.length < 2 || word.length > 10 || word.bytes[0] != '.' ||
        !id_parse(text_skip(word, 1), &fraction))
        return false;
    *time_ns = (uint64_t)seconds * NANOS_PER_UNIT + (uint64_t)fraction * scales[word.length - 1];
    return true;
}

/* What -F +misc adds: "U", "K" and the like. */
static bool is_mode(struct text word)
{
    return word.length > 0 && word.length <= 3 && strchr("KUHGg", word.bytes[0]);
}

/* "comm [pid/]tid [[cpu]]" */
static bool thread_parse(struct text text, struct perf_heading *heading)
{
    struct perf_sample *sample = &heading->sample;
    struct text word = take_last_word(&text), tid;
    if (is_mode(word))
        word = take_last_word(&text);
    sample->has_cpu = word.length > 2 && word.bytes[0] == '[' && word.bytes[word.length - 1] == ']' &&
                      thread_id_parse((struct text){word.bytes + 1, word.length - 2}, &sample->cpu);
    if (sample->has_cpu)
        word = take_last_word(&text);
    heading->comm = text_trim(text);
    sample->pid = 0;
    if (!take_after_last(&word, '/', &tid))
        return thread_id_parse(word, &sample->tid);
    return thread_id_parse(word, &sample->pid) && thread_id_parse(tid, &sample->tid);
}

static bool ends_in_colon(struct text word)
{
    return word.length > 1 && word.bytes[word.length - 1] == ':';
}

/* "[period] [event:]", which follow the time. */
static void event_parse(struct text rest, struct perf_heading *heading)
{
    heading->rest = rest;
    struct text word = take_word(&rest), after_period = rest;
    bool is_number = count_parse(word, &heading->sample.period);
    size_t width = heading->rest.length - rest.length;
    if (is_number)
        word = take_word(&rest);
    if (ends_in_colon(word)) {
        heading->event = text_head(word, word.length - 1);
        heading->sample.has_period = is_number;
        heading->rest = rest;
    } else if (is_number && width < ADDRESS_DIGITS) {
        heading->sample.has_period = true;
        heading->rest = after_period;
    }
}

/* Parses a heading with no time. Only width tells a period from a tid, as a comm may end in digits. */
static bool untimed_parse(struct text before, struct perf_heading *heading)
{
    struct text thread = before, word = take_last_word(&thread);
    if (count_parse(word, &heading->sample.period)) {
        struct text previous = thread, other = take_last_word(&previous);
        bool is_wide = text_end(word) - text_end(other) >= PERIOD_WIDTH;
        heading->sample.has_period = (is_wide || text_ends_with(other, "]")) && thread_parse(thread, heading) &&
                                     (is_wide || heading->sample.has_cpu);
    }
    return heading->sample.has_period || thread_parse(before, heading);
}

bool perf_heading_parse(struct text line, struct perf_heading *heading)
{
    *heading = (struct perf_heading){0};
    struct text rest = line;
    bool after_time = false;
    for (size_t i = 0; i < HEADING_WORDS_MAX && rest.length; i++) {
        struct text word = take_word(&rest);
        if (i == 0 || !ends_in_colon(word))
            continue;
        struct text before = text_between(line.bytes, word.bytes);
        word.length--;
        bool is_time = time_parse(word, &heading->sample.time_ns);
        after_time |= is_time;
        if (is_time && thread_parse(before, heading)) {
            heading->sample.has_time = true;
            event_parse(rest, heading);
            return true;
        }
        if (!after_time && !is_digit(word.bytes[0]) && untimed_parse(before, heading)) {
            heading->event = word;
            heading->rest = rest;
            return true;
        }
    }
    return false;
}

static bool address_parse(struct text word, uint64_t *address)
{
    uint64_t value = 0;
    for (size_t i = 0; i < word.length; i++) {
        char byte = word.bytes[i];
        if (!is_digit(byte) && (byte < 'a' || byte > 'f'))
            return false;
        value = value << 4 | (uint64_t)((byte & 0xf) + (byte >> 6) * 9);
    }
    *address = value;
    return word.length > 0 && word.length <= ADDRESS_DIGITS;
}

/* Takes " (module)" off the end. Both it and the symbol may hold parentheses, which come in pairs. */
static struct text take_module(struct text *text)
{
    if (!text_ends_with(*text, ")"))
        return TEXT("");
    const char *close = text_end(*text) - 1, *open = memrchr(text->bytes, '(', text->length);
    if (!open || memchr(open, ')', (size_t)(close - open))) {
        open = close;
        for (size_t depth = 1; depth > 0; depth += (size_t)(*open == ')') - (*open == '('))
            if (open-- == text->bytes)
                return TEXT("");
    }
    if (open > text->bytes && open[-1] != ' ')
        return TEXT("");
    *text = text_trim(text_between(text->bytes, open));
    return text_between(open + 1, close);
}

static struct text without_offset(struct text symbol)
{
    struct text name = symbol, offset;
    uint64_t value;
    bool has_offset = take_after_last(&name, '+', &offset) && text_starts_with(offset, "0x") &&
                      address_parse(text_skip(offset, 2), &value);
    return has_offset ? name : symbol;
}

/* Fields such as -F +insn follow the module. */
static struct text without_further_fields(struct text text)
{
    struct text rest = text;
    if (text_ends_with(text, ")") || (!take_through(&rest, " (/", NULL) && !take_through(&rest, " ([", NULL)) ||
        !take_through(&rest, ") ", NULL))
        return text;
    return text_head(text, text.length - rest.length - 1);
}

bool perf_frame_parse(struct text line, struct perf_frame *frame)
{
    if (!address_parse(take_word(&line), &frame->address))
        return false;

    /* With -F +addr the first address is the data's, and the code's follows. */
    struct text rest = line, word = take_word(&rest);
    uint64_t address;
    if (line.length - rest.length > ADDRESS_DIGITS && address_parse(word, &address)) {
        frame->address = address;
        line = rest;
    }
    line = without_further_fields(text_trim(line));
    frame->module = take_module(&line);
    frame->is_inlined = text_is(frame->module, "inlined");
    if (frame->is_inlined)
        frame->module = TEXT("");
    frame->symbol = without_offset(line);
    return true;
}
