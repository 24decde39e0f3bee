#include "base/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum { PATH_SIZE = 64, SHORT_FILE_SIZE = 1024 };
#define LONG_FILE_SIZE_MAX (4 * MIB)

static int open_file(uint32_t pid, uint32_t tid, const char *file)
{
    char path[PATH_SIZE];
    if (tid)
        snprintf(path, sizeof path, "/proc/%u/task/%u/%s", pid, tid, file);
    else
        snprintf(path, sizeof path, "/proc/%u/%s", pid, file);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool procfs_read(uint32_t pid, uint32_t tid, const char *file, struct buffer *content)
{
    content->length = 0;
    int descriptor = open_file(pid, tid, file);
    if (descriptor < 0)
        return false;
    for (ssize_t length; content->length < LONG_FILE_SIZE_MAX &&
                         (length = read(descriptor, buffer_reserve(content, 16 * KIB), 16 * KIB)) > 0;)
        content->length += (size_t)length;
    close(descriptor);
    return content->length > 0;
}

static bool read_if_running(uint32_t pid, struct task_status *status)
{
    return procfs_read_status(pid, 0, status) && (!status->has_ended || status->thread_count > 1);
}

bool procfs_is_running(uint32_t pid)
{
    struct task_status status;
    return read_if_running(pid, &status);
}

uint32_t procfs_parent(uint32_t pid)
{
    struct task_status status;
    return procfs_read_status(pid, 0, &status) ? status.parent : 0;
}

int procfs_check_process(uint32_t pid, struct error *error)
{
    if (!procfs_is_running(pid))
        return error_set(error, ESRCH, "there is no process %u on this node", pid);
    int descriptor = open_file(procfs_live_id(pid), 0, "maps");
    if (descriptor >= 0)
        close(descriptor);
    else if (errno == EACCES || errno == EPERM)
        return error_set(error, EPERM, "process %u belongs to another user, or is privileged", pid);
    return 0;
}

int procfs_open_memory(uint32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/mem", procfs_live_id(pid));
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return descriptor < 0 ? -errno : descriptor;
}

bool procfs_is_foreign(uint32_t pid, bool otherwise)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u", pid);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_uid != geteuid() : otherwise;
}

bool procfs_thread_exists(uint32_t pid, uint32_t tid)
{
    return syscall(SYS_tgkill, pid, tid, 0) == 0 || errno == EPERM;
}

/* Reads the start of a procfs file in one call. Sets errno on failure. */
static bool read_start(int descriptor, char content[SHORT_FILE_SIZE])
{
    ssize_t length = pread(descriptor, content, SHORT_FILE_SIZE - 1, 0);
    errno = length ? errno : ENODATA;
    content[MAX(length, 0)] = '\0';
    return length > 0;
}

static bool read_short(uint32_t pid, uint32_t tid, const char *file, char content[SHORT_FILE_SIZE])
{
    int descriptor = open_file(pid, tid, file);
    if (descriptor < 0)
        return false;
    bool is_read = read_start(descriptor, content);
    int failure = errno;
    close(descriptor);
    errno = failure;
    return is_read;
}

/* Opening a file costs three times as much as reading it. */
static struct kept_file {
    uint32_t pid, tid;
    const char *name; /* NULL if the slot is free */
    int descriptor;
} kept_files[PROCFS_KEPT_COUNT];
static bool keeps_files;

void procfs_keep_files(void)
{
    keeps_files = true;
}

/* As read_short, for a file that is polled. Reading one of a thread that has gone fails, whoever has its id by now. */
static bool read_polled(uint32_t pid, uint32_t tid, const char *file, char content[SHORT_FILE_SIZE])
{
    if (!keeps_files)
        return read_short(pid, tid, file, content);
    struct kept_file *kept = &kept_files[text_hash(text_of(file), tid ? tid : pid) % PROCFS_KEPT_COUNT];
    if (kept->name == file && kept->pid == pid && kept->tid == tid && read_start(kept->descriptor, content))
        return true;
    int descriptor = open_file(pid, tid, file);
    if (descriptor < 0)
        return false;
    if (kept->name)
        close(kept->descriptor);
    *kept = (struct kept_file){pid, tid, file, descriptor};
    return read_start(descriptor, content);
}

static void parse_numbers(char *text, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoull(text, &text, 10);
}

