/* Names by number, for input that lists many more than it goes on to use. They wait in an unnamed temporary file, and
 * only those in use are held in memory. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/keyed.h"

enum { STORED_NAMES_MAX = 1 << 20 };

/* To initialise, zero it and set the two budgets. */
struct name_store {
    FILE *file;
    off_t size;
    KEYED(struct stored_name) entries;
    struct buffer loaded;
};

void name_store_clear(struct name_store *store);

/* Replaces any name that the number had. */
int name_store_put(struct name_store *store, uint64_t number, struct text name, struct error *error);

/* The name lasts until the next call, and is empty if the number has none. */
int name_store_get(struct name_store *store, uint64_t number, struct text *name, struct error *error);
