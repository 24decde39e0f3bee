/* The model as entries. An entry is a msgpack array of items, each a map with a `type`, and an item belongs to the job,
 * node or stream that came last before it. The item of a series ends its entry, and one entry of raw bytes follows for
 * each sorted run that it lists. load.c reads all of this, and must go on reading what any release wrote, so types and
 * keys are never renamed. docs/reliability.md says what may be added without a new format. */
#include <lz4.h>

#include "aggregator/model/state.h"

#define ENTRY_SIZE_USUAL (16 * KIB)

struct image_entry {
    struct sorted_run *sorted_run; /* if NULL: */
    char *bytes;                   /* through LZ4, since a large job's threads would take more room here than they do */
    uint32_t packed_size, size;
};

struct image {
    struct budget *budget;
    size_t *count; /* of the model's images; NULL for that of one job */
    ARRAY(struct image_entry) entries;
    struct buffer open; /* once the image is made, the room to unpack an entry */
    struct packer packer;
};

size_t image_entry_count(const struct image *image)
{
    return image->entries.count;
}

struct text image_entry(const struct image *image, size_t index)
{
    const struct image_entry *entry = &image->entries.items[index];
    if (entry->sorted_run)
        return (struct text){(const char *)entry->sorted_run->bytes, entry->sorted_run->size};
    LZ4_decompress_safe(entry->bytes, image->open.bytes, (int)entry->packed_size, (int)entry->size);
    return (struct text){image->open.bytes, entry->size};
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    struct budget *budget = image->budget;
    if (image->count)
        --*image->count;
    array_each (entry, &image->entries) {
        sorted_run_release(budget, entry->sorted_run);
        budget_free(budget, entry->bytes);
    }
    array_free(budget, &image->entries);
    buffer_free(&image->open);
    budget_free(budget, image);
}

static struct image *image_create(struct budget *budget)
{
    struct image *image = budget_alloc(budget, sizeof *image);
    *image = (struct image){budget, .open.budget = budget, .packer.out = &image->open};
    return image;
}

static void end_entry(struct image *image)
{
    if (image->packer.depth == 0)
        return;
    while (image->packer.depth)
        pack_end(&image->packer);
    struct budget *budget = image->budget;
    int size = (int)image->open.length, room = LZ4_compressBound(size);
    char *packed = buffer_reserve(&image->open, (size_t)room);
    size_t packed_size = (size_t)LZ4_compress_default(image->open.bytes, packed, size, room);
    *array_push(budget, &image->entries) = (struct image_entry){
        NULL, text_copy(budget, (struct text){packed, packed_size}), (uint32_t)packed_size, (uint32_t)size};
    image->open.length = 0;
}

/* Ends the item before, and opens the map of the next. */
static struct packer *begin_item(struct image *image, const char *type)
{
    if (image->open.length > ENTRY_SIZE_USUAL)
        end_entry(image);
    if (image->packer.depth)
        pack_end(&image->packer);
    else
        pack_array(&image->packer, NULL);
    pack_map(&image->packer, NULL);
    pack_string(&image->packer, "type", type);
    return &image->packer;
}

static void pack_windows(struct packer *packer, const struct windows *windows)
{
    pack_array(packer, "windows");
    for (size_t i = 0; i < windows->count; i++)
        pack_int(packer, NULL, windows->length_ns[i]);
    pack_end(packer);
}

static void pack_time(struct packer *packer, const char *key, int64_t time_ns)
{
    if (time_ns != NEVER_NS && time_ns != FOREVER_NS)
        pack_int(packer, key, time_ns);
}

static void save_catalog(struct image *image, const struct catalog *catalog)
{
    for (size_t number = 0; number < catalog->sites.count; number++) {
        const struct site_entry *entry = catalog->sites.items[number];
        if (!entry)
            continue;
        struct packer *packer = begin_item(image, "site");
        struct site site = site_of(entry);
        pack_uint(packer, "id", number);
        pack_bool(packer, "folded", entry->was_merged);
        site_pack(packer, &site);
    }
    array_each (counter, &catalog->counters) {
        struct packer *packer = begin_item(image, "counter");
        pack_string(packer, "name", counter->name);
        pack_bool(packer, "mean", counter->is_mean);
    }
    array_each (variant, &catalog->variants) {
        struct packer *packer = begin_item(image, "column");
        pack_uint(packer, "counter", variant->counter);
        pack_uint(packer, "pairing", variant->pairing);
        pack_uint(packer, "channels", variant->channel_count);
    }
}

