#include "viewer/source.h"

#include <errno.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/files/scheduler.h"
#include "aggregator/disk/checkpoint.h"
#include "aggregator/disk/lock.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/paths.h"
#include "proto/net/client.h"
#include "proto/net/endpoint.h"

struct source {
    struct budget budget;

    struct state state;
    struct client *client;
    struct checkpoint checkpoint;
    struct stat checkpoint_file; /* of the loaded checkpoint; zeros if none */

    struct model *model; /* of files */
    ARRAY(struct model_stream *) streams;
    struct unpacker unpacker;
    int64_t time_ns; /* fixed, since the time at which a file is read says nothing about the run */
};

int snapshot_unpack(struct snapshot *snapshot, struct error *error)
{
    snapshot->root = unpack(&snapshot->unpacker, buffer_text(&snapshot->bytes), snapshot->bytes.length, error);
    return snapshot->root ? 0 : -EBADMSG;
}

void snapshot_free(struct snapshot *snapshot)
{
    buffer_free(&snapshot->bytes);
    unpacker_free(&snapshot->unpacker);
    *snapshot = (struct snapshot){0};
}

/* The source's budget is --memory less the libraries, code not yet paged in, and malloc's waste. */
static struct source *source_create(size_t memory)
{
    struct source *source = budget_alloc(NULL, sizeof *source);
    int gauge = memory_open_gauge();
    size_t taken = memory_resident_size(gauge) + 2 * MIB;
    close(gauge);
    source->budget.limit = memory ? (MAX(memory, taken + 4 * MIB) - taken) / 4 * 3 : SIZE_MAX / 2;
    if (memory)
        memory_tune_for(memory);
    return source;
}

static void drop_checkpoint(struct source *source)
{
    checkpoint_close(&source->checkpoint);
    source->checkpoint_file = (struct stat){0};
}

void source_close(struct source *source)
{
    if (!source)
        return;
    drop_checkpoint(source);
    if (source->client)
        client_destroy(source->client);
    if (source->model)
        model_destroy(source->model);
    unpacker_free(&source->unpacker);
    budget_free(NULL, source);
    malloc_trim(0);
}

const char *source_directory(const struct source *source)
{
    return source->state.dir;
}

static struct source *open_directory(const struct state_options *options, size_t memory, struct error *error)
{
    struct source *source = source_create(memory);
    if (state_for_viewer(options, &source->state, error) < 0) {
        source_close(source);
        return NULL;
    }
    source->client = client_create(source->state.endpoint);
    return source;
}

static bool has_job(struct source *source, const char *job)
{
    struct snapshot snapshot = {0};
    struct error ignored;
    struct query query = query_of_states(text_of(job));
    bool found = source_read(source, &query, &snapshot, &ignored) == 0 && item_count(field(snapshot.root, "jobs"));
    snapshot_free(&snapshot);
    return found;
}

struct source *source_open_state(const struct state_options *options, const char *job, size_t memory,
                                 struct error *error)
{
    if (!job || options->dir || options->endpoint)
        return open_directory(options, memory, error);
    struct state_list list;
    if (state_list(job, &list, error) < 0)
        return NULL;
    struct source *source = NULL;
    array_each (entry, &list.entries) {
        source = open_directory(&(struct state_options){.dir = entry->dir}, memory, error);
        if (source && (entry->is_named || has_job(source, job)))
            break;
        source_close(source);
        source = NULL;
    }
    state_list_free(&list);
    if (!source)
        error_format(error, "there is no job '%s'; 'perfweir jobs' lists them", job);
    return source;
}

static int apply_batch(void *context, struct text frame, struct error *error)
{
    struct source *source = context;
    struct batch_header header;
    const msgpack_object *message = unpack(&source->unpacker, frame, FRAME_VALUES_MAX, error);
    if (!message || batch_header_read(message, &header, error) < 0)
        return -EBADMSG;
    int64_t now_ns = header.from_ns = header.to_ns = source->time_ns;
    struct model_stream *stream = model_open_stream(source->model, header.stream, now_ns, error);
    if (!stream)
        return -ENOSPC;
    if (stream->applied == 0)
        *array_push(&source->budget, &source->streams) = stream;
    int status = model_apply(source->model, stream, &header, message, now_ns, error);
    model_advance(source->model, now_ns);
    return status;
}

