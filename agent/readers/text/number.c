#include "agent/readers/text/number.h"

#include "agent/readers/text/words.h"
#include "base/array.h"

enum { FRACTION_DIGITS = 9, SAFE_DIGITS = 19, EXPONENT_MAX = 9999 };

static const char *const absent_words[] = {"", "None", "NA", "N/A", "null", "nan", "-nan"};

struct decimal {
    struct text whole, fraction;
    ptrdiff_t exponent;
};

static struct text take_digits(struct text *rest)
{
    size_t count = 0;
    while (count < rest->length && is_digit(rest->bytes[count]))
        count++;
    struct text digits = text_head(*rest, count);
    *rest = text_skip(*rest, count);
    return digits;
}

static bool take_either(struct text *rest, char one, char other)
{
    if (!rest->length || (rest->bytes[0] != one && rest->bytes[0] != other))
        return false;
    *rest = text_skip(*rest, 1);
    return true;
}

/* Skips a sign; true if minus. */
static bool take_sign(struct text *rest)
{
    bool negative = text_starts_with(*rest, "-");
    take_either(rest, '-', '+');
    return negative;
}

static bool take_exponent(struct text *rest, ptrdiff_t *exponent)
{
    bool negative = take_sign(rest);
    struct text digits = take_digits(rest);
    for (size_t i = 0; i < digits.length; i++)
        *exponent = MIN(*exponent * 10 + (digits.bytes[i] - '0'), EXPONENT_MAX);
    if (negative)
        *exponent = -*exponent;
    return digits.length > 0;
}

/* Digit 0 is the first written; digits out of range are 0. */
static unsigned digit_at(const struct decimal *decimal, ptrdiff_t digit)
{
    size_t at = (size_t)digit;
    if (digit < 0 || at >= decimal->whole.length + decimal->fraction.length)
        return 0;
    if (at < decimal->whole.length)
        return (unsigned)(decimal->whole.bytes[at] - '0');
    return (unsigned)(decimal->fraction.bytes[at - decimal->whole.length] - '0');
}

static bool evaluate(const struct decimal *decimal, struct number *number)
{
    ptrdiff_t point = (ptrdiff_t)decimal->whole.length + decimal->exponent;
    uint64_t whole = 0;
    for (ptrdiff_t digit = 0; digit < point; digit++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, digit_at(decimal, digit), &whole))
            return false;

    uint32_t billionths = 0;
    if (decimal->fraction.length || decimal->exponent < 0) {
        for (ptrdiff_t digit = point; digit < point + FRACTION_DIGITS; digit++)
            billionths = billionths * 10 + digit_at(decimal, digit);
        billionths += digit_at(decimal, point + FRACTION_DIGITS) >= 5;
    }
    if (billionths == NANOS_PER_UNIT && __builtin_add_overflow(whole, 1, &whole))
        return false;
    *number = (struct number){whole, billionths % NANOS_PER_UNIT};
    return true;
}

static bool is_absent(struct text text)
{
    for (size_t i = 0; i < COUNT_OF(absent_words); i++)
        if (text_is_like(text, text_of(absent_words[i])))
            return true;
    return false;
}

/* Parses a fraction from `at` on. Returns 10^9 if it rounds up to 1. */
static uint32_t take_billionths(struct text text, size_t *at)
{
    static const uint32_t scales[] = {1000000000, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    size_t first = *at, next = first, stop = MIN(text.length, first + FRACTION_DIGITS);
    uint32_t value = 0;
    for (; next < stop && is_digit(text.bytes[next]); next++)
        value = value * 10 + (uint32_t)(text.bytes[next] - '0');
    value *= scales[next - first];
    struct text rest = text_skip(text, next), further = take_digits(&rest);
    *at = next + further.length;
    return value + (further.length && further.bytes[0] >= '5');
}

/* The fast path: no sign, exponent or overflow. */
static bool parse_plain(struct text text, struct number *number)
{
    if (text_equals(text, TEXT(ROCPROF_ZERO))) {
        *number = (struct number){0};
        return true;
    }
    size_t at = 0, safe_length = MIN(text.length, SAFE_DIGITS);
    uint64_t value = 0;
    for (; at + WORD_SIZE <= safe_length; at += WORD_SIZE) {
        uint64_t digits = load_word(text.bytes + at) ^ EVERY_BYTE('0');
        if (!are_digits(digits))
            break;
        value = value * 100000000 + join_digits(digits);
    }
    for (; at < safe_length && is_digit(text.bytes[at]); at++)
        value = value * 10 + (uint64_t)(text.bytes[at] - '0');
    uint32_t billionths = 0;
    if (at > 0 && at < text.length && text.bytes[at] == '.') {
        at++;
        billionths = take_billionths(text, &at);
    }
    if (at == 0 || (at < text.length && !text_equals(text_skip(text, at), TEXT("e+00"))))
        return false;
    *number = billionths == NANOS_PER_UNIT ? (struct number){value + 1, 0} : (struct number){value, billionths};
    return true;
}

/* Not inlined, so that plain numbers do not pay for its registers. */
__attribute__((noinline)) static enum number_status parse_any(struct text text, bool decimal_comma,
                                                              struct number *number)
{
    *number = (struct number){0};
    struct text rest = text;
    bool negative = take_sign(&rest);
    struct decimal decimal = {.whole = take_digits(&rest)};
    if (take_either(&rest, '.', decimal_comma ? ',' : '.'))
        decimal.fraction = take_digits(&rest);
    if (!decimal.whole.length && !decimal.fraction.length)
        return is_absent(text) ? NUMBER_ABSENT : NUMBER_INVALID;
    if (take_either(&rest, 'e', 'E') && !take_exponent(&rest, &decimal.exponent))
        return NUMBER_INVALID;
    if (rest.length || !evaluate(&decimal, number))
        return NUMBER_INVALID;
    return negative && (number->whole || number->billionths) ? NUMBER_NEGATIVE : NUMBER_VALID;
}

enum number_status number_parse(struct text text, bool decimal_comma, struct number *number)
{
    return parse_plain(text, number) ? NUMBER_VALID : parse_any(text, decimal_comma, number);
}
