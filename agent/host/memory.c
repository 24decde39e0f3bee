#include "agent/host/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/procfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_1_ROOT CGROUP_ROOT "/memory"

enum { FILE_SIZE_MAX = 16384 };

/* With a newline before it, so that every line starts with one. Empty if it cannot be read. */
struct file {
    char text[FILE_SIZE_MAX];
};

static bool read_file(struct file *file, const char *directory, const char *name)
{
    char path[PATH_MAX];
    int descriptor = path_format(path, "%s/%s", directory, name) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    size_t length = 1;
    for (ssize_t more;
         descriptor >= 0 && (more = read(descriptor, file->text + length, FILE_SIZE_MAX - 1 - length)) > 0;)
        length += (size_t)more;
    if (descriptor >= 0)
        close(descriptor);
    file->text[0] = '\n';
    file->text[length] = '\0';
    return length > 1;
}

static bool read_of_process(struct file *file, uint32_t pid, const char *name)
{
    char directory[32];
    snprintf(directory, sizeof directory, "/proc/%" PRIu32, pid);
    return read_file(file, directory, name);
}

/* The number after `label`, or -1. */
static int64_t number_after(const struct file *file, const char *label)
{
    const char *line = strstr(file->text, label);
    char *end = NULL;
    int64_t number = line ? strtoll(line + strlen(label), &end, 10) : -1;
    return line && end > line + strlen(label) ? number : -1;
}

static uint64_t size_after(const struct file *file, const char *label, uint64_t unit)
{
    return (uint64_t)MAX(number_after(file, label), 0) * unit;
}

static bool read_use(uint32_t id, struct memory_use *use)
{
    uint64_t sizes[PROCESS_SIZE_COUNT] = {0};
    procfs_read_sizes(id, sizes);
    uint64_t resident = sizes[PROCESS_RESIDENT];
    *use = (struct memory_use){sizes[PROCESS_MAPPED], resident, sizes[PROCESS_DATA],
                               resident - MIN(sizes[PROCESS_SHARED], resident)};
    return use->mapped > 0;
}

bool memory_read_use(uint32_t pid, struct memory_use *use)
{
    return read_use(pid, use) || read_use(procfs_live_id(pid), use);
}

uint64_t memory_read_peak(uint32_t pid)
{
    struct file file;
    read_of_process(&file, pid, "status");
    return size_after(&file, "\nVmHWM:", KIB);
}

uint64_t memory_read_share(uint32_t pid)
{
    struct file file;
    read_of_process(&file, pid, "smaps_rollup");
    return size_after(&file, "\nPss:", KIB);
}

static struct limit limit_of(enum limit_kind kind, uint64_t size, uint64_t used)
{
    return (struct limit){kind, size, size - MIN(used, size)};
}

static struct limit read_rlimit(uint32_t pid, enum limit_kind kind, uint64_t used)
{
    struct rlimit limit;
    bool is_set = prlimit((pid_t)pid, kind == LIMIT_DATA ? RLIMIT_DATA : RLIMIT_AS, NULL, &limit) == 0 &&
                  limit.rlim_cur != RLIM_INFINITY;
    return is_set ? limit_of(kind, limit.rlim_cur, used) : (struct limit){0};
}

struct limit memory_read_rlimit(uint32_t pid, const struct memory_use *use)
{
    return nearer_limit(read_rlimit(pid, LIMIT_ADDRESS_SPACE, use->mapped), read_rlimit(pid, LIMIT_DATA, use->data));
}

struct limit memory_read_node_limit(void)
{
    struct file file;
    read_file(&file, "/proc", "meminfo");
    uint64_t size = size_after(&file, "\nMemTotal:", KIB);
    return (struct limit){size ? LIMIT_NODE : LIMIT_NONE, size, size_after(&file, "\nMemAvailable:", KIB)};
}

static bool is_version_1(const char *cgroup)
{
    return text_starts_with(text_of(cgroup), CGROUP_1_ROOT "/");
}

/* Cuts off the last name. False at the root. */
static bool go_to_parent(char cgroup[PATH_MAX])
{
    size_t root_length = strlen(is_version_1(cgroup) ? CGROUP_1_ROOT "/" : CGROUP_ROOT "/");
    if (strlen(cgroup) <= root_length)
        return false;
    cgroup[MAX((size_t)(strrchr(cgroup, '/') - cgroup), root_length)] = '\0';
    return true;
}

/* A container may see only the end of the path, and in version 2 a cgroup may leave its memory to an ancestor. */
char *cgroup_of(struct budget *budget, uint32_t pid)
{
    struct file file;
    read_of_process(&file, pid, "cgroup");
    const char *old = strstr(file.text, ":memory:/"), *line = old ? old : strstr(file.text, "\n0::/");
    const char *own = line ? strchr(line, '/') : NULL;
    char cgroup[PATH_MAX];
    if (!own || strstr(own, "/..") ||
        !path_format(cgroup, "%s%.*s", old ? CGROUP_1_ROOT : CGROUP_ROOT, (int)strcspn(own, "\n"), own))
        return NULL;
    do
        if (read_file(&file, cgroup, old ? "memory.limit_in_bytes" : "memory.max"))
            return text_copy(budget, text_of(cgroup));
    while (go_to_parent(cgroup));
    return NULL;
}

struct limit cgroup_read_limit(const char *cgroup)
{
    const int64_t unlimited_from = INT64_C(1) << 60;
    char at[PATH_MAX], lowest_at[PATH_MAX];
    struct file file;
    int64_t lowest = unlimited_from;
    bool is_old = is_version_1(cgroup);
    path_format(at, "%s", cgroup);
    do {
        read_file(&file, at, is_old ? "memory.limit_in_bytes" : "memory.max");
        int64_t size = number_after(&file, "\n");
        if (size >= 0 && size <= lowest) {
            lowest = size;
            path_format(lowest_at, "%s", at);
        }
    } while (go_to_parent(at));
    if (lowest == unlimited_from)
        return (struct limit){0};
    read_file(&file, lowest_at, "memory.stat");
    return limit_of(LIMIT_CGROUP, (uint64_t)lowest,
                    size_after(&file, is_old ? "\ntotal_rss " : "\nanon ", 1) +
                        size_after(&file, is_old ? "\ntotal_shmem " : "\nshmem ", 1));
}

int64_t memory_count_kills(const char *cgroup)
{
    struct file file;
    read_file(&file, cgroup ? cgroup : "/proc",
              !cgroup                ? "vmstat"
              : is_version_1(cgroup) ? "memory.oom_control"
                                     : "memory.events");
    return number_after(&file, "\noom_kill ");
}
