#include "base/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "base/paths.h"

/* Errors are ignored: some file systems cannot sync a directory. */
static void sync_directory_of(char *path)
{
    int directory = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return;
    fsync(directory);
    close(directory);
}

/* Returns 0 or a positive errno. */
static int write_draft(const char *draft, void (*fill)(FILE *file, const void *context), const void *context)
{
    unlink(draft);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    FILE *file = fdopen(descriptor, "w");
    if (!file) {
        close(descriptor);
        return ENOMEM;
    }
    char storage[32 * KIB];
    setvbuf(file, storage, _IOFBF, sizeof storage);
    fill(file, context);
    int failure = fflush(file) != 0 || ferror(file) || fsync(descriptor) < 0 ? errno : 0;
    return fclose(file) != 0 && !failure ? errno : failure;
}

int file_replace(const char *path, void (*fill)(FILE *file, const void *context), const void *context,
                 struct error *error)
{
    char draft[PATH_MAX];
    if (!path_format(draft, "%s.new", path))
        return error_set(error, ENAMETOOLONG, "cannot write %s: the path is too long", path);
    int failure = write_draft(draft, fill, context);
    if (!failure && rename(draft, path) < 0)
        failure = errno;
    if (failure) {
        unlink(draft);
        return error_set(error, failure, "cannot write %s: %s", path, strerror(failure));
    }
    sync_directory_of(draft);
    return 0;
}

static void write_text(FILE *file, const void *context)
{
    const struct text *content = context;
    fwrite(content->bytes, 1, content->length, file);
}

int file_replace_text(const char *path, struct text content, struct error *error)
{
    return file_replace(path, write_text, &content, error);
}
