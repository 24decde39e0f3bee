/* Replacing a file so that a reader, or a crash, finds either the old one or the whole of the new one. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

/* Replaces `path` with what `fill` writes, mode 0600, and syncs it. `fill` need not check its writes. One writer at a
 * time for each path. */
int file_replace(const char *path, void (*fill)(FILE *file, const void *context), const void *context,
                 struct error *error);

int file_replace_text(const char *path, struct text content, struct error *error);
