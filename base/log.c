#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"

enum { MESSAGE_SIZE = 2048, MESSAGES_PER_MINUTE = 10 };

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments, uint64_t held_back)
{
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);

    struct buffer line = {0};
    buffer_printf(&line, LOG_PREFIX);
    buffer_append_printable(&line, text_of(message));
    if (held_back)
        buffer_printf(&line, " (and %" PRIu64 " more messages of this kind)", held_back);
    buffer_printf(&line, "\n");
    fwrite(line.bytes, 1, line.length, stderr);
    buffer_free(&line);
}

void log_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, 0);
    va_end(arguments);
}

void log_limited(struct log_limit *limit, const char *format, ...)
{
    int64_t now_ns = clock_monotonic_ns();
    if (limit->said == 0 || now_ns - limit->period_start_ns > 60 * SECOND_NS) {
        limit->period_start_ns = now_ns;
        limit->said = 0;
    }
    if (limit->said++ >= MESSAGES_PER_MINUTE) {
        limit->held_back++;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, limit->held_back);
    va_end(arguments);
    limit->held_back = 0;
}
