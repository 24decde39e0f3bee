/* Reads what save.c writes. Every number that will be used as an index is checked here, and nowhere later. */
#include <errno.h>

#include "aggregator/model/first_release.h"
#include "aggregator/model/state.h"
#include "aggregator/store/frame_rows.h"

/* Sums of a few times cannot overflow. */
#define TIME_MAX_NS (INT64_MAX / 4)
#define JOB_TIME_MAX_NS (INT64_MAX / 16)

struct loader {
    struct budget *budget;
    struct checker checker;
    entry_source *next;
    void *source;

    struct model *model; /* NULL when one job is read */
    int64_t saved_ns;
    bool has_model_item;
    struct job *job;
    struct node *node;
    bool lacks_progress; /* the node is of the first release, which kept that for each thread */
    struct stream_entry *stream;
    struct series *series;        /* whose sorted runs come next */
    ARRAY(uint16_t) depths;       /* of the job's frames */
    ARRAY(uint64_t) thread_masks; /* by block, the lanes of the threads that the node has */
    size_t sorted_runs_to_come;
    bool older_to_come, has_unknown_rows, has_unknown_threads;
    uint64_t entries_to_skip, skipped;
};

static void expect(struct loader *loader, bool condition, const char *what)
{
    if (!condition)
        check_fail(&loader->checker, "it holds a wrong %s", what);
}

static int64_t read_job_time(struct loader *loader, const msgpack_object *item, const char *key, int64_t absent_ns)
{
    return field(item, key) ? check_int(&loader->checker, item, key, -JOB_TIME_MAX_NS, JOB_TIME_MAX_NS, 0) : absent_ns;
}

static struct text read_label(struct loader *loader, const msgpack_object *item, const char *key)
{
    return check_text(&loader->checker, item, key, LABEL_LENGTH_MAX);
}

/* Counts an item or row that a newer release added. docs/reliability.md says why the totals stay right without it. */
static void skip(struct loader *loader, const struct job *job)
{
    loader->skipped++;
    if (loader->model)
        ledger_add(&loader->model->ledger,
                   (struct loss){LOSS_LOST, UNIT_ITEM, TEXT(SKIPPED_CAUSE), 1, text_of(job ? job->name : NULL)});
}

static struct windows read_windows(struct loader *loader, const msgpack_object *item)
{
    struct windows windows = {0};
    each_item (length, field(item, "windows")) {
        int64_t length_ns = as_int(length, 0), previous_ns = windows.count ? windows.length_ns[windows.count - 1] : 0;
        bool valid = window_length_is_valid(length_ns) && length_ns > previous_ns && windows.count < WINDOW_COUNT_MAX;
        expect(loader, valid, "window");
        if (valid)
            windows.length_ns[windows.count++] = length_ns;
    }
    expect(loader, windows.count > 0, "list of windows");
    return windows;
}

static void load_model(struct loader *loader, const msgpack_object *item)
{
    struct model *model = loader->model;
    struct windows windows = read_windows(loader, item);
    if (model->windows.count == 0)
        model->windows = windows;
    loader->has_model_item = true;
    loader->saved_ns = check_int(&loader->checker, item, "saved", 0, TIME_MAX_NS, REQUIRED);
    model->ledger.records = as_wide(field(item, "records"));
    each_item (cause, field(item, "causes"))
        ledger_add(&model->ledger, loss_read(&loader->checker, cause));
    model->dropped_stream_count = check_uint(&loader->checker, item, "dropped_streams", 0);
    *archive_next_number(model->archive) = check_uint(&loader->checker, item, "next_shelf_number", 1);
}

static void load_archived(struct loader *loader, const msgpack_object *item)
{
    struct archived_job archived = {
        .name = text_copy_valid(loader->budget, read_label(loader, item, "name")),
        .number = check_uint(&loader->checker, item, "number", 0),
        .origin_ns = check_int(&loader->checker, item, "origin", -TIME_MAX_NS, TIME_MAX_NS, REQUIRED),
        .ended_ns = check_int(&loader->checker, item, "ended", -TIME_MAX_NS, TIME_MAX_NS, REQUIRED),
    };
    archive_restore(loader->model->archive, archived);
}