static void save_thread(struct image *image, const struct node *node, size_t number)
{
    const struct thread_entry *entry = &node->threads.items[number];
    struct packer *packer = begin_item(image, "thread");
    struct thread thread = thread_of(entry);
    pack_uint(packer, "id", number);
    thread_pack(packer, &thread);
    pack_bool(packer, "promoted", entry->promoted);
    pack_time(packer, "from", entry->began_ns);
    pack_time(packer, "to", entry->ended_ns);
    pack_time(packer, "worked_until", entry->worked_until_ns);
    pack_time(packer, "ran_until", entry->ran_until_ns);
    pack_array(packer, "time");
    for (size_t class = 0; class < USAGE_CLASS_COUNT; class ++)
        pack_rounded(packer, NULL, entry->lifetime[class]);
    pack_end(packer);
    pack_if_true(packer, "openmp", entry->runs_openmp);
    if (entry->lifetime_off_cpu > 0) {
        pack_rounded(packer, "off_cpu", entry->lifetime_off_cpu);
        pack_rounded(packer, "runqueue", entry->lifetime_runqueue);
        pack_rounded(packer, "blocked", entry->lifetime_blocked);
    }
    positions_pack(packer, "position", node_positions(node, entry));
}

static void add_sorted_run(struct image *image, struct sorted_run *sorted_run)
{
    if (sorted_run)
        *array_push(image->budget, &image->entries) = (struct image_entry){.sorted_run = sorted_run_share(sorted_run)};
}

static void save_series(struct image *image, const char *type, struct series *series)
{
    struct packer *packer = begin_item(image, type);
    size_t entries = 0;
    each_sorted_run (sorted_run, series)
        entries += *sorted_run != NULL;
    pack_uint(packer, "entries", entries);
    pack_bool(packer, "older", series->older != NULL);
    pack_array(packer, "list");
    array_each (slice, &series->slices) {
        if (!slice->sorted_run)
            continue;
        pack_map(packer, NULL);
        pack_int(packer, "start", slice->start_ns);
        if (slice->reach_ns != slice->start_ns)
            pack_int(packer, "reach", slice->reach_ns);
        if (slice->draft)
            pack_uint(packer, "draft", slice->draft);
        pack_if_true(packer, "thinned", slice->is_history);
        pack_end(packer);
    }
    end_entry(image);
    add_sorted_run(image, series->older);
    array_each (slice, &series->slices)
        add_sorted_run(image, slice->sorted_run);
}

static void save_node(struct image *image, struct node *node)
{
    struct packer *packer = begin_item(image, "node");
    pack_string(packer, "name", node->name);
    pack_time(packer, "covered_until", node->covered_until_ns);
    pack_time(packer, "progressed", node->progressed_ns);
    pack_time(packer, "stood_from", node->stood_from_ns);
    pack_time(packer, "stood_to", node->stood_to_ns);
    for (size_t number = 0; number < node->threads.count; number++)
        if (node->threads.items[number].name)
            save_thread(image, node, number);
    array_each (device, &node->devices) {
        pack_string(begin_item(image, "device"), "name", device->name);
        if (device->has_rank)
            pack_uint(packer, "rank", device->rank);
        if (device->draft)
            pack_uint(packer, "draft", device->draft);
        pack_if_true(packer, "withdrawn", device->is_withdrawn);
    }
    array_each (place, &node->places)
        if (place->cpu != UNPLACED_CPU)
            cpu_place_pack(begin_item(image, "cpu"), place);
    array_each (process, &node->processes) {
        struct process_facts facts = process_facts_of(process);
        process_facts_pack(begin_item(image, "process"), &facts);
        pack_int(packer, "from", process->began_ns);
    }
    array_each (track, &node->gauges)
        track_pack(begin_item(image, "gauge"), track);
    save_series(image, "slices", &node->rows);
    if (series_size(&node->stacks))
        save_series(image, "node_stacks", &node->stacks);
}

static void save_frames(struct image *image, const struct call_tree *tree)
{
    enum { ITEM_FRAME_COUNT = 1024 };
    struct column_writer writer = {&image->packer, .scratch.budget = image->budget};
    for (size_t first = ROOT_COUNT; first <= tree->frames.count; first += ITEM_FRAME_COUNT) {
        const struct call_frame *frames = tree->frames.items + first;
        size_t count = MIN(tree->frames.count - first, ITEM_FRAME_COUNT);
        pack_uint(begin_item(image, "call_frames"), "count", count);
        pack_rounded(writer.packer, "floor", tree->floor);
        uint64_t *values = column_begin(&writer, count);
        for (size_t i = 0; i < count; i++)
            values[i] = frames[i].parent;
        column_end(&writer, "parent");
        for (size_t i = 0; i < count; i++)
            values[i] = frames[i].site;
        column_end(&writer, "site");
        for (size_t i = 0; i < count; i++)
            values[i] = frames[i].missed < 0x1p64 ? (uint64_t)frames[i].missed : UINT64_MAX;
        column_end(&writer, "missed");
    }
    column_writer_free(&writer);
}

