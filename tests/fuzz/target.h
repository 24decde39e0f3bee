/* A fuzz target is a program in this directory, a row in meson.build and a directory of small inputs, seeds/PROGRAM.
 * Inputs that once broke it are kept there too. One program can be several targets: for seeds/PROGRAM-VARIANT it runs
 * with FUZZ_VARIANT set.
 *
 * tests/fuzz/test_fuzz.py runs every target briefly through mutate.c, and `./dev bench fuzz` at length through
 * libFuzzer. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns 0, and aborts on a fault. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition, ...) \
    ((condition) ? (void)0 : (fprintf(stderr, __VA_ARGS__), fprintf(stderr, " (%s:%d)\n", __FILE__, __LINE__), abort()))
