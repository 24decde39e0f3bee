#include "agent/sampler/loop_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/sampler/loop_answer.h"
#include "base/paths.h"

enum { READ_SIZE = 16 * 1024, ANSWER_VALUES_MAX = 32 * LOOP_COUNT_MAX, NUMBERS_SIZE = 48 };

static int spawn(pid_t *pid, char **arguments, int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int status = posix_spawn(pid, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -status;
}

int loop_helper_start(struct loop_helper *helper, const struct module_file *file, const struct code_range *functions,
                      size_t count)
{
    char executable[PATH_MAX], pid[NUMBERS_SIZE], extents[HELPER_FUNCTIONS_MAX][NUMBERS_SIZE];
    char *arguments[HELPER_FUNCTIONS_MAX + 4] = {executable, pid, file->path};
    snprintf(pid, sizeof pid, "%u", file->pid);
    for (size_t i = 0; i < count; i++) {
        snprintf(extents[i], sizeof extents[i], "%" PRIu64 "+%" PRIu64, functions[i].from,
                 functions[i].to - functions[i].from);
        arguments[3 + i] = extents[i];
    }
    int ends[2];
    if (!path_beside_executable(executable, LOOP_HELPER_NAME))
        return -ENOENT;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    int status = spawn(&helper->pid, arguments, file->descriptor, ends[1]);
    close(ends[1]);
    helper->output = ends[0];
    if (status < 0) {
        helper->pid = 0;
        close(ends[0]);
    }
    return status;
}

/* False if the next answer is too long to be one. */
static bool visit_answers(struct buffer *input, answer_visitor *visit, void *context)
{
    struct unpacker unpacker = {0};
    struct text rest = buffer_text(input);
    uint32_t length = 0;
    while (rest.length >= sizeof length) {
        memcpy(&length, rest.bytes, sizeof length);
        if (rest.length - sizeof length < length)
            break;
        struct error error;
        visit(context, unpack(&unpacker, text_head(text_skip(rest, sizeof length), length), ANSWER_VALUES_MAX, &error));
        rest = text_skip(rest, sizeof length + length);
    }
    unpacker_free(&unpacker);
    memmove(input->bytes, rest.bytes, rest.length);
    input->length = rest.length;
    return length <= ANSWER_SIZE_MAX;
}

bool loop_helper_read(struct loop_helper *helper, answer_visitor *visit, void *context)
{
    ssize_t length;
    while ((length = read(helper->output, buffer_reserve(&helper->input, READ_SIZE), READ_SIZE)) > 0) {
        helper->input.length += (size_t)length;
        if (!visit_answers(&helper->input, visit, context))
            return false;
    }
    return length < 0 && errno == EAGAIN;
}

void loop_helper_stop(struct loop_helper *helper)
{
    if (!helper->pid)
        return;
    kill(helper->pid, SIGKILL);
    waitpid(helper->pid, NULL, 0);
    helper->pid = 0;
    close(helper->output);
    buffer_free(&helper->input);
}