static void save_job(struct image *image, struct job *job)
{
    struct packer *packer = begin_item(image, "job");
    struct run_facts facts = job->facts;
    facts.unit = text_of(job->unit);
    pack_string(packer, "name", job->name);
    run_facts_pack(packer, &facts);
    pack_bool(packer, "has_ranks", job->has_ranks);
    pack_int(packer, "origin", job->origin_ns);
    pack_int(packer, "first", job->first_ns);
    pack_int(packer, "last", job->last_ns);
    pack_windows(packer, &job->windows);
    pack_time(packer, "windows_from", job->windows_from_ns);
    pack_int(packer, "history_step", job->history_step_ns);
    pack_if_true(packer, "young", job->is_young);
    pack_uint(packer, "history_slices", job->history_slices_max);
    pack_uint(packer, "shed_level", job->evict_level);
    pack_bool(packer, "history_is_lean", job->history_lacks_detail);
    pack_bool(packer, "dropped_folded_site", job->catalog.has_dropped_merged_site);
    pack_if_true(packer, "lacks_node_stacks", job->lacks_node_stacks);
    pack_if_true(packer, "pruned_node_stacks", job->has_pruned_node_stacks);
    pack_uint(packer, "dropped_events", job->log.dropped_count);
    array_each (event, &job->log.events) {
        pack_text(begin_item(image, "event"), NULL, TEXT("event"));
        pack_items(packer, event_bytes(event), 0);
    }
    save_catalog(image, &job->catalog);
    save_frames(image, &job->tree);
    if (series_size(&job->stacks))
        save_series(image, "job_stacks", &job->stacks);
    array_each (node, &job->nodes)
        save_node(image, *node);
}

static uint32_t stored_ref(uint32_t ref)
{
    return ref >> REF_SHIFT << STORED_REF_SHIFT | (ref & REF_OPENMP ? STORED_REF_OPENMP : 0) |
           (ref & REF_NAMELESS ? STORED_REF_NAMELESS : 0);
}

static void save_ids(struct image *image, const struct id_map *ids)
{
    struct packer *packer = begin_item(image, "link");
    pack_string(packer, "job", ids->job->name);
    pack_string(packer, "node", ids->node->name);
    pack_string(packer, "unit", ids->unit);
    for (size_t kind = 0; kind < NAME_KIND_COUNT; kind++) {
        struct buffer numbers = {.budget = image->budget};
        array_each (number, &ids->numbers[kind]) {
            uint32_t stored = htole32(kind == NAME_SITE || kind == NAME_KERNEL ? stored_ref(*number) : *number);
            buffer_append(&numbers, &stored, sizeof stored);
        }
        pack_bytes(packer, name_list_keys[kind], buffer_text(&numbers));
        buffer_free(&numbers);
    }
}

static void save_stream(struct image *image, const struct stream_entry *entry, int64_t now_ns)
{
    const struct model_stream *stream = &entry->stream;
    struct packer *packer = begin_item(image, "stream");
    pack_bytes(packer, "key", stream->key);
    pack_uint(packer, "applied", stream->applied);
    pack_uint(packer, "records", stream->records);
    pack_bytes(packer, "position", stream->position);
    pack_uint(packer, "session", stream->session);
    pack_bool(packer, "resumable", stream->resumable);
    pack_bool(packer, "renew", stream->wants_renewal);
    pack_int(packer, "heard", stream->heard_ns);
    pack_bool(packer, "ended", entry->stream.ended);
    if (stream_state(entry, now_ns) == AGENT_LIVE)
        pack_int(packer, "live_at", now_ns);
    if (stream->note.length)
        pack_bytes(packer, "note", stream->note);
    if (entry->aliases.count) {
        pack_array(packer, "aliases");
        array_each (alias, &entry->aliases)
            pack_uint(packer, NULL, *alias);
        pack_end(packer);
    }
    array_each (ids, &entry->id_maps)
        save_ids(image, ids);
}

struct image *job_save(struct job *job)
{
    struct image *image = image_create(job->budget);
    save_job(image, job);
    end_entry(image);
    return image;
}

struct image *model_save(struct model *model, int64_t now_ns)
{
    struct image *image = image_create(model->budget);
    image->count = &model->image_count;
    model->image_count++;
    struct packer *packer = begin_item(image, "model");
    pack_int(packer, "saved", now_ns);
    pack_windows(packer, &model->windows);
    pack_wide(packer, "records", model->ledger.records);
    pack_array(packer, "causes");
    array_each (loss, &model->ledger.losses)
        loss_pack(packer, loss);
    pack_end(packer);
    pack_uint(packer, "dropped_streams", model->dropped_stream_count);
    pack_uint(packer, "next_shelf_number", *archive_next_number(model->archive));

    archive_mark_saved(model->archive);
    const struct archived_job *archived;
    for (size_t i = 0; (archived = archive_at(model->archive, i)); i++) {
        pack_string(begin_item(image, "shelved"), "name", archived->name);
        pack_uint(packer, "number", archived->number);
        pack_int(packer, "origin", archived->origin_ns);
        pack_int(packer, "ended", archived->ended_ns);
    }
    array_each (job, &model->jobs)
        save_job(image, *job);
    for (size_t i = 0; stream_table_at(model->streams, i); i++)
        save_stream(image, stream_table_at(model->streams, i), now_ns);
    end_entry(image);
    return image;
}
