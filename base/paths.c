#include "base/paths.h"

#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool path_format(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length >= 0 && length < PATH_MAX;
}

bool path_of_user(char path[PATH_MAX], const char *variable, const char *under_home, const char *name)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    if (base && *base == '/')
        return path_format(path, "%s/%s", base, name);
    return home && *home && path_format(path, "%s/%s/%s", home, under_home, name);
}

bool path_beside_executable(char path[PATH_MAX], const char *name)
{
    char self[PATH_MAX];
    return realpath("/proc/self/exe", self) && path_format(path, "%s/%s", dirname(self), name);
}
