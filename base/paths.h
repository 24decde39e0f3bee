/* Each function builds a path, and returns false if it cannot build all of it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

bool path_format(char path[PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `name` in the XDG base directory that `variable` gives, or else in `under_home`. */
bool path_of_user(char path[PATH_MAX], const char *variable, const char *under_home, const char *name);

/* `name` in the directory of the running executable. */
bool path_beside_executable(char path[PATH_MAX], const char *name);