static void check_loops(struct loader *loader)
{
    const struct catalog *catalog = loader->job ? &loader->job->catalog : NULL;
    unsigned depth;
    for (uint32_t number = 0; catalog && number < catalog->sites.count; number++)
        if (catalog->sites.items[number] && catalog->sites.items[number]->kind == SITE_LOOP)
            expect(loader, catalog_function_of(catalog, number, &depth) != MAP_ABSENT, "loop");
}

static void load_job(struct loader *loader, const msgpack_object *item)
{
    struct checker *checker = &loader->checker;
    struct windows windows = read_windows(loader, item);
    struct text name = read_label(loader, item, "name");
    int64_t origin_ns = check_int(checker, item, "origin", -TIME_MAX_NS, TIME_MAX_NS, REQUIRED);
    check_loops(loader);
    expect(loader, loader->model ? loader->has_model_item && !jobs_find(&loader->model->jobs, name) : !loader->job,
           "job");
    if (checker->status)
        return;
    struct job *job = loader->job = job_create(loader->budget, name, &windows, origin_ns);
    loader->node = NULL;
    if (loader->model)
        jobs_add(&loader->model->jobs, job);

    struct run_facts facts = run_facts_read(checker, item);
    job_merge_facts(job, &facts);
    job->unit = facts.unit.length ? text_copy_valid(loader->budget, facts.unit) : NULL;
    job->has_ranks = check_bool(checker, item, "has_ranks");
    job->first_ns = read_job_time(loader, item, "first", 0);
    job->last_ns = read_job_time(loader, item, "last", 0);
    job->windows_from_ns = read_job_time(loader, item, "windows_from", NEVER_NS);
    int64_t step_ns = job->history_step_ns;
    job->history_step_ns = check_int(checker, item, "history_step", step_ns, JOB_TIME_MAX_NS, REQUIRED);
    expect(loader, job->history_step_ns % step_ns == 0, "history step");
    job->is_young = check_bool(checker, item, "young");
    job->history_slices_max = (unsigned)check_int(checker, item, "history_slices", 2, UINT16_MAX, REQUIRED);
    job->evict_level = (unsigned)check_int(checker, item, "shed_level", 0, UINT8_MAX, 0);
    job->history_lacks_detail = check_bool(checker, item, "history_is_lean");
    job->lacks_node_stacks = check_bool(checker, item, "lacks_node_stacks");
    job->has_pruned_node_stacks = check_bool(checker, item, "pruned_node_stacks");
    job->catalog.has_dropped_merged_site = check_bool(checker, item, "dropped_folded_site");
    job->log.dropped_count = check_uint(checker, item, "dropped_events", 0);
}

static void load_event(struct loader *loader, const msgpack_object *item)
{
    expect(loader, entry_count(field(item, "event")) > 0, "event");
    if (!loader->checker.status)
        event_log_restore(loader->budget, &loader->job->log, field(item, "event"));
}

static void load_site(struct loader *loader, const msgpack_object *item)
{
    struct catalog *catalog = &loader->job->catalog;
    uint32_t number = (uint32_t)check_int(&loader->checker, item, "id", 0, SITE_COUNT_MAX - 1, REQUIRED);
    struct site site = site_read(&loader->checker, item, SITE_FUNCTION);
    expect(loader, catalog_restore_site(catalog, number, &site), "site");
    if (!loader->checker.status)
        catalog->sites.items[number]->was_merged = check_bool(&loader->checker, item, "folded");
}

static void load_counter(struct loader *loader, const msgpack_object *item)
{
    struct catalog *catalog = &loader->job->catalog;
    size_t next = catalog->counters.count;
    expect(loader, catalog_counter(catalog, read_label(loader, item, "name"), as_bool(field(item, "mean"))) == next,
           "counter");
}

