#include "agent/symbols/module_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/classify/naming.h"
#include "base/paths.h"
#include "base/procfs.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* Opens a regular file if its inode matches (0: any). Overlayfs changes the device and the inode's high bits. */
static int open_regular(const char *path, uint64_t inode)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || (inode && (uint32_t)status.st_ino != (uint32_t)inode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Opens the path under the process's root, or else under ours, since the process may have ended. */
static int open_for(uint32_t pid, const char *path, uint64_t inode)
{
    char inside[PATH_MAX];
    int descriptor = path_format(inside, "/proc/%u/root%s", pid, path) ? open_regular(inside, inode) : -1;
    return descriptor >= 0 ? descriptor : open_regular(path, inode);
}

/* Every process has the same vDSO, so the agent's own serves. */
static int copy_vdso(void)
{
    const ElfW(Ehdr) *image = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    int descriptor = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (descriptor >= 0 && write(descriptor, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) < 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

/* A file that has no name any more can still be opened through a descriptor that the process holds. */
static int open_held(uint32_t pid, const char *path, uint64_t inode)
{
    char link[PATH_MAX], target[PATH_MAX];
    DIR *listing = path_format(link, "/proc/%u/fd", pid) ? opendir(link) : NULL;
    if (!listing)
        return -1;
    int descriptor = -1;
    for (const struct dirent *entry; descriptor < 0 && (entry = readdir(listing));) {
        ssize_t length = readlinkat(dirfd(listing), entry->d_name, target, sizeof target);
        if (length > 0 && text_is((struct text){target, (size_t)length}, path) &&
            path_format(link, "/proc/%u/fd/%s", pid, entry->d_name))
            descriptor = open_regular(link, inode);
    }
    closedir(listing);
    return descriptor;
}

int module_file_open(uint32_t pid, const char *path, uint64_t inode)
{
    if (strcmp(path, VDSO_PATH) == 0)
        return copy_vdso();
    if (inode == 0)
        return -1;
    int descriptor = open_for(pid, path, inode);
    if (descriptor >= 0)
        return descriptor;
    uint32_t live = procfs_live_id(pid);
    descriptor = live != pid ? open_for(live, path, inode) : -1;
    char executable[PATH_MAX];
    if (descriptor < 0 && path_format(executable, "/proc/%u/exe", live))
        descriptor = open_regular(executable, inode);
    return descriptor >= 0 ? descriptor : open_held(live, path, inode);
}

static int open_same_build(uint32_t pid, const char *path, const struct elf_file *file, struct elf_file *debug)
{
    int descriptor = open_for(pid, path, 0);
    if (descriptor < 0 || (elf_file_open(debug, descriptor) && strcmp(debug->build_id, file->build_id) == 0 &&
                           debug->sections[SECTION_SYMTAB].size))
        return descriptor;
    close(descriptor);
    return -1;
}

int module_file_open_debug(uint32_t pid, const char *path, const struct elf_file *file, struct elf_file *debug)
{
    static const struct {
        const char *before, *after; /* around the module's directory */
    } link_folders[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};

    char candidate[PATH_MAX], link[NAME_MAX + 1] = "";
    if (strlen(file->build_id) < 4 ||
        !path_format(candidate, DEBUG_ROOT "/.build-id/%.2s/%s.debug", file->build_id, file->build_id + 2))
        return -1;
    pid = procfs_live_id(pid);
    int descriptor = open_same_build(pid, candidate, file, debug);

    elf_file_read(file, SECTION_DEBUGLINK, 0, link, sizeof link - 1);
    int directory_length = (int)(module_short_name(text_of(path)).bytes - path);
    for (size_t i = 0; descriptor < 0 && *link && i < COUNT_OF(link_folders); i++)
        if (path_format(candidate, "%s%.*s%s%s", link_folders[i].before, directory_length, path, link_folders[i].after,
                        link))
            descriptor = open_same_build(pid, candidate, file, debug);
    return descriptor;
}
