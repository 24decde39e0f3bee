/* A function that can fail returns a negative errno, or NULL, and leaves a sentence for the user in the caller's
 * `struct error`: what happened, where, and what to do. */
#pragma once

struct error {
    char text[1024];
};

/* Sets the message. The old text may be an argument, so that a caller can add context. */
void error_format(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the message and yields -code: `return error_set(error, ENOENT, ...)`. */
#define error_set(error, code, ...)        \
    __extension__({                        \
        int error_code = (code);           \
        error_format(error, __VA_ARGS__);  \
        error_code > 0 ? -error_code : -1; \
    })