static void load_variant(struct loader *loader, const msgpack_object *item)
{
    struct checker *checker = &loader->checker;
    struct catalog *catalog = &loader->job->catalog;
    size_t next = catalog->variants.count;
    uint32_t counter = (uint32_t)check_int(checker, item, "counter", 0, (int64_t)catalog->counters.count - 1, REQUIRED);
    uint32_t pairing = (uint32_t)check_int(checker, item, "pairing", 0, UINT32_MAX, 0);
    size_t channel_count = (size_t)check_int(checker, item, "channels", 0, CHANNEL_COUNT_MAX, 0);
    if (!checker->status)
        expect(loader, catalog_variant(catalog, counter, pairing, channel_count) == next, "column");
}

static void load_node(struct loader *loader, const msgpack_object *item)
{
    struct text name = read_label(loader, item, "name");
    expect(loader, !job_find_node(loader->job, name), "node");
    loader->node = job_node(loader->job, name);
    loader->node->covered_until_ns = read_job_time(loader, item, "covered_until", NEVER_NS);
    int64_t dispatched_ns = read_job_time(loader, item, "dispatched_until", NEVER_NS);
    loader->lacks_progress = !field(item, "progressed");
    loader->node->progressed_ns = read_job_time(loader, item, "progressed", dispatched_ns);
    loader->node->stood_from_ns = read_job_time(loader, item, "stood_from", NEVER_NS);
    loader->node->stood_to_ns = read_job_time(loader, item, "stood_to", NEVER_NS);
}

static void load_thread(struct loader *loader, const msgpack_object *item)
{
    uint32_t number = (uint32_t)check_int(&loader->checker, item, "id", 0, THREAD_COUNT_MAX - 1, REQUIRED);
    struct thread thread = thread_read(&loader->checker, item);
    expect(loader, node_restore_thread(loader->node, number, &thread), "thread");
    if (loader->checker.status)
        return;
    struct thread_entry *entry = &loader->node->threads.items[number];
    entry->promoted = check_bool(&loader->checker, item, "promoted");
    entry->began_ns = read_job_time(loader, item, "from", 0);
    entry->ended_ns = read_job_time(loader, item, "to", FOREVER_NS);
    entry->worked_until_ns = read_job_time(loader, item, "worked_until", NEVER_NS);
    if (loader->lacks_progress)
        loader->node->progressed_ns = MAX(loader->node->progressed_ns, entry->worked_until_ns);
    entry->ran_until_ns = read_job_time(loader, item, "ran_until", NEVER_NS);
    for (size_t class = 0; class < USAGE_CLASS_COUNT; class ++)
        entry->lifetime[class] = wide_to_double(as_wide(item_at(field(item, "time"), class)));
    entry->runs_openmp = check_bool(&loader->checker, item, "openmp");
    entry->lifetime_off_cpu = wide_to_double(as_wide(field(item, "off_cpu")));
    entry->lifetime_runqueue = wide_to_double(as_wide(field(item, "runqueue")));
    entry->lifetime_blocked = wide_to_double(as_wide(field(item, "blocked")));
    const msgpack_object *position = field(item, "position");
    if (position)
        *node_open_positions(loader->node, number) =
            positions_load(loader->node->pool, &loader->job->catalog, &loader->checker, position, JOB_TIME_MAX_NS);
}

static void load_device(struct loader *loader, const msgpack_object *item)
{
    size_t next = loader->node->devices.count;
    uint32_t number = node_device(loader->node, &loader->checker, item);
    expect(loader, number == next, "device");
    loader->node->devices.items[number].draft = as_uint(field(item, "draft"), 0);
    loader->node->devices.items[number].is_withdrawn = as_bool(field(item, "withdrawn"));
}

static void load_process(struct loader *loader, const msgpack_object *item)
{
    struct process_facts facts = process_facts_read(&loader->checker, item);
    facts.end.time_ns = read_job_time(loader, item, "ended", 0);
    facts.end.told_ns = read_job_time(loader, item, "told", 0);
    map_remove(&loader->node->processes.indices, facts.pid); /* a failed process may share its pid with a later one */
    processes_put(&loader->node->processes, loader->node->pool, &loader->node->gauges, &facts,
                  read_job_time(loader, item, "from", 0));
}

