#include "agent/gpus/gpu_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/gpus/gpu_readings.h"
#include "agent/sampler/tasks.h"
#include "base/subprocess.h"
#include "base/throttle.h"

#define ROUND_MIN_NS (800 * MILLISECOND_NS)
#define RETRY_NS (60 * SECOND_NS)

/* The deadline is counted in rounds, so that it does not pass while the whole job is stopped. */
enum { SILENT_ROUNDS_MAX = 5, SICK_COUNT_MAX = 16 };

/* Looking for an open GPU costs about this much for each descriptor, and gets 0.1% of a CPU. */
enum { DESCRIPTOR_COST_NS = 2000 };
static const struct rest search_rest = {.factor = 1000, .most_ns = 30 * SECOND_NS};

/* A subject at which the helper stuck or died. An empty name stands for the helper itself. */
struct sick_subject {
    char name[GPU_NAME_SIZE];
    pid_t stuck_helper; /* 0 once it has gone */
    int64_t since_ns;
};

struct gpu_watch {
    const struct tasks *tasks;
    struct gpu_readings readings;
    int64_t round_ns;
    struct throttle search;

    pid_t helper; /* 0 unless it runs */
    int socket;
    bool is_answering, has_readings; /* of the last request */
    unsigned silent_rounds;
    char subject[GPU_NAME_SIZE];

    struct sick_subject sick[SICK_COUNT_MAX];
    size_t sick_count;
};

struct gpu_watch *gpu_watch_create(const struct tasks *tasks, struct batcher *batcher)
{
    struct gpu_watch *watch = budget_alloc(tasks->budget, sizeof *watch);
    *watch = (struct gpu_watch){tasks, {tasks, batcher}};
    return watch;
}

