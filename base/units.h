/* Sizes and durations as people write them. */
#pragma once

#include "base/text.h"

/* "16M", "1.5GiB", "65536". The prefixes are powers of 1,024. */
bool size_parse(struct text text, size_t *bytes);

/* "10s", "1.5h", "250ms", "1h30m", "2d". A bare number is seconds. */
bool duration_parse(struct text text, int64_t *duration_ns);

/* Returned by value, so that it can be an argument: `printf("%s", size_label(bytes).text)`. */
struct label {
    char text[32];
};

/* "16M", "1.5G": what --memory takes. */
struct label size_label(size_t bytes);

/* Three digits and a unit: "3.33 µs", "22.7 s", "1.25 h". */
struct label duration_label(double duration_ns);