static void load_gauge(struct loader *loader, const msgpack_object *item)
{
    uint64_t gauge = as_uint(field(item, "gauge"), 0);
    if (gauge >= GAUGE_COUNT) {
        skip(loader, loader->job);
        return;
    }
    expect(loader,
           gauge_subjects[gauge] != OF_A_DEVICE || as_uint(field(item, "subject"), 0) < loader->node->devices.count,
           "gauge");
    gauges_load(&loader->node->gauges, &loader->checker, item, JOB_TIME_MAX_NS);
}

static void load_cpu(struct loader *loader, const msgpack_object *item)
{
    struct cpu_place place = cpu_place_read(&loader->checker, item);
    node_place_cpu(loader->node, &place);
}

static void load_series(struct loader *loader, const msgpack_object *item, struct series *series)
{
    loader->series = series;
    expect(loader, series->slices.count == 0 && !series->older && !loader->older_to_come, "list of slices");
    each_item (each, field(item, "list")) {
        struct slice slice = {.start_ns = read_job_time(loader, each, "start", 0),
                              .draft = as_uint(field(each, "draft"), 0),
                              .is_history = as_bool(field(each, "thinned"))};
        slice.reach_ns = read_job_time(loader, each, "reach", slice.start_ns);
        expect(loader,
               slice.reach_ns >= slice.start_ns &&
                   (series->slices.count == 0 ||
                    slice_compare(&series->slices.items[series->slices.count - 1], &slice) < 0),
               "slice");
        *array_push(loader->budget, &series->slices) = slice;
    }
    loader->older_to_come = as_bool(field(item, "older"));
    loader->sorted_runs_to_come = series->slices.count;
}

static void load_slices(struct loader *loader, const msgpack_object *item)
{
    struct node *node = loader->node;
    node_trim(node); /* its slices come last */
    loader->thread_masks.count = 0;
    array_extend(loader->budget, &loader->thread_masks, howmany(node->threads.count, LANE_COUNT));
    for (size_t number = 0; number < node->threads.count; number++)
        if (node->threads.items[number].name)
            loader->thread_masks.items[number / LANE_COUNT] |= UINT64_C(1) << number % LANE_COUNT;
    load_series(loader, item, &loader->node->rows);
}

static void load_node_stacks(struct loader *loader, const msgpack_object *item)
{
    load_series(loader, item, &loader->node->stacks);
}

static void load_job_stacks(struct loader *loader, const msgpack_object *item)
{
    load_series(loader, item, &loader->job->stacks);
}

static const struct site_entry *site_at(const struct catalog *catalog, uint32_t number)
{
    return number < catalog->sites.count ? catalog->sites.items[number] : NULL;
}

static void load_frames(struct loader *loader, const msgpack_object *item)
{
    struct checker *checker = &loader->checker;
    struct call_tree *tree = &loader->job->tree;
    struct buffer space = {.budget = loader->budget};
    call_tree_open(tree);
    size_t count = (size_t)check_int(checker, item, "count", 0, SITE_COUNT_MAX - (int64_t)tree->frames.count, REQUIRED);
    struct column parents = column_read(&space, checker, item, "parent", count);
    struct column sites = column_read(&space, checker, item, "site", count);
    struct column missed = column_read(&space, checker, item, "missed", count);
    tree->floor = wide_to_double(as_wide(field(item, "floor")));
    for (size_t i = 0; i < count && !checker->status; i++) {
        struct call_frame frame = {(uint32_t)column_at_or(parents, i, MAP_ABSENT),
                                   (uint32_t)column_at_or(sites, i, MAP_ABSENT), (double)column_at_or(missed, i, 0)};
        const struct site_entry *site = site_at(&loader->job->catalog, frame.site);
        array_extend(loader->budget, &loader->depths, tree->frames.count + 1);
        expect(loader,
               site && site->kind == SITE_FUNCTION && frame.parent < tree->frames.count &&
                   loader->depths.items[frame.parent] < STACK_DEPTH_MAX &&
                   call_tree_find(tree, frame.parent, frame.site) == MAP_ABSENT,
               "frame");
        if (!checker->status)
            loader->depths.items[call_tree_add(tree, frame)] = loader->depths.items[frame.parent] + 1;
    }
    buffer_free(&space);
}

