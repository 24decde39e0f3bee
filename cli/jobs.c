#include <errno.h>
#include <ftw.h>
#include <sys/stat.h>

#include "aggregator/lock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/viewer.h"
#include "cli/views/json.h"
#include "cli/views/text.h"

struct settings {
    struct state_options state;
    unsigned format;
    int64_t top, prune_ns;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option_spec options[] = {
    {"format", OPTION_CHOICE, FIELD(format), NULL, "a table, or one document", .fallback = "text",
     .choices = view_plain_format_names},
    {"top", OPTION_LIMIT, FIELD(top), "N|all", "how many state directories to open, newest first", .fallback = "20"},
    {"prune", OPTION_DURATION, FIELD(prune_ns), "AGE",
     .help = "instead, delete those under ~/.local/state/perfweir that nothing has used for this long"},
    {0},
};

static const struct command_spec command = {
    .name = "jobs",
    .about = "Lists your live and finished jobs, newest first.",
    .groups = {{options, 0}, {state_option_table, FIELD(state)}},
    .examples = {{"perfweir jobs", NULL}, {"perfweir jobs --prune 30d", "forget what is over a month old"}},
};

/* Says why if the directory cannot be read. */
static bool pack_jobs_of(struct packer *packer, const struct state_options *place)
{
    static const char *const copied[] = {"name", "state", "started", "summary"};
    struct error error;
    struct snapshot snapshot = {0};
    struct source *source = source_open_state(place, NULL, 0, &error);
    bool is_read = source && source_query(source, &(struct query){.top = 1}, &snapshot, &error) == 0 &&
                   snapshot_unpack(&snapshot, &error) == 0;
    if (!is_read)
        log_say("%s", error.text);
    const msgpack_object *jobs = field(snapshot.root, "jobs");
    for (size_t i = item_count(jobs); i-- > 0;) {
        pack_map(packer, NULL);
        for (size_t key = 0; key < COUNT_OF(copied); key++)
            pack_copy(packer, copied[key], field(item_at(jobs, i), copied[key]));
        pack_if_given(packer, "dir", text_of(source_directory(source)));
        pack_bool(packer, "served", snapshot.is_live);
        pack_end(packer);
    }
    snapshot_free(&snapshot);
    source_close(source);
    return is_read;
}

static int list(const struct settings *settings, const struct state_list *states)
{
    struct snapshot document = {0};
    struct packer packer = {.out = &document.bytes};
    size_t count = states->entries.count, opened = settings->top ? MIN(count, (size_t)settings->top) : count;
    enum exit_status status = EXIT_DONE;
    pack_map(&packer, NULL);
    pack_uint(&packer, "schema", 1);
    pack_array(&packer, "jobs");
    if ((settings->state.dir || settings->state.endpoint) && !pack_jobs_of(&packer, &settings->state))
        status = EXIT_FAILED;
    for (size_t i = 0; i < opened; i++)
        if (!pack_jobs_of(&packer, &(struct state_options){.dir = states->entries.items[i].dir}))
            status = EXIT_REJECTED_INPUT;
    pack_end(&packer);
    pack_map(&packer, "omitted");
    pack_uint(&packer, "runs", count - opened);
    pack_end(&packer);
    pack_end(&packer);

    snapshot_unpack(&document, &(struct error){{0}});
    if (status != EXIT_FAILED)
        (settings->format == VIEW_JSON ? json_write_line : text_write_jobs)(stdout, document.root);
    snapshot_free(&document);
    return view_finish(stdout) == EXIT_DONE ? (int)status : EXIT_FAILED;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* Every checkpoint is renamed into place, so a directory is as young as its last one. Holding the lock shows that no
 * aggregator has it, and links are never followed. */
static bool prune_directory(const char *dir, int64_t age_ns)
{
    enum { OPEN_DIRECTORIES_MAX = 8 };
    struct stat status;
    if (lstat(dir, &status) < 0 || !S_ISDIR(status.st_mode) || clock_unix_ns() - status.st_mtime * SECOND_NS < age_ns)
        return true;
    struct lock lock;
    struct error error;
    int result = lock_take(&lock, dir, &error);
    if (result == 0 && nftw(dir, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0)
        result = error_set(&error, errno, "cannot delete all of %s: %m", dir);
    lock_release(&lock);
    if (result != -EBUSY)
        log_say("%s%s", result == 0 ? "deleted " : "", result == 0 ? dir : error.text);
    return result == 0 || result == -EBUSY;
}

static int jobs(const struct settings *settings)
{
    struct state_list states = {0};
    struct error error;
    bool prunes = settings->prune_ns != NOT_GIVEN, has_place = settings->state.dir || settings->state.endpoint;
    if (prunes && has_place)
        return usage_error(&command, "--prune never deletes a directory that you named with --dir or PERFWEIR_DIR");
    if (!has_place && state_list(NULL, &states, &error) < 0) {
        log_say("%s", error.text);
        return EXIT_FAILED;
    }
    int status = prunes ? EXIT_DONE : list(settings, &states);
    array_each (entry, &states.entries)
        if (prunes && !prune_directory(entry->dir, settings->prune_ns))
            status = EXIT_FAILED;
    state_list_free(&states);
    return status;
}

int command_jobs(int argc, char **argv)
{
    struct settings settings = {.prune_ns = NOT_GIVEN};
    struct arguments arguments;
    if (!options_parse(&command, argc, argv, &settings, &arguments))
        return arguments.exit_status;
    int status = jobs(&settings);
    arguments_free(&arguments);
    return status;
}
