#include "agent/readers/reader.h"

/* In the order in which they are tried: those with a sure sign come before those that go by the look of a line. */
static const struct format *const formats[] = {
    &rocpd_format, &rocprof_json_format,    &rocprof_text_format,  &dispatch_csv_format,
    &lprof_format, &maqao_functions_format, &maqao_threads_format, &maqao_topology_format,
    &vtune_format, &perf_script_format,     &perf_stat_format,     NULL,
};

static const struct format *first_to_recognise(const struct preview *preview)
{
    const struct format *const *format = formats;
    while (*format && !(*format)->recognise(preview))
        format++;
    return *format;
}

/* Nearly every file shows its format in its first lines, which spares each wrong format a search of the whole head. */
const struct format *format_find(const struct preview *preview)
{
    enum { GLANCE_SIZE = 8192 };
    const char *end = preview->head.length > GLANCE_SIZE ? memrchr(preview->head.bytes, '\n', GLANCE_SIZE) : NULL;
    struct preview glance = *preview;
    glance.head.length = end ? (size_t)(end + 1 - preview->head.bytes) : 0;
    const struct format *format = end ? first_to_recognise(&glance) : NULL;
    return format ? format : first_to_recognise(preview);
}

void format_list(struct buffer *list)
{
    for (const struct format *const *format = formats; *format; format++)
        buffer_printf(list, "%s%s", format == formats ? "" : ", ", (*format)->title);
}
