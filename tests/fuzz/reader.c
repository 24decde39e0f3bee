/* Each reader alone, and as the variant "file" the whole way from a file's bytes. Whatever the input, the batches must
 * be well formed and all memory must come back. */
#include <limits.h>
#include <unistd.h>

#include "agent/files/scheduler.h"
#include "agent/readers/reader.h"
#include "agent/readers/text/words.h"
#include "base/paths.h"
#include "tests/fuzz/target.h"

struct variant {
    const char *name;
    const struct format *format;
    const char *paths[3]; /* for a reader that goes by the file's name; the input's length picks one */
    size_t padding;       /* around a line; only those get any that are meant to read there */
};

#define VARIANT(reader) {.name = #reader, .format = &reader##_format},

/* The first row of a name counts, so the readers that need more than a format come before the others. */
static const struct variant variants[] = {
    {.name = "file"},
    {.name = "dispatch_csv", .format = &dispatch_csv_format, .padding = LINE_PADDING},
    {.name = "lprof",
     .format = &lprof_format,
     .paths = {"run/lprof_functions.csv", "run/lprof_functions_host_10_11.csv", "run/lprof_loops_host_10_11.csv"}},
    FORMATS(VARIANT)};

static const struct variant *chosen_variant(void)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (text_is(text_of(getenv("FUZZ_VARIANT")), variants[i].name))
            return &variants[i];
    require(false, "FUZZ_VARIANT names no reader");
}

struct receiver {
    struct budget budget;
    struct unpacker unpacker;
};

static int receive(void *context, struct text frame, struct error *error)
{
    struct receiver *receiver = context;
    struct batch_header header;
    const msgpack_object *message = unpack(&receiver->unpacker, frame, FRAME_VALUES_MAX, error);
    require(message && batch_header_read(message, &header, error) == 0, "a batch is malformed: %s", error->text);
    return 0;
}

/* Readers must cope with a seal, and with new ids, between any two calls. */
static void perhaps_seal(struct stream *stream, bool is_wanted)
{
    if (!is_wanted && !batcher_is_full(stream_batcher(stream)))
        return;
    struct error error;
    batcher_renew_names(stream_batcher(stream));
    require(stream_flush(stream, 0, 0, TEXT(""), &error) == 0, "%s", error.text);
}

/* Each piece lies in memory of its own, so that a read beyond it or after the call is seen. */
static int take_piece(const struct variant *variant, void *reader, struct text piece, struct error *error)
{
    char *copy = budget_alloc(NULL, piece.length + 2 * variant->padding);
    piece.bytes = memcpy(copy + variant->padding, piece.bytes, piece.length);
    const struct format *format = variant->format;
    bool is_taken = format->lines && format->lines(reader, &piece, 1);
    int status = is_taken ? 0 : (format->line ? format->line : format->chunk)(reader, piece, error);
    budget_free(NULL, copy);
    return status;
}

static int flush(const struct format *format, void *reader, struct stream *stream, struct error *error)
{
    int status = 0;
    while (format->flush && (status = format->flush(reader, error)) > 0)
        perhaps_seal(stream, false);
    return status;
}

static bool next_piece(const struct format *format, struct text *rest, struct text *piece)
{
    if (format->line)
        return line_next(rest, piece);
    *piece = text_head(*rest, 1 + rest->length % 251);
    *rest = text_skip(*rest, piece->length);
    return format->chunk && piece->length;
}

static void read_alone(const struct variant *variant, struct input *input, struct stream *stream, struct text text)
{
    const struct format *format = variant->format;
    struct preview preview = {.path = input->path, .name = text_of(strrchr(input->path, '/') + 1), .head = text};
    if (!format->recognise(&preview) || format->lacks)
        return;
    if (format->find_group)
        format->find_group(&preview);

    struct error error;
    int status = 0;
    batcher_select(input->batcher, input->job, input->node);
    void *reader = format->create(input);
    for (struct text piece; status >= 0 && next_piece(format, &text, &piece);) {
        input->line++;
        status = take_piece(variant, reader, piece, &error);
        if (status >= 0 && format->grows && piece.length % 8 == 1)
            status = flush(format, reader, stream, &error);
        perhaps_seal(stream, input->line < 32 && piece.length % 8 == 2);
    }
    if (status >= 0)
        flush(format, reader, stream, &error);
    perhaps_seal(stream, true);
    format->destroy(reader);
}

static void write_file(char path[PATH_MAX], struct text text)
{
    require(path_format(path, "%s/fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"), "TMPDIR is too long");
    int file = mkstemp(path);
    require(write(file, text.bytes, text.length) == (ssize_t)text.length, "%s: %m", path);
    close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct log_limit log_limit;
    const struct variant *variant = chosen_variant();
    struct text text = {(const char *)data, size};
    char path[PATH_MAX] = "";
    if (!variant->format || (!variant->format->line && !variant->format->chunk))
        write_file(path, text);

    struct receiver receiver = {0};
    struct outbox *outbox = outbox_create_direct(&receiver.budget, receive, &receiver);
    if (variant->format) {
        struct stream *stream = stream_open(outbox, TEXT(""));
        struct input input = {.budget = &receiver.budget,
                              .batcher = stream_batcher(stream),
                              .path = variant->paths[0] ? variant->paths[size % COUNT_OF(variant->paths)] : "run/file",
                              .absolute_path = path,
                              .job = TEXT("job"),
                              .node = TEXT("node"),
                              .log_limit = &log_limit};
        read_alone(variant, &input, stream, text);
        input_free(&input);
        stream_close(stream);
    } else {
        scheduler_run(&receiver.budget, outbox,
                      &(struct file_options){.paths = &(const char *){path}, .path_count = 1});
    }
    outbox_destroy(outbox);
    unpacker_free(&receiver.unpacker);
    if (*path)
        unlink(path);
    require(receiver.budget.used == 0, "%zu bytes were not given back", receiver.budget.used);
    return 0;
}