static bool accept_counter_row(const struct catalog *catalog, const struct packed_row *row,
                               const struct row_kind_rules *rules)
{
    if (key_counter_variant(row->key) >= catalog->variants.count)
        return false;
    uint32_t part = rules->subject == SUBJECT_KERNEL ? key_device_part(row->key) : 0;
    uint32_t last_lane = (uint32_t)(LANE_COUNT - 1 - __builtin_clzll(row->mask));
    if (part)
        return (part - 1) * LANE_COUNT + last_lane <
               catalog->variants.items[key_counter_variant(row->key)].channel_count;
    return rules->by_thread || last_lane < COUNTER_LANE_COUNT;
}

static bool accept_frame_row(const struct loader *loader, const struct packed_row *row)
{
    uint32_t thread = frame_row_thread(row->key), last_lane = (uint32_t)(LANE_COUNT - 1 - __builtin_clzll(row->mask));
    return key_variant(row->key) <= (FRAMES_EVICTED | FRAMES_ASLEEP) &&
           frame_row_first(row->key) + last_lane < loader->job->tree.frames.count &&
           (thread == NO_THREAD ||
            (loader->node && loader->series == &loader->node->stacks && node_has_thread(loader->node, thread)));
}

static bool accept_row(void *context, const struct packed_row *row)
{
    struct loader *loader = context;
    const struct catalog *catalog = &loader->job->catalog;
    if (key_kind(row->key) >= ROW_KIND_COUNT)
        return loader->has_unknown_rows = true;
    bool is_flat = loader->node && loader->series == &loader->node->rows;
    if (!is_flat || key_kind(row->key) == ROW_FRAMES)
        return !is_flat && key_kind(row->key) == ROW_FRAMES && accept_frame_row(loader, row);
    const struct row_kind_rules *rules = key_rules(row->key);
    bool on_gpu = rules->subject == SUBJECT_KERNEL;
    const struct site_entry *site = site_at(catalog, key_site(row->key));
    if (rules->subject == SUBJECT_INDEX
            ? key_site(row->key) >= rules->index_count
            : !site || (rules->subject != SUBJECT_ANY_SITE && (site->kind == SITE_KERNEL) != on_gpu))
        return false;
    if (on_gpu && key_device(row->key) >= loader->node->devices.count)
        return false;
    uint32_t block = key_block(row->key);
    loader->has_unknown_threads |=
        rules->by_thread && (block >= loader->thread_masks.count || row->mask & ~loader->thread_masks.items[block]);
    return !rules->is_counter || accept_counter_row(catalog, row, rules);
}

static void drop_unknown_rows(struct loader *loader, struct sorted_run **sorted_run)
{
    if (!loader->has_unknown_rows)
        return;
    struct sorted_run_writer writer = {.spilled.budget = loader->budget};
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);) {
        if (key_kind(cursor.row.key) < ROW_KIND_COUNT)
            sorted_run_write_packed(&writer, &cursor.row);
        else
            skip(loader, loader->job);
    }
    sorted_run_release(loader->budget, *sorted_run);
    *sorted_run = sorted_run_finish(&writer);
}

static void load_sorted_run(struct loader *loader, struct text bytes)
{
    struct series *series = loader->series;
    struct sorted_run *sorted_run = sorted_run_load(loader->budget, bytes, accept_row, loader);
    expect(loader, sorted_run != NULL, "sorted run");
    drop_unknown_rows(loader, &sorted_run);
    if (sorted_run && loader->has_unknown_threads) {
        struct ledger *ledger = loader->model ? &loader->model->ledger : NULL;
        expect(loader, first_release_merge_threads(loader->job, loader->node, &sorted_run, ledger), "sorted run");
    }
    loader->has_unknown_threads = false;
    if (loader->older_to_come)
        series->older = sorted_run;
    else
        series->slices.items[series->slices.count - loader->sorted_runs_to_come--].sorted_run = sorted_run;
    loader->older_to_come = false;
}

