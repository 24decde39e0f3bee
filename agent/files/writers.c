#include "agent/files/writers.h"

#include <fcntl.h>
#include <glob.h>

bool writers_have(struct writers *writers, const struct stat *file)
{
    if (clock_monotonic_ns() >= writers->expiry_ns) {
        glob_t links = {0};
        struct stat status;
        map_free(&writers->inodes);
        glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
        /* A link's own mode is that in which its file was opened. No file server is asked, since one may hang. */
        for (size_t i = 0; i < links.gl_pathc; i++)
            if (lstat(links.gl_pathv[i], &status) == 0 && status.st_mode & S_IWUSR &&
                fstatat(AT_FDCWD, links.gl_pathv[i], &status, AT_STATX_DONT_SYNC) == 0)
                map_put(&writers->inodes, inode_key(&status), 0);
        globfree(&links);
        writers->expiry_ns = clock_monotonic_ns() + SECOND_NS;
    }
    return map_get(&writers->inodes, inode_key(file)) != MAP_ABSENT;
}
