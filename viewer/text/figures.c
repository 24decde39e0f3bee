#include "viewer/text/figures.h"

#include <stdio.h>
#include <time.h>

/* Empty unless `figure` is known. */
__attribute__((format(printf, 2, 3))) static struct label label_if(double figure, const char *format, ...)
{
    struct label label = {""};
    va_list arguments;
    va_start(arguments, format);
    if (isfinite(figure))
        vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

struct label amount_label(double amount)
{
    static const char prefixes[] = "MGTPEZY";
    if (!(fabs(amount) >= 999.5))
        return label_if(amount, "%.3g", amount);
    if (fabs(amount) < 999999.5)
        return label_if(amount, "%ld,%03ld", lround(amount) / 1000, labs(lround(amount)) % 1000);
    size_t prefix = 0;
    for (amount /= 1e6; fabs(amount) >= 999.5 && prefixes[prefix + 1]; prefix++)
        amount /= 1000;
    return label_if(amount, "%.*f %c", (fabs(amount) < 99.95) + (fabs(amount) < 9.995), amount, prefixes[prefix]);
}

static struct label bytes_label(double bytes)
{
    return label_if(bytes, "%s%sB", amount_label(bytes).text, fabs(bytes) < 999999.5 ? " " : "");
}

static struct label decimal_label(double number)
{
    return label_if(number, "%.*f", (number < 99.95) + (number < 9.995), number);
}

struct label time_label(double duration_ns)
{
    return duration_ns > 0 ? duration_label(duration_ns) : label_if(duration_ns, "0");
}

struct label percent_label(double percent)
{
    return percent > 0 && percent < 0.05 ? label_if(percent, "<0.1%%") : label_if(percent, "%.1f%%", percent);
}

struct label fraction_label(double fraction)
{
    return label_if(fraction, "%.0f%%", 100 * fraction);
}

struct label ratio_label(double ratio)
{
    return label_if(ratio, "%s×", decimal_label(ratio).text);
}

struct label clock_label(double unix_s, bool has_date)
{
    struct label label = {""};
    struct tm local;
    if (fabs(unix_s) < 0x1p40 && localtime_r(&(time_t){(time_t)unix_s}, &local))
        strftime(label.text, sizeof label.text, has_date ? "%F %R" : "%T", &local);
    return label;
}

struct label value_label(enum cell_kind kind, double value)
{
    static struct label (*const labels[CELL_KIND_COUNT])(double) = {
        [CELL_AMOUNT] = amount_label, [CELL_BYTES] = bytes_label,     [CELL_DECIMAL] = decimal_label,
        [CELL_TIME] = time_label,     [CELL_PERCENT] = percent_label, [CELL_FRACTION] = fraction_label,
        [CELL_RATIO] = ratio_label,
    };
    return kind == CELL_DATE || kind == CELL_CLOCK ? clock_label(value, kind == CELL_DATE) : labels[kind](value);
}

struct label counted_label(double count, const char *noun)
{
    const char *plural = text_ends_with(text_of(noun), "ch") || text_ends_with(text_of(noun), "s") ? "es" : "s";
    return label_if(count, "%s %s%s", amount_label(count).text, noun, count == 1 ? "" : plural);
}

static size_t steps_of(double fraction, size_t steps)
{
    return fraction > 0 ? (size_t)lround(fmin(fraction, 1) * (double)steps) : 0;
}

void write_bar(struct buffer *out, double fraction, size_t width, bool is_waiting)
{
    static const char *const tips[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    size_t eighths = is_waiting ? 8 * steps_of(fraction, width) : steps_of(fraction, 8 * width);
    for (size_t i = 0; i < eighths / 8; i++)
        buffer_printf(out, "%s", is_waiting ? "░" : "█");
    buffer_printf(out, "%s%*s", tips[eighths % 8], (int)(width - (eighths + 7) / 8), "");
}

const char *height_glyph(double fraction)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    return isnan(fraction) ? " " : fraction <= 0 ? "·" : heights[steps_of(fraction, COUNT_OF(heights) - 1)];
}
