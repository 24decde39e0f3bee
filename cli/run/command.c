#include "cli/run/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

static bool can_exec(const char *path)
{
    if (!is_executable(path))
        return false;
    char interpreter[256];
    FILE *file = fopen(path, "re");
    bool is_script =
        file && fscanf(file, "#!%*[ \t]") != EOF && ftell(file) >= 2 && fscanf(file, "%255[^ \t\n]", interpreter) == 1;
    if (file)
        fclose(file);
    return !is_script || is_executable(interpreter);
}

bool command_exists(const char *name)
{
    if (strchr(name, '/'))
        return can_exec(name);
    const char *list = getenv("PATH");
    for (const char *entry = list ? list : "/bin:/usr/bin";; entry++) {
        char path[PATH_MAX];
        int length = (int)strcspn(entry, ":");
        if (path_format(path, "%.*s%s%s", length, entry, length ? "/" : "", name) && can_exec(path))
            return true;
        entry += length;
        if (!*entry)
            return false;
    }
}

int command_exec(char **words)
{
    execvp(words[0], words);
    int cause = errno;
    log_say("cannot run %s: %s", words[0], strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
