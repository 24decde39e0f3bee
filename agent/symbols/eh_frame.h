/* The bounds of functions, from the unwinding tables that even stripped code keeps. */
#ifndef AGENT_SYMBOLS_EH_FRAME_H
#define AGENT_SYMBOLS_EH_FRAME_H

#include "agent/symbols/elf_file.h"

typedef void frame_visitor(void *context, uint64_t start, uint64_t size);

/* Visits each function that the table describes, up to its end or the first damage. */
void eh_frame_walk(const struct elf_file *file, frame_visitor *visit, void *context);

#endif