static bool parse_status(char *content, struct task_status *status)
{
    /* Fields of /proc/PID/stat, numbered as in proc(5). */
    enum {
        PARENT = 4,
        FLAGS = 9,
        MINOR_FAULTS,
        CHILD_MINOR_FAULTS,
        MAJOR_FAULTS,
        CHILD_MAJOR_FAULTS,
        USER,
        SYSTEM,
        CHILD_USER,
        CHILD_SYSTEM,
        THREADS = 20,
        START = 22,
        RESIDENT = 24
    };
    enum { FORKED_WITHOUT_EXEC = 0x40 };
    char *name = strchr(content, '('), *name_end = strrchr(content, ')');
    if (!name || !name_end || strlen(name_end) < strlen(") R "))
        return false;
    uint64_t fields[RESIDENT + 1], tick_ns = (uint64_t)(SECOND_NS / sysconf(_SC_CLK_TCK));
    parse_numbers(name_end + strlen(") R "), fields + PARENT, RESIDENT + 1 - PARENT);
    *status = (struct task_status){
        .has_ended = name_end[2] == 'Z' || name_end[2] == 'X',
        .is_stopped = name_end[2] == 'T',
        .is_asleep = name_end[2] != 'R',
        .is_uninterruptible = name_end[2] == 'D',
        .is_forked = fields[FLAGS] & FORKED_WITHOUT_EXEC,
        .parent = (uint32_t)fields[PARENT],
        .thread_count = (uint32_t)fields[THREADS],
        .user_ns = fields[USER] * tick_ns,
        .system_ns = fields[SYSTEM] * tick_ns,
        .page_faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS],
        .resident_bytes = fields[RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
        .start_ticks = fields[START],
        .children_user_ns = fields[CHILD_USER] * tick_ns,
        .children_system_ns = fields[CHILD_SYSTEM] * tick_ns,
        .children_page_faults = fields[CHILD_MINOR_FAULTS] + fields[CHILD_MAJOR_FAULTS],
    };
    snprintf(status->name, sizeof status->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

bool procfs_read_status(uint32_t pid, uint32_t tid, struct task_status *status)
{
    char content[SHORT_FILE_SIZE];
    return read_short(pid, tid, "stat", content) && parse_status(content, status);
}

bool procfs_poll_status(uint32_t pid, uint32_t tid, struct task_status *status)
{
    char content[SHORT_FILE_SIZE];
    return read_polled(pid, tid, "stat", content) && parse_status(content, status);
}

/* Parses the last number of a line such as "NSpid:\t4711\t7". */
static void parse_last(const char *content, const char *label, uint32_t *number)
{
    const char *line = strstr(content, label);
    for (char *next = line ? strchr(line, '\t') : NULL; next && *next == '\t';)
        *number = (uint32_t)strtoul(next, &next, 10);
}

bool procfs_read_origin(uint32_t pid, struct process_origin *origin)
{
    struct task_status status;
    struct buffer content = {0};
    bool is_read = read_if_running(pid, &status) && procfs_read(pid, 0, "status", &content);
    if (is_read) {
        parse_last(buffer_string(&content), "\nNSpid:", &origin->inner_pid);
        parse_last(content.bytes, "\nUid:", &origin->owner);
        origin->started_ns = clock_unix_ns() - clock_read_ns(CLOCK_BOOTTIME) +
                             (int64_t)status.start_ticks * (SECOND_NS / sysconf(_SC_CLK_TCK));
    }
    buffer_free(&content);
    return is_read;
}

bool procfs_read_schedule(uint32_t pid, uint32_t tid, struct task_schedule *schedule)
{
    char content[SHORT_FILE_SIZE];
    uint64_t fields[3];
    if (!read_polled(pid, tid, "schedstat", content))
        return false;
    parse_numbers(content, fields, COUNT_OF(fields));
    *schedule = (struct task_schedule){fields[0], fields[1], fields[2]};
    return schedule->turns > 0;
}

/* Parses a line such as "rchar: 6990"; 0 if there is none. */
static uint64_t parse_labelled(const char *content, const char *label)
{
    const char *line = strstr(content, label), *colon = line ? strchr(line, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : 0;
}

bool procfs_read_switches(uint32_t pid, uint32_t tid, struct task_switches *switches)
{
    char content[SHORT_FILE_SIZE];
    if (!read_polled(pid, tid, "sched", content))
        return false;
    *switches = (struct task_switches){parse_labelled(content, "\nse.nr_migrations"),
                                       parse_labelled(content, "\nnr_voluntary_switches")};
    return strstr(content, "\nnr_involuntary_switches") != NULL;
}

static struct task_transfers parse_transfers(const char *content)
{
    return (struct task_transfers){parse_labelled(content, "rchar"), parse_labelled(content, "wchar"),
                                   parse_labelled(content, "syscr") + parse_labelled(content, "syscw"),
                                   parse_labelled(content, "\nread_bytes") + parse_labelled(content, "\nwrite_bytes")};
}

bool procfs_read_transfers(uint32_t pid, uint32_t tid, struct task_transfers *transfers)
{
    char content[SHORT_FILE_SIZE];
    if (!read_polled(pid, tid, "io", content))
        return false;
    *transfers = parse_transfers(content);
    return true;
}

bool procfs_read_sizes(uint32_t pid, uint64_t sizes[PROCESS_SIZE_COUNT])
{
    char content[SHORT_FILE_SIZE];
    if (!read_polled(pid, 0, "statm", content))
        return false;
    parse_numbers(content, sizes, PROCESS_SIZE_COUNT);
    for (size_t i = 0; i < PROCESS_SIZE_COUNT; i++)
        sizes[i] *= (uint64_t)sysconf(_SC_PAGESIZE);
    return true;
}

int procfs_open_transfers(uint32_t pid)
{
    return open_file(pid, 0, "io");
}

bool procfs_reread_transfers(int descriptor, struct task_transfers *transfers)
{
    char content[SHORT_FILE_SIZE];
    if (descriptor < 0 || !read_start(descriptor, content))
        return false;
    *transfers = parse_transfers(content);
    return true;
}

/* The line is "running", or the call's number, its six arguments if it is a call, the stack pointer and the
 * instruction. */
int procfs_read_syscall(uint32_t pid, uint32_t tid, struct task_syscall *call)
{
    char content[SHORT_FILE_SIZE], *next;
    if (!read_polled(pid, tid, "syscall", content))
        return -errno;
    if (content[0] == 'r')
        return -EAGAIN;
    *call = (struct task_syscall){strtoll(content, &next, 10)};
    for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(next, &next, 16);
    call->sp = strtoull(next, &next, 16);
    call->pc = strtoull(next, &next, 16);
    explicit_bzero(content, sizeof content);
    return call->sp ? 0 : -ESRCH;
}

long procfs_read_setting(const char *path, long otherwise)
{
    char line[32];
    FILE *setting = fopen(path, "re");
    if (!setting)
        return otherwise;
    long value = fgets(line, sizeof line, setting) ? strtol(line, NULL, 10) : otherwise;
    fclose(setting);
    return value;
}

int procfs_find_descriptor(uint32_t pid, bool (*passes)(void *context, const char *target), void *context)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%u/fd", pid);
    DIR *listing = opendir(path);
    if (!listing)
        return -1;
    int descriptor = -1;
    for (const struct dirent *entry; descriptor < 0 && (entry = readdir(listing));) {
        ssize_t length = readlinkat(dirfd(listing), entry->d_name, path, sizeof path - 1);
        path[MAX(length, 0)] = '\0';
        if (length > 0 && passes(context, path))
            descriptor = (int)strtol(entry->d_name, NULL, 10);
    }
    closedir(listing);
    return descriptor;
}

static void list_ids(struct budget *budget, const char *path, struct id_list *list)
{
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (isdigit((unsigned char)entry->d_name[0]))
            *array_push(budget, &list->ids) = (uint32_t)strtoul(entry->d_name, NULL, 10);
    closedir(listing);
}

void procfs_list_processes(struct budget *budget, struct id_list *processes)
{
    list_ids(budget, "/proc", processes);
}

void procfs_list_threads(struct budget *budget, uint32_t pid, struct id_list *threads)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/task", pid);
    list_ids(budget, path, threads);
}

uint32_t procfs_live_id(uint32_t pid)
{
    char path[PATH_SIZE], root;
    snprintf(path, sizeof path, "/proc/%u/root", pid);
    if (readlink(path, &root, 1) > 0 || errno != ENOENT)
        return pid;
    struct id_list threads = {0};
    procfs_list_threads(NULL, pid, &threads);
    uint32_t id = threads.ids.count > 1 ? threads.ids.items[1] : pid;
    array_free(NULL, &threads.ids);
    return id;
}

void procfs_list_children(struct budget *budget, uint32_t pid, uint32_t tid, struct id_list *children)
{
    struct buffer content = {.budget = budget};
    if (procfs_read(pid, tid, "children", &content)) {
        buffer_string(&content);
        char *next = content.bytes;
        for (unsigned long child; (child = strtoul(next, &next, 10));)
            *array_push(budget, &children->ids) = (uint32_t)child;
    }
    buffer_free(&content);
}
