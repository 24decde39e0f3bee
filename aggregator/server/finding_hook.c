#include "aggregator/server/finding_hook.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/alerts.h"
#include "proto/json.h"

#define QUEUE_SIZE_MAX (128 * KIB)
#define COMMAND_LIMIT_NS (60 * SECOND_NS)
#define LAST_COMMANDS_LIMIT_NS (5 * SECOND_NS)
enum { TIME_SHARE = 20 }; /* snapshots take at most one part in so many of the aggregator's time */

struct finding_hook {
    const char *command;
    struct alerts alerts;
    int64_t due_ns;
    struct buffer queue; /* a line of JSON for each event that waits */
    pid_t child;
    int64_t child_limit_ns;
    struct log_limit complaints;
};

static void enqueue(void *context, const msgpack_object *event)
{
    struct finding_hook *hook = context;
    char *line = NULL;
    size_t length = 0;
    FILE *file = hook->queue.length < QUEUE_SIZE_MAX ? open_memstream(&line, &length) : NULL;
    if (!file) {
        log_limited(&hook->complaints, "the --on-finding command does not keep up, and misses a finding");
        return;
    }
    json_write_line(file, event);
    fclose(file);
    buffer_append(&hook->queue, line, length);
    free(line);
}

struct finding_hook *finding_hook_create(const char *command, int64_t settle_ns)
{
    struct finding_hook *hook = budget_alloc(NULL, sizeof *hook);
    hook->command = command;
    hook->alerts = (struct alerts){.settle_ns = settle_ns, .listener = enqueue, .context = hook};
    return hook;
}

/* In a process group of its own, so that all of it can be stopped, and with the usual signals. Returns an errno. */
static int spawn(struct finding_hook *hook, int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    int failure = posix_spawn(&hook->child, "/bin/sh", &actions, &attributes,
                              (char *[]){"sh", "-c", (char *)hook->command, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Its input is a file in memory, so that a command which does not read holds nobody up. */
static void start_next(struct finding_hook *hook)
{
    size_t length = strcspn(buffer_string(&hook->queue), "\n") + 1;
    int input = memfd_create("finding", MFD_CLOEXEC);
    int failure = input < 0 || pwrite(input, hook->queue.bytes, length, 0) < 0 ? errno : spawn(hook, input);
    if (failure) {
        hook->child = 0;
        log_limited(&hook->complaints, "cannot run the --on-finding command: %s", strerror(failure));
    }
    if (input >= 0)
        close(input);
    hook->child_limit_ns = clock_monotonic_ns() + COMMAND_LIMIT_NS;
    hook->queue.length -= length;
    memmove(hook->queue.bytes, hook->queue.bytes + length, hook->queue.length);
}

static void run_commands(struct finding_hook *hook)
{
    int status = 0;
    if (hook->child && waitpid(hook->child, &status, WNOHANG) != 0)
        hook->child = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status))
        log_limited(&hook->complaints, "the --on-finding command ended with status %d", WEXITSTATUS(status));
    if (hook->child && clock_monotonic_ns() > hook->child_limit_ns) {
        log_limited(&hook->complaints, "the --on-finding command took over a minute, and is stopped");
        kill(-hook->child, SIGKILL);
    }
    if (!hook->child && hook->queue.length)
        start_next(hook);
}

static void look(struct finding_hook *hook, struct model *model, int64_t now_ns)
{
    struct buffer snapshot = {0};
    struct unpacker unpacker = {0};
    struct error error;
    const msgpack_object *root = NULL;
    struct query query = {.window = TEXT(RECENT_WINDOW), .top = 1};
    if (model_snapshot(model, &query, now_ns, &snapshot, &error) == 0)
        root = unpack(&unpacker, buffer_text(&snapshot), snapshot.length, &error);
    if (root)
        alerts_update(&hook->alerts, root, false);
    else
        log_limited(&hook->complaints, "cannot look for findings: %s", error.text);
    unpacker_free(&unpacker);
    buffer_free(&snapshot);
}

void finding_hook_watch(void *context, struct model *model, int64_t now_ns)
{
    struct finding_hook *hook = context;
    int64_t start_ns = clock_monotonic_ns();
    if (start_ns >= hook->due_ns) {
        look(hook, model, now_ns);
        int64_t interval_ns = MIN(hook->alerts.settle_ns / 2, SECOND_NS);
        hook->due_ns = start_ns + MAX(interval_ns, TIME_SHARE * (clock_monotonic_ns() - start_ns));
    }
    run_commands(hook);
}

void finding_hook_destroy(struct finding_hook *hook)
{
    if (!hook)
        return;
    int64_t limit_ns = clock_monotonic_ns() + LAST_COMMANDS_LIMIT_NS;
    for (run_commands(hook); hook->child && clock_monotonic_ns() < limit_ns; run_commands(hook))
        nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND_NS}, NULL);
    if (hook->child) {
        log_say("the --on-finding command is still running, and is stopped");
        kill(-hook->child, SIGKILL);
    }
    alerts_free(&hook->alerts);
    buffer_free(&hook->queue);
    budget_free(NULL, hook);
}
