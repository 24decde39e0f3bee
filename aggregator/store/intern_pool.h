/* One counted copy of each of many equal values. A job's threads have few names, and stand in few places. */
#pragma once

#include "base/keyed.h"
#include "base/text.h"

/* `{.values.indices.budget = budget}` is an empty one. */
struct intern_pool {
    KEYED(struct interned *) values; /* by the hash of their bytes */
    size_t size;                     /* approximate bytes */
};

/* The pool's copy, which is aligned to 8 bytes and followed by a NUL. Equal bytes give the same pointer. */
const void *intern(struct intern_pool *pool, struct text bytes);

/* As text_copy_valid, for a text of at most LABEL_LENGTH_MAX bytes. */
const char *intern_label(struct intern_pool *pool, struct text label);

/* Once for each call of those. Takes NULL. The pool frees its own memory with its last value. */
void intern_release(struct intern_pool *pool, const void *copy);
