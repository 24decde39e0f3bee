/* The fastest path through a kernel trace in CSV: many rows at a time, each with plain times and no counters. */
#pragma once

#include "agent/readers/amd/dispatches.h"
#include "agent/readers/text/csv.h"
#include "agent/readers/text/scan.h"

/* The fields that are a scan's stamps. */
enum stamp { STAMP_ID, STAMP_START, STAMP_END };

/* All zeros is for a table that is no trace. */
struct trace_rows {
    struct input *input;
    struct dispatches *dispatches;
    const struct scan *scan; /* of at most SCAN_LIST_CELLS_MAX cells */
    scan_list_function *scan_list;
    size_t kernel_column, device_column; /* the device's may be NO_COLUMN */
    bool has_ids;

    /* How many plain rows have come one after the other. No more are scanned ahead, so that a file of other rows is
     * scanned twice at most. */
    size_t run_length;
};

/* Without ids, this tells a dispatch from a header or a sum. */
static inline bool looks_like_device(struct text cell)
{
    return cell.length && is_digit(cell.bytes[cell.length - 1]);
}

/* Notes a dispatch that was read alone, with `scan`. If it was plain, a run begins. */
static inline void trace_rows_note(struct trace_rows *trace, const struct dispatch *dispatch)
{
    trace->run_length = trace->scan && dispatch->has_duration && trace->scan->stamps[STAMP_END] != SCAN_NOT_PLAIN &&
                        !trace->scan->has_inner_quotes;
}

/* A format's `lines`, during a run. */
size_t trace_rows_read(struct trace_rows *trace, const struct text *lines, size_t count);
