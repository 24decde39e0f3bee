/* The names of kernels by the numbers that a runtime gives them, counting up from 1. Any thread may call these.
 *
 * A BLAS library loads a hundred thousand kernels and runs a few, so a name goes to libperfweir only when it is used.
 */
#pragma once

#include "emit/perfweir.h"

void kernel_names_add(uint64_t number, const char *name);

/* The kernel's id; that of "(unnamed)" for an unknown number. */
perfweir_id kernel_names_id(uint64_t number);