static void load_stream(struct loader *loader, const msgpack_object *item)
{
    struct checker *checker = &loader->checker;
    struct text key = check_text(checker, item, "key", STREAM_KEY_LENGTH_MAX);
    expect(loader, !stream_table_find(loader->model->streams, key), "stream");
    if (checker->status)
        return;
    loader->stream = stream_table_add(loader->model->streams, key);
    struct model_stream *stream = &loader->stream->stream;
    stream->applied = check_uint(checker, item, "applied", 0);
    stream->records = check_uint(checker, item, "records", 0);
    struct text position = check_text(checker, item, "position", POSITION_SIZE_MAX);
    stream->session = check_uint(checker, item, "session", 0);
    stream->resumable = check_bool(checker, item, "resumable");
    stream->wants_renewal = check_bool(checker, item, "renew");
    stream->heard_ns = check_int(checker, item, "heard", 0, TIME_MAX_NS, 0);
    stream->disconnected = true;
    stream->live_at_ns = check_int(checker, item, "live_at", 0, INT64_MAX, 0);
    stream->ended = check_bool(checker, item, "ended");
    stream_keep_position(loader->stream, position, check_text(checker, item, "note", NOTE_SIZE_MAX));
    const msgpack_object *aliases = check_array(checker, item, "aliases");
    each_item (alias, aliases)
        stream_table_add_alias(loader->model->streams, loader->stream, as_uint(alias, 0));
}

/* Validates a stored id's number, and converts a site ref to ingest's form. */
static bool accept_number(struct id_map *ids, enum name_kind kind, uint32_t *number)
{
    const struct catalog *catalog = &ids->job->catalog;
    if (kind == NAME_THREAD)
        return node_has_thread(ids->node, *number);
    if (kind == NAME_DEVICE)
        return *number < ids->node->devices.count;
    if (kind == NAME_COUNTER)
        return *number < catalog->counters.count || *number == MAP_ABSENT;
    uint32_t stored = *number;
    const struct site_entry *site = site_at(catalog, stored >> STORED_REF_SHIFT);
    if (!site)
        return false;
    *number = site_ref(catalog, stored >> STORED_REF_SHIFT, stored & STORED_REF_OPENMP) |
              (stored & STORED_REF_NAMELESS ? REF_NAMELESS : 0);
    ids->has_nameless_sites |= (stored & STORED_REF_NAMELESS) != 0;
    return (site->kind == SITE_KERNEL) == (kind == NAME_KERNEL);
}

static void load_ids(struct loader *loader, const msgpack_object *item)
{
    struct text job_name = read_label(loader, item, "job"), node_name = read_label(loader, item, "node");
    struct job *job = jobs_find(&loader->model->jobs, job_name);
    struct node *node = job ? job_find_node(job, node_name) : NULL;
    expect(loader, node && !stream_find_ids(loader->stream, job_name, node_name), "link");
    if (!node || loader->checker.status)
        return;
    struct id_map *ids = stream_add_ids(loader->stream, job, node);
    ids->unit = text_copy_valid(loader->budget, read_label(loader, item, "unit"));
    for (enum name_kind kind = 0; kind < NAME_KIND_COUNT; kind++) {
        struct text bytes = check_text(&loader->checker, item, name_list_keys[kind], NAME_ID_COUNT * sizeof(uint32_t));
        if (bytes.length)
            array_reserve(loader->budget, &ids->numbers[kind], bytes.length / sizeof(uint32_t));
        for (size_t id = 0; id < bytes.length / sizeof(uint32_t); id++) {
            uint32_t number = (uint32_t)column_at((struct column){(const uint8_t *)bytes.bytes, sizeof number}, id);
            expect(loader, accept_number(ids, kind, &number), "id");
            *array_push(loader->budget, &ids->numbers[kind]) = number;
        }
    }
}

enum owner { OF_NOTHING, OF_MODEL, OF_JOB, OF_NODE, OF_STREAM };

