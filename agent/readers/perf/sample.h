/* The lines of `perf script`:
 *
 *   comm [pid/]tid [[cpu]] [time:] [period] [event:] [frame]
 *           frame
 *
 * where a frame is `address symbol[+0xoffset] [(module)]`. A comm can hold spaces and brackets and end in digits, so
 * the time or the event is found first, and what stands before it is read from the right. */
#pragma once

#include "base/text.h"

struct perf_sample {
    uint32_t pid, tid; /* UINT32_MAX for -1, which perf prints for a thread that is exiting */
    uint32_t cpu;
    bool has_cpu, has_time, has_period;
    uint64_t time_ns, period;
};

struct perf_heading {
    struct perf_sample sample;
    struct text comm, event;
    struct text rest; /* the sample's own frame, a tracepoint's fields, or nothing */
};

bool perf_heading_parse(struct text line, struct perf_heading *heading);

struct perf_frame {
    uint64_t address;
    struct text symbol, module;
    bool is_inlined; /* into the next frame; it then has no module */
};

bool perf_frame_parse(struct text line, struct perf_frame *frame);
