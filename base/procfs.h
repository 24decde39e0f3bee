/* What procfs says of processes and threads. A `tid` of 0 stands for the whole process. Each function is false if
 * there is nothing to read, which mostly means that the thread is gone. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { TASK_NAME_SIZE = 16 };

/* From now on, up to so many of the files that are polled stay open. Only one thread may then read procfs. */
enum { PROCFS_KEPT_COUNT = 256 };
void procfs_keep_files(void);

/* Replaces `content` with up to a few MiB of the file. */
bool procfs_read(uint32_t pid, uint32_t tid, const char *file, struct buffer *content);

/* Whether any thread of the process has not ended. */
bool procfs_is_running(uint32_t pid);

/* 0 if it has none, or is gone. */
uint32_t procfs_parent(uint32_t pid);

/* Fails if the process has ended, or is another user's or privileged and this one lacks the capability to look. */
int procfs_check_process(uint32_t pid, struct error *error);

/* The id under which procfs shows the process's memory, environment and files: its own, or once its main thread has
 * exited, another thread's. */
uint32_t procfs_live_id(uint32_t pid);

/* Opens the process's memory for reading. Returns a descriptor or a negative errno. */
int procfs_open_memory(uint32_t pid);

/* Whether the process runs as another user than this one; `otherwise` if it is gone. */
bool procfs_is_foreign(uint32_t pid, bool otherwise);

/* Also true of a thread that procfs hides, and of a zombie. */
bool procfs_thread_exists(uint32_t pid, uint32_t tid);

struct task_status {
    char name[TASK_NAME_SIZE];
    bool has_ended, is_stopped, is_asleep, is_uninterruptible;
    bool is_forked; /* and has executed no program since */
    uint32_t parent, thread_count;
    uint64_t user_ns, system_ns, page_faults;
    uint64_t resident_bytes;                                             /* of the whole process */
    uint64_t start_ticks;                                                /* tells apart processes that reuse a pid */
    uint64_t children_user_ns, children_system_ns, children_page_faults; /* of those that it has reaped */
};
bool procfs_read_status(uint32_t pid, uint32_t tid, struct task_status *status);

/* The same from a file that may stay open, and that then does not show that procfs has begun to hide the thread. */
bool procfs_poll_status(uint32_t pid, uint32_t tid, struct task_status *status);

struct process_origin {
    uint32_t inner_pid; /* as the process sees it, in its container */
    uint32_t owner;     /* of the files that it makes */
    int64_t started_ns; /* since 1970 */
};
bool procfs_read_origin(uint32_t pid, struct process_origin *origin);

/* From schedstat: cheap, and exact to the nanosecond. Some kernels lack that file. */
struct task_schedule {
    uint64_t run_ns, runqueue_ns, turns;
};
bool procfs_read_schedule(uint32_t pid, uint32_t tid, struct task_schedule *schedule);

/* Some kernels lack these figures, and leave the output unchanged. */
struct task_switches {
    uint64_t migrations, voluntary;
};
bool procfs_read_switches(uint32_t pid, uint32_t tid, struct task_switches *switches);

/* Those of a whole process include its ended threads and its reaped children. */
struct task_transfers {
    uint64_t read_bytes, written_bytes, calls;
    uint64_t storage_bytes; /* fetched from a disk or a file server, or on their way to one */
};
bool procfs_read_transfers(uint32_t pid, uint32_t tid, struct task_transfers *transfers);

/* Once a process has ended, only a descriptor that was opened before can read them. It is -1 on failure. */
int procfs_open_transfers(uint32_t pid);
bool procfs_reread_transfers(int descriptor, struct task_transfers *transfers);

/* The fields of statm, in bytes. */
enum { PROCESS_MAPPED, PROCESS_RESIDENT, PROCESS_SHARED, PROCESS_DATA = 5, PROCESS_SIZE_COUNT };
bool procfs_read_sizes(uint32_t pid, uint64_t sizes[PROCESS_SIZE_COUNT]);

/* Where a thread sleeps. The argument is a program's data. */
struct task_syscall {
    int64_t number; /* negative outside a call, as in a page fault */
    uint64_t arguments[6], sp, pc;
};

/* Returns 0, -EAGAIN if the thread is running, or another negative errno. It needs the right to trace the thread. */
int procfs_read_syscall(uint32_t pid, uint32_t tid, struct task_syscall *call);

/* The first of the process's descriptors whose target, such as "/dev/kfd" or "socket:[4711]", passes the test; or -1.
 */
int procfs_find_descriptor(uint32_t pid, bool (*passes)(void *context, const char *target), void *context);

/* The number in a file such as a sysctl's, or `otherwise`. */
long procfs_read_setting(const char *path, long otherwise);

struct id_list {
    ARRAY(uint32_t) ids;
};

/* These append to the list. */
void procfs_list_processes(struct budget *budget, struct id_list *processes);
void procfs_list_threads(struct budget *budget, uint32_t pid, struct id_list *threads);
void procfs_list_children(struct budget *budget, uint32_t pid, uint32_t tid, struct id_list *children);