static const struct item_type {
    const char *name;
    enum owner owner;
    void (*load)(struct loader *loader, const msgpack_object *item);
} item_types[] = {
    {"site", OF_JOB, load_site},
    {"thread", OF_NODE, load_thread},
    {"process", OF_NODE, load_process},
    {"gauge", OF_NODE, load_gauge},
    {"event", OF_JOB, load_event},
    {"model", OF_MODEL, load_model},
    {"shelved", OF_MODEL, load_archived},
    {"job", OF_NOTHING, load_job},
    {"counter", OF_JOB, load_counter},
    {"column", OF_JOB, load_variant},
    {"node", OF_JOB, load_node},
    {"device", OF_NODE, load_device},
    {"cpu", OF_NODE, load_cpu},
    {"slices", OF_NODE, load_slices},
    {"stream", OF_MODEL, load_stream},
    {"link", OF_STREAM, load_ids},
    {"call_frames", OF_JOB, load_frames},
    {"job_stacks", OF_JOB, load_job_stacks},
    {"node_stacks", OF_NODE, load_node_stacks},
};

static void load_item(struct loader *loader, const msgpack_object *item)
{
    const void *owners[] = {loader, loader->model, loader->job, loader->node, loader->stream};
    struct text name = as_text(field(item, "type"));
    const struct item_type *type = item_types;
    while (type < item_types + COUNT_OF(item_types) && !text_is(name, type->name))
        type++;
    bool is_known = type < item_types + COUNT_OF(item_types);
    expect(loader,
           (is_known ? owners[type->owner] != NULL : name.length > 0) && !loader->sorted_runs_to_come &&
               !loader->older_to_come && !loader->entries_to_skip,
           "item");
    if (loader->checker.status)
        return;
    if (is_known) {
        type->load(loader, item);
    } else {
        loader->entries_to_skip = check_uint(&loader->checker, item, "entries", 0);
        skip(loader, NULL);
    }
}

static int load_entries(struct loader *loader)
{
    struct checker *checker = &loader->checker;
    struct unpacker unpacker = {0};
    struct text entry;
    int more = 0;
    while (!checker->status && (more = loader->next(loader->source, &entry, checker->error)) > 0) {
        if (loader->entries_to_skip) {
            loader->entries_to_skip--;
            continue;
        }
        if (loader->older_to_come || loader->sorted_runs_to_come) {
            load_sorted_run(loader, entry);
            continue;
        }
        const msgpack_object *items = unpack(&unpacker, entry, FRAME_VALUES_MAX, checker->error);
        checker->status = items ? 0 : -EBADMSG;
        each_item (item, items)
            load_item(loader, item);
    }
    unpacker_free(&unpacker);
    array_free(loader->budget, &loader->depths);
    array_free(loader->budget, &loader->thread_masks);
    if (more < 0)
        return more;
    check_loops(loader);
    expect(loader,
           !loader->older_to_come && !loader->sorted_runs_to_come && !loader->entries_to_skip &&
               (loader->model ? loader->has_model_item : loader->job != NULL),
           "end");
    return checker->status;
}

int job_load(void *context, entry_source *next, void *source, struct error *error)
{
    struct loaded_job *loaded = context;
    struct loader loader = {.budget = loaded->budget, .checker.error = error, .next = next, .source = source};
    if (load_entries(&loader) < 0) {
        job_destroy(loader.job);
        return -EBADMSG;
    }
    loaded->job = loader.job;
    loaded->skipped = loader.skipped;
    return 0;
}

int model_load(struct model *model, entry_source *next, void *source, int64_t *saved_ns, struct error *error)
{
    struct loader loader = {
        .budget = model->budget, .checker.error = error, .next = next, .source = source, .model = model};
    int status = load_entries(&loader);
    for (size_t i = 0; status == 0 && i < model->jobs.count; i++)
        job_change_windows(model->jobs.items[i], &model->windows, loader.saved_ns);
    archive_mark_saved(model->archive);
    *saved_ns = loader.saved_ns;
    return status;
}
