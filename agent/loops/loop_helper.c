#include "agent/loops/loop_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/loops/loop_answer.h"
#include "base/subprocess.h"

enum { READ_SIZE = 16 * 1024, ANSWER_VALUES_MAX = 32 * LOOP_COUNT_MAX };

int loop_helper_start(struct loop_helper *helper, const struct module_file *file, const struct code_range *functions,
                      size_t count)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    struct words words = {0};
    words_add_executable(&words, LOOP_HELPER_NAME);
    words_add(&words, "%u", file->pid);
    words_add(&words, "%s", file->path);
    for (size_t i = 0; i < count; i++)
        words_add(&words, "%" PRIu64 "+%" PRIu64, functions[i].from, functions[i].to - functions[i].from);
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct error ignored;
    pid_t pid = spawn(&words, (struct child_descriptors){{file->descriptor, ends[1], nothing, -1}}, NULL, &ignored);
    words_free(&words);
    close(nothing);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    helper->pid = pid;
    helper->output = ends[0];
    return 0;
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
