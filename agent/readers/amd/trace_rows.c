#include "agent/readers/amd/trace_rows.h"

_Static_assert((int)LINES_AT_ONCE_MAX <= SCAN_LINES_MAX, "a list is scanned at once");

/* Fills `calls` from the first rows that have plain times and a plain id. */
static void list_calls(const struct trace_rows *trace, const struct scanned_list *scanned, const struct text *lines,
                       size_t count, struct call_list *calls)
{
    const struct scan scan = *trace->scan; /* copies, which no call can alias */
    const size_t kernel_column = trace->kernel_column, device_column = trace->device_column;
    size_t at = 0;
    for (; at < count; at++) {
        struct text kernel = scan_list_cell(&scan, scanned, lines, at, kernel_column);
        struct text device =
            device_column == NO_COLUMN ? TEXT("") : scan_list_cell(&scan, scanned, lines, at, device_column);
        uint64_t start_ns = scanned->stamps[STAMP_START][at], end_ns = scanned->stamps[STAMP_END][at];
        if (!start_ns || end_ns < start_ns || end_ns == SCAN_NOT_PLAIN || !csv_strip_outer(&kernel) ||
            !csv_strip_outer(&device) ||
            (trace->has_ids ? scanned->stamps[STAMP_ID][at] == SCAN_NOT_PLAIN : !looks_like_device(device)))
            break;
        calls->kernels[at] = kernel;
        calls->devices[at] = device;
        calls->durations_ns[at] = end_ns - start_ns;
    }
    calls->count = at;
}

size_t trace_rows_read(struct trace_rows *trace, const struct text *lines, size_t count)
{
    struct scanned_list scanned;
    struct call_list calls;
    count = MIN(count, trace->run_length);
    list_calls(trace, &scanned, lines, trace->scan_list(trace->scan, lines, count, &scanned), &calls);
    trace->run_length = calls.count == count ? trace->run_length + count : 0;
    size_t added = dispatches_add_calls(trace->dispatches, &calls);
    struct id_sequence sequence = trace->input->sequence;
    for (size_t i = 0; i < added; i++)
        id_sequence_add(&sequence, trace->has_ids ? scanned.stamps[STAMP_ID][i] : 0);
    trace->input->sequence = sequence;
    return added;
}