struct source *source_open_files(struct word_list paths, const struct input_options *input, enum exit_status *status)
{
    struct source *source = source_create(input->memory);
    memory_prefer_huge_pages(input->memory);
    struct windows windows;
    windows_parse(DEFAULT_WINDOWS, &windows, &(struct error){{0}});
    source->model = model_create(&source->budget, &windows, NULL);
    source->time_ns = clock_unix_ns();

    struct file_options options = {
        .paths = (const char *const *)paths.items,
        .path_count = paths.count,
        .default_job = paths.count == 1 && strcmp(paths.items[0], "-") != 0 ? paths.items[0] : NULL,
        .progress = true,
    };
    struct outbox *outbox = outbox_create_direct(&source->budget, apply_batch, source);
    outbox_set_rules(outbox, input->rules);
    struct file_outcome outcome = scheduler_run(&source->budget, outbox, &options);
    outbox_destroy(outbox);
    array_each (stream, &source->streams)
        model_end_stream(source->model, *stream, source->time_ns);
    array_free(&source->budget, &source->streams);
    *status = outcome.status;
    if (outcome.files_read)
        return source;
    *status = EXIT_FAILED;
    source_close(source);
    return NULL;
}

int source_query_live(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error)
{
    snapshot->bytes.length = 0;
    snapshot->root = NULL;
    snapshot->is_live = source->client;
    if (source->client)
        return client_query(source->client, query, &snapshot->bytes, error);
    return model_snapshot(source->model, query, source->time_ns, &snapshot->bytes, error);
}

static int load_checkpoint(struct source *source, struct error *error)
{
    char path[PATH_MAX + sizeof CHECKPOINT_FILE];
    snprintf(path, sizeof path, "%s/" CHECKPOINT_FILE, source->state.dir);
    struct stat file = {0}, *loaded = &source->checkpoint_file;
    if (stat(path, &file) == 0 && file.st_ino == loaded->st_ino &&
        memcmp(&file.st_ctim, &loaded->st_ctim, sizeof file.st_ctim) == 0)
        return 0;
    drop_checkpoint(source);
    int status = checkpoint_open(&source->checkpoint, &source->budget, source->state.dir, error);
    if (status == 0)
        *loaded = file;
    return status;
}

int source_query_saved(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error)
{
    if (!source->client)
        return source_query_live(source, query, snapshot, error);
    snapshot->bytes.length = 0;
    snapshot->root = NULL;
    snapshot->is_live = false;
    int status = load_checkpoint(source, error);
    return status < 0
               ? status
               : model_snapshot(source->checkpoint.model, query, source->checkpoint.saved_ns, &snapshot->bytes, error);
}

/* An aggregator that stops cleanly saves everything, and then removes its endpoint file. */
static bool has_endpoint_file(const char *dir)
{
    char path[PATH_MAX];
    return path_format(path, "%s/" ENDPOINT_FILE, dir) && access(path, F_OK) == 0;
}

static void warn_of_early_end(struct source *source, const char *cause)
{
    char when[32];
    struct tm local;
    struct error warning;
    strftime(when, sizeof when, "%F %T",
             localtime_r(&(time_t){(time_t)(source->checkpoint.saved_ns / SECOND_NS)}, &local));
    error_format(&warning, "%s; this ends at its last checkpoint, of %s", cause, when);
    model_set_warning(source->checkpoint.model, warning.text);
}

int source_query(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error)
{
    int status = source_query_live(source, query, snapshot, error);
    if (status != -ENOTCONN)
        drop_checkpoint(source);
    if (!source->client || !*source->state.dir || (status != -ENOTCONN && status != -ETIMEDOUT))
        return status;
    struct error silence = *error;
    const char *dir = source->state.dir;
    bool has_stopped_cleanly = status == -ENOTCONN && !has_endpoint_file(dir);
    bool was_killed = has_endpoint_file(dir) && !lock_is_held(dir);
    int loaded = load_checkpoint(source, error);
    if (loaded == -ENOENT && was_killed)
        return error_set(error, ENOTCONN, "the aggregator of %s was killed before it saved a checkpoint", dir);
    if (loaded < 0)
        return loaded == -ENOENT ? error_set(error, -status, "%s", silence.text) : loaded;
    if (has_stopped_cleanly)
        model_set_warning(source->checkpoint.model, NULL);
    else
        warn_of_early_end(source, was_killed ? "the aggregator was killed" : silence.text);
    return source_query_saved(source, query, snapshot, error);
}

int source_read(struct source *source, const struct query *query, struct snapshot *snapshot, struct error *error)
{
    int status = source_query(source, query, snapshot, error);
    return status < 0 ? status : snapshot_unpack(snapshot, error);
}
