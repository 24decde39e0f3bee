#include "aggregator/disk/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/paths.h"
#include "base/procfs.h"
#include "base/random.h"

enum { STALE_AFTER_S = 30, ATTEMPTS = 8 };

/* A file's first line, and when it was last touched. Opening it makes NFS ask the server. */
static bool read_line(const char *path, char *line, int size, time_t *touched)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    struct stat status = {0};
    if (!fgets(line, size, file) || fstat(fileno(file), &status) < 0)
        *line = '\0';
    line[strcspn(line, "\n")] = '\0';
    fclose(file);
    if (touched)
        *touched = status.st_mtime;
    return true;
}

/* "PID on HOST (MACHINE START)": MACHINE is where process ids mean the same, and START tells a reused id apart. */
struct identity {
    char machine[96];
    char start[24]; /* empty if the process has ended */
};

static struct identity identify(long pid)
{
    struct identity identity = {0};
    char line[64] = "";
    struct stat pids = {0};
    read_line("/proc/sys/kernel/random/boot_id", line, sizeof line, NULL);
    stat("/proc/self/ns/pid", &pids);
    snprintf(identity.machine, sizeof identity.machine, "%.40s/%ju", line, (uintmax_t)pids.st_ino);

    struct task_status status;
    if (pid > 0 && procfs_read_status((uint32_t)pid, 0, &status) && !status.has_ended)
        snprintf(identity.start, sizeof identity.start, "%" PRIu64, status.start_ticks);
    return identity;
}

static bool is_alive(const char *owner, time_t untouched_s)
{
    struct identity said, found = identify(strtol(owner, NULL, 10));
    if (sscanf(owner, "%*s on %*s (%95s %23[0-9])", said.machine, said.start) == 2 &&
        strcmp(said.machine, found.machine) == 0)
        return strcmp(said.start, found.start) == 0;
    return untouched_s < STALE_AFTER_S;
}

/* A candidate for the lock: a file that names this process, and the file server's time when it was made. */
struct candidate {
    char path[PATH_MAX];
    const char *owner;
    time_t made;
};

/* Makes `path` a hard link to the candidate. Replacing a dead owner needs a lock of its own, `path`.next, or two
 * processes could both succeed. */
static int claim(const struct candidate *candidate, const char *path, struct error *error)
{
    char owner[LOCK_OWNER_SIZE], again[LOCK_OWNER_SIZE], next[PATH_MAX];
    time_t touched;
    for (int attempt = 0; attempt < ATTEMPTS && path_format(next, "%s.next", path); attempt++) {
        if (link(candidate->path, path) == 0)
            return 0;
        if (errno != EEXIST)
            return error_set(error, errno, "cannot make %s: %m; choose another --dir", path);
        if (!read_line(path, owner, sizeof owner, &touched))
            continue;
        if (strcmp(owner, candidate->owner) == 0)
            return 0; /* NFS lost the reply to a link that worked */
        if (is_alive(owner, candidate->made - touched))
            return error_set(error, EBUSY, "process %.*s", (int)strcspn(owner, "(") - 1, owner);
        int status = claim(candidate, next, error);
        if (status < 0)
            return status;
        if (read_line(path, again, sizeof again, NULL) && strcmp(owner, again) == 0 && rename(next, path) == 0)
            return 0;
        unlink(next);
    }
    return error_set(error, EBUSY, "one that is just starting");
}

int lock_take(struct lock *lock, const char *directory, struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "?", owner[LOCK_OWNER_SIZE];
    gethostname(host, sizeof host);
    struct identity identity = identify(getpid());
    snprintf(owner, sizeof owner, "%d on %s (%s %s)", (int)getpid(), host, identity.machine, identity.start);

    *lock = (struct lock){0};
    struct candidate candidate = {.owner = owner};
    if (!path_format(lock->path, "%s/" LOCK_FILE, directory) ||
        !path_format(candidate.path, "%s.%016" PRIx64, lock->path, random_number()))
        return error_set(error, ENAMETOOLONG, "%s is too long a path for a state directory", directory);
    int file = open(candidate.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), status = 0;
    struct stat made = {0};
    if (file < 0 || dprintf(file, "%s\n", owner) < 0 || fsync(file) < 0 || fstat(file, &made) < 0)
        status = error_set(error, errno, "cannot write in %s: %m; make room there, or choose another --dir", directory);
    if (file >= 0)
        close(file);
    candidate.made = made.st_mtime;
    if (status == 0)
        status = claim(&candidate, lock->path, error);
    unlink(candidate.path);
    if (status == -EBUSY)
        error_format(error,
                     "another aggregator has %s: %s. Stop it, or choose another --dir; one that died on another "
                     "machine is given up after %d s",
                     directory, error->text, STALE_AFTER_S);
    if (status == 0)
        memcpy(lock->owner, owner, sizeof owner);
    return status;
}

bool lock_is_held(const char *directory)
{
    char path[PATH_MAX], owner[LOCK_OWNER_SIZE];
    time_t touched;
    return path_format(path, "%s/" LOCK_FILE, directory) && read_line(path, owner, sizeof owner, &touched) &&
           is_alive(owner, time(NULL) - touched);
}

bool lock_renew(const struct lock *lock)
{
    char owner[LOCK_OWNER_SIZE];
    if (!read_line(lock->path, owner, sizeof owner, NULL))
        return errno != ENOENT;
    if (*owner && strcmp(owner, lock->owner) != 0)
        return false;
    utimensat(AT_FDCWD, lock->path, NULL, 0);
    return true;
}

void lock_release(struct lock *lock)
{
    if (*lock->owner && lock_renew(lock))
        unlink(lock->path);
    *lock->owner = '\0';
}