static void *reap(void *pid)
{
    while (waitpid((pid_t)(intptr_t)pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return NULL;
}

/* Returns the pid of the helper, if one ran. A driver can delay its end past the job's, so a thread waits for that. */
static pid_t stop_helper(struct gpu_watch *watch)
{
    pid_t pid = watch->helper;
    if (!pid)
        return 0;
    watch->helper = 0;
    close(watch->socket);
    kill(pid, SIGKILL);
    pthread_t reaper;
    if (pthread_create(&reaper, NULL, reap, (void *)(intptr_t)pid) == 0) // NOLINT(performance-no-int-to-ptr)
        pthread_detach(reaper);
    return pid;
}

static void note_loss(const struct gpu_watch *watch, const char *subject, const char *reason)
{
    char cause[128];
    snprintf(cause, sizeof cause, "GPU gauges, because %s %s", *subject ? subject : GPU_HELPER_NAME, reason);
    batcher_add_loss_of(watch->readings.batcher, LOSS_LOST, UNIT_ITEM, cause, 1);
}

/* Keeps the present subject from the next helpers. */
static void give_up(struct gpu_watch *watch, const char *reason)
{
    note_loss(watch, watch->subject, reason);
    struct sick_subject *sick = &watch->sick[watch->sick_count++];
    *sick = (struct sick_subject){.stuck_helper = stop_helper(watch), .since_ns = watch->round_ns};
    memcpy(sick->name, watch->subject, sizeof sick->name);
}

/* A subject is tried again after a while, but not while it still holds a helper. */
static void review_sick(struct gpu_watch *watch)
{
    for (size_t i = watch->sick_count; i-- > 0;) {
        struct sick_subject *sick = &watch->sick[i];
        if (sick->stuck_helper && waitpid(sick->stuck_helper, NULL, WNOHANG) != 0)
            sick->stuck_helper = 0;
        if (!sick->stuck_helper && watch->round_ns - sick->since_ns >= RETRY_NS && !watch->is_answering) {
            *sick = watch->sick[--watch->sick_count];
            watch->search = (struct throttle){0};
            stop_helper(watch);
        }
    }
}

static void start_helper(struct gpu_watch *watch)
{
    int ends[2];
    for (size_t i = 0; i < watch->sick_count; i++)
        if (!*watch->sick[i].name)
            return;
    if (watch->sick_count == SICK_COUNT_MAX || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    struct words words = {0};
    words_add_executable(&words, GPU_HELPER_NAME);
    for (size_t i = 0; i < watch->sick_count; i++)
        words_add(&words, "%s", watch->sick[i].name);
    /* A stuck helper must not keep the job's output open. */
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = spawn(&words, (struct child_descriptors){{ends[1], nothing, nothing, -1}}, NULL, &(struct error){""});
    words_free(&words);
    close(nothing);
    close(ends[1]);
    *watch->subject = '\0';
    watch->helper = MAX(pid, 0);
    watch->socket = ends[0];
    if (pid < 0) {
        close(ends[0]);
        give_up(watch, "could not be started; it belongs beside perfweir-agent");
    }
}

/* False if the helper has ended. */
static bool read_messages(struct gpu_watch *watch)
{
    struct gpu_message message;
    ssize_t size;
    while ((size = recv(watch->socket, &message, sizeof message, MSG_DONTWAIT)) == sizeof message) {
        message.name[sizeof message.name - 1] = '\0';
        watch->silent_rounds = 0;
        watch->is_answering = message.kind != GPU_END;
        watch->has_readings |= message.kind == GPU_READING;
        if (message.kind == GPU_BEGIN || message.kind == GPU_END)
            memcpy(watch->subject, message.name, sizeof watch->subject);
        else if (message.kind == GPU_READING)
            gpu_readings_add(&watch->readings, &message);
        else if (message.kind == GPU_UNUSED)
            gpu_readings_leave(&watch->readings, message.name);
        else
            note_loss(watch, message.name, "could not be read");
    }
    return size < 0 && errno == EAGAIN;
}

static bool is_gpu(void *search, const char *target)
{
    ((struct throttle *)search)->cost_ns += DESCRIPTOR_COST_NS;
    return strcmp(target, "/dev/kfd") == 0 || text_starts_with(text_of(target), "/dev/nvidia");
}

/* Starts or stops the helper, by whether any process has a GPU open. */
static void search(struct gpu_watch *watch)
{
    bool has_driver = access("/dev/kfd", F_OK) == 0 || access("/dev/nvidiactl", F_OK) == 0, is_open = false;
    watch->search = (struct throttle){watch->round_ns};
    for (size_t i = 0; has_driver && !is_open && i < watch->tasks->processes.count; i++)
        is_open = procfs_find_descriptor(watch->tasks->processes.items[i]->pid, is_gpu, &watch->search) >= 0;
    if (!is_open) {
        stop_helper(watch);
        gpu_readings_leave(&watch->readings, NULL);
    } else if (!watch->helper) {
        start_helper(watch);
    }
}

static void ask(struct gpu_watch *watch)
{
    uint32_t pids[GPU_REQUEST_PIDS_MAX];
    size_t count = MIN(watch->tasks->processes.count, COUNT_OF(pids));
    for (size_t i = 0; i < count; i++)
        pids[i] = watch->tasks->processes.items[i]->pid;
    watch->is_answering = count && send(watch->socket, pids, count * sizeof *pids, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    watch->has_readings = false;
    watch->silent_rounds = 0;
}

void gpu_watch_update(struct gpu_watch *watch)
{
    int64_t now_ns = clock_monotonic_ns();
    if (!watch || now_ns - watch->round_ns < ROUND_MIN_NS)
        return;
    watch->round_ns = now_ns;
    if (watch->helper && !read_messages(watch))
        give_up(watch, *watch->subject ? "crashed " GPU_HELPER_NAME : "ended");
    else if (watch->helper && watch->is_answering && ++watch->silent_rounds > SILENT_ROUNDS_MAX)
        give_up(watch, "did not answer");
    watch->is_answering &= watch->helper != 0;
    gpu_readings_add_left(&watch->readings);
    review_sick(watch);
    if (watch->is_answering)
        return;
    if (!(watch->helper && watch->has_readings) && now_ns >= throttle_due_ns(watch->search, search_rest))
        search(watch);
    if (watch->helper)
        ask(watch);
}

void gpu_watch_destroy(struct gpu_watch *watch)
{
    if (!watch)
        return;
    stop_helper(watch);
    gpu_readings_free(&watch->readings);
    budget_free(watch->tasks->budget, watch);
}
