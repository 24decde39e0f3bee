/* A batch is read twice: first to find any fault, with nothing changed, and then to be applied, which cannot fail. */
#include <errno.h>

#include "aggregator/model/cold_sites.h"
#include "aggregator/model/eviction.h"
#include "aggregator/model/stack_checks.h"
#include "aggregator/model/stack_records.h"
#include "aggregator/model/state.h"
#include "aggregator/model/status_records.h"
#include "aggregator/query/workers.h"

struct part {
    const msgpack_object *map;
    struct text job, node, unit;
    size_t first_table, table_count;
    bool has_weights;
    struct part_status status;
};

struct batch {
    struct model *model;
    struct stream_entry *entry;
    const struct batch_header *header;
    int64_t now_ns;
    int64_t sent_to_ns; /* the header's `to` on the sender's clock */
    struct checker checker;
    ARRAY(struct part) parts;
    ARRAY(struct table) tables;
    size_t site_count, frame_count; /* that the parts so far define */
};

static struct site read_site(struct checker *checker, const msgpack_object *map, enum name_kind kind)
{
    struct site site = site_read(checker, map, kind == NAME_KERNEL ? SITE_KERNEL : SITE_FUNCTION);
    if ((site.kind == SITE_KERNEL) != (kind == NAME_KERNEL))
        check_fail(checker, "kernels, and nothing else, are defined under `kernels`");
    return site;
}

/* Validates a list of names, and returns the new id count. Ids have no gaps. */
static size_t check_names(struct checker *checker, const msgpack_object *list, enum name_kind kind, size_t count)
{
    each_item (item, list) {
        size_t id = (size_t)check_int(checker, item, "id", 0, (int64_t)MIN(count, NAME_ID_COUNT - 1), REQUIRED);
        if (kind == NAME_SITE || kind == NAME_KERNEL) {
            struct site site = read_site(checker, item, kind);
            if (site.kind == SITE_LOOP && site.parent >= count)
                check_fail(checker, "a loop's `parent` must be defined before it");
        } else if (kind == NAME_THREAD) {
            thread_read(checker, item);
        } else {
            check_text(checker, item, "name", LABEL_LENGTH_MAX);
            check_bool(checker, item, "mean");
            check_int(checker, item, "rank", 0, UINT32_MAX, 0);
        }
        count = MAX(count, id + 1);
    }
    return count;
}

static void check_unit(struct batch *batch, const struct part *part)
{
    const struct job *job = jobs_find(&batch->model->jobs, part->job);
    struct text unit = job && job->unit ? text_of(job->unit) : part->unit;
    array_each (earlier, &batch->parts)
        if (earlier->has_weights && text_equals(earlier->job, part->job))
            unit = earlier->unit;
    if (shown_name_key(unit) != shown_name_key(part->unit))
        check_fail(&batch->checker,
                   "job %.*s is weighed in %.*s, and these records in %.*s; report them apart, or send them with "
                   "another --job",
                   TEXT_ARGS(part->job), TEXT_ARGS(unit), TEXT_ARGS(part->unit));
}

/* Restores the job if archived, and fails the batch if there is no room. */
static void check_room(struct batch *batch, const struct part *part)
{
    struct checker *checker = &batch->checker;
    struct archived_job *archived = archive_find(batch->model->archive, part->job);
    if (archived && !checker->status) {
        struct job *job = model_read_archived(batch->model, archived, batch->now_ns, checker->error);
        if (!job) {
            checker->status = -EIO;
            return;
        }
        jobs_add(&batch->model->jobs, job);
        archive_remove(batch->model->archive, archived);
    }
    if (!checker->status && eviction_has_failed(batch->model->eviction))
        checker->status =
            error_set(checker->error, ENOSPC,
                      "the aggregator has no room for another job or node; restart it with a larger --memory");
}

/* Loops and regions cannot merge into (other) while a stream has ids for them, so a job can run out of numbers. */
static void check_site_numbers(struct batch *batch, const struct part *part)
{
    size_t count = item_count(field(part->map, name_list_keys[NAME_SITE])) +
                   item_count(field(part->map, name_list_keys[NAME_KERNEL]));
    const struct job *job = count ? jobs_find(&batch->model->jobs, part->job) : NULL;
    size_t others = PROCESSOR_COUNT * CATEGORY_COUNT;
    batch->site_count += count;
    if (job && job->catalog.site_numbers.count + batch->site_count + others > batch->model->number_count_max)
        check_fail(&batch->checker, "job %.*s has too many loops and regions in use; send these with another --job",
                   TEXT_ARGS(part->job));
}

/* A part's `merges`: for each, a key and then a site's id. */
static struct column merges_of(const msgpack_object *map, size_t *count)
{
    struct text bytes = as_text(field(map, "merges"));
    *count = bytes.length / (2 * sizeof(uint64_t));
    return (struct column){(const uint8_t *)bytes.bytes, sizeof(uint64_t)};
}

static void check_merges(struct checker *checker, const msgpack_object *map, size_t site_count)
{
    size_t count;
    struct column merges = merges_of(map, &count);
    if (field(map, "merges") && (!count || as_text(field(map, "merges")).length % (2 * sizeof(uint64_t))))
        check_fail(checker, "`merges` must be pairs of 8-byte numbers");
    for (size_t i = 0; i < count; i++)
        if (column_at(merges, 2 * i + 1) >= site_count)
            check_fail(checker, "`merges` names a site that is not defined");
}

static struct part_tables tables_of(const struct batch *batch, const struct part *part)
{
    const struct table *first = part->table_count ? batch->tables.items + part->first_table : NULL;
    return (struct part_tables){first, first ? first + part->table_count : NULL};
}

static void check_part(struct batch *batch, const msgpack_object *map)
{
    struct checker *checker = &batch->checker;
    struct part part = {
        .map = map,
        .job = check_text(checker, map, "job", LABEL_LENGTH_MAX),
        .node = check_text(checker, map, "node", LABEL_LENGTH_MAX),
        .first_table = batch->tables.count,
    };
    if (!part.job.length)
        check_fail(checker, "each part must name its `job`");
    array_each (earlier, &batch->parts)
        if (earlier->node.length == part.node.length && shown_name_key(earlier->node) == shown_name_key(part.node) &&
            shown_name_key(earlier->job) == shown_name_key(part.job))
            check_fail(checker, "two parts have the same `job` and `node`");
    const struct id_map *ids = stream_find_ids(batch->entry, part.job, part.node);
    if (!ids)
        check_room(batch, &part);
    check_site_numbers(batch, &part);
    part.unit = field(map, "run") ? run_facts_read(checker, field(map, "run")).unit : text_of(ids ? ids->unit : NULL);
    part.unit = part.unit.length ? part.unit : TEXT("ns");

    size_t counts[NAME_KIND_COUNT];
    for (enum name_kind kind = 0; kind < NAME_KIND_COUNT; kind++) {
        size_t known = ids && !batch->header->forget ? ids->numbers[kind].count : 0;
        counts[kind] = check_names(checker, check_array(checker, map, name_list_keys[kind]), kind, known);
    }
    each_item (item, check_array(checker, map, "cpus"))
        cpu_place_read(checker, item);
    check_merges(checker, map, counts[NAME_SITE]);
    check_uint(checker, map, "unseen_weight", 0);
    check_uint(checker, map, "unseen_gpu_ns", 0);
    part.status = status_records_read(&batch->model->columns, checker, map, counts);
    bool has_stacks = false;
    each_item (item, check_array(checker, map, "tables")) {
        struct table table = table_read(&batch->model->columns, checker, item, counts);
        *array_push(batch->model->budget, &batch->tables) = table;
        part.table_count++;
        part.has_weights |= table.kind != TABLE_DISPATCHES && table.heaviest;
        has_stacks |= table.kind == TABLE_STACKS;
        batch->frame_count += table.stacks.frame_count;
    }
    if (batch->frame_count > BATCH_FRAME_COUNT_MAX)
        check_fail(checker, "it has more than %d frames", BATCH_FRAME_COUNT_MAX);
    if (has_stacks && !checker->status)
        stacks_check(batch->model->budget, checker, map, batch->header->forget ? NULL : ids, tables_of(batch, &part),
                     counts);
    if (part.has_weights)
        check_unit(batch, &part);
    *array_push(batch->model->budget, &batch->parts) = part;
}

/* The names that GCC, Clang and Intel's compilers give the body of a parallel region. */
static bool is_openmp_body(struct text name)
{
    return text_contains(name, TEXT("._omp_fn.")) || text_contains(name, TEXT("omp_outlined")) ||
           text_contains(name, TEXT("$omp$")) || text_contains(name, TEXT("DIR.OMP."));
}

static uint32_t define_site(struct id_map *ids, struct site site)
{
    struct catalog *catalog = &ids->job->catalog;
    if (site.kind == SITE_LOOP)
        site.parent = ids->numbers[NAME_SITE].items[site.parent] >> REF_SHIFT;
    uint32_t number = catalog_site(catalog, &site);
    site = site_of(catalog->sites.items[number]);
    return site_ref(catalog, number,
                    site.category == CATEGORY_OPENMP || (site.kind != SITE_KERNEL && is_openmp_body(site.name)));
}

static uint32_t define_device(struct batch *batch, struct node *node, const msgpack_object *map)
{
    size_t count = node->devices.count;
    uint32_t number = node_device(node, &batch->checker, map);
    struct device_entry *device = &node->devices.items[number];
    device->draft = number == count || device->is_withdrawn ? batch->header->draft : 0;
    device->is_withdrawn = false;
    return number;
}

/* Registers a name, and returns its number or site ref. */
static uint32_t define(struct batch *batch, struct id_map *ids, enum name_kind kind, const msgpack_object *map)
{
    struct job *job = ids->job;
    if (kind == NAME_DEVICE)
        return define_device(batch, ids->node, map);
    if (kind == NAME_COUNTER)
        return catalog_counter(&job->catalog, as_text(field(map, "name")), as_bool(field(map, "mean")));
    if (kind != NAME_THREAD)
        return define_site(ids, read_site(&batch->checker, map, kind));
    struct thread thread = thread_read(&batch->checker, map);
    job->has_ranks |= thread.has_rank;
    int64_t to_ns = batch->header->to_ns - job->origin_ns;
    return node_thread(ids->node, &thread, batch->header->merged ? batch->header->from_ns - job->origin_ns : to_ns,
                       to_ns);
}

static struct id_map *ids_for(struct batch *batch, const struct part *part)
{
    struct model *model = batch->model;
    struct id_map *ids = stream_find_ids(batch->entry, part->job, part->node);
    if (ids)
        return ids;
    struct job *job = jobs_find(&model->jobs, part->job);
    if (!job) {
        job = job_create(model->budget, part->job, &model->windows, batch->header->from_ns);
        jobs_add(&model->jobs, job);
    }
    return stream_add_ids(batch->entry, job, job_node(job, part->node));
}

static void apply_definitions(struct batch *batch, const struct part *part, struct id_map *ids)
{
    struct budget *budget = batch->model->budget;
    if (part->has_weights && !ids->job->unit)
        ids->job->unit = text_copy_valid(budget, part->unit);
    if (field(part->map, "run")) {
        struct run_facts facts = run_facts_read(&batch->checker, field(part->map, "run"));
        job_merge_facts(ids->job, &facts);
        budget_free(budget, ids->unit);
        ids->unit = text_copy_valid(budget, facts.unit);
    }
    for (enum name_kind kind = 0; kind < NAME_KIND_COUNT; kind++) {
        each_item (item, field(part->map, name_list_keys[kind])) {
            size_t id = (size_t)as_uint(field(item, "id"), 0);
            uint32_t number = define(batch, ids, kind, item);
            array_extend(budget, &ids->numbers[kind], id + 1);
            ids->numbers[kind].items[id] = number;
        }
    }
    each_item (item, field(part->map, "cpus")) {
        struct cpu_place place = cpu_place_read(&batch->checker, item);
        node_place_cpu(ids->node, &place);
    }
}

static void add_fact(struct intake *intake, enum fact fact, uint64_t value)
{
    if (value)
        write_buffer_add(&intake->write_buffer, row_key(ROW_FACTS, 0, 0, 0), fact, value);
}

/* Frames keep the old site, which has the new name. */
static void apply_merges(const struct part *part, const struct id_map *ids)
{
    size_t count;
    struct column merges = merges_of(part->map, &count);
    struct map targets = {.budget = ids->job->budget};
    for (size_t i = 0; i < count; i++) {
        uint32_t target = ids->numbers[NAME_SITE].items[column_at(merges, 2 * i + 1)] >> REF_SHIFT;
        uint32_t number = catalog_rename(&ids->job->catalog, column_at(merges, 2 * i), target);
        if (number != MAP_ABSENT)
            map_put(&targets, number, target);
    }
    if (targets.count)
        each_sorted_run (sorted_run, &ids->node->rows)
            merge_sites(ids->job->budget, sorted_run, &targets);
    map_free(&targets);
}

static void apply_part(struct batch *batch, const struct part *part)
{
    struct id_map *ids = ids_for(batch, part);
    struct job *job = ids->job;
    struct node *node = ids->node;
    if (batch->header->withdraws)
        job_withdraw(job, node, batch->header->withdraws);
    apply_definitions(batch, part, ids);

    int64_t from_ns = batch->header->from_ns - job->origin_ns, to_ns = batch->header->to_ns - job->origin_ns;
    job->first_ns = MIN(job->first_ns, from_ns);
    job->last_ns = MAX(job->last_ns, to_ns);
    struct timeline timeline = job_timeline(job, batch->now_ns);
    if (timeline_is_history(&timeline, to_ns))
        job->aged_ns = NEVER_NS;
    size_t slice_count = node->rows.slices.count;
    struct slice *slice =
        series_open_slice(job->budget, &node->rows, timeline_start(&timeline, batch->header->merged ? from_ns : to_ns),
                          timeline_start(&timeline, to_ns), batch->header->draft);
    struct intake *intake = slice->intake;

    /* A first batch that is about as long as its slice is also the last. Packing it at once, while it is in the cache,
     * spares each node a write buffer of ten times the size. Many nodes that are short of memory always need that. */
    bool is_last = node->rows.slices.count > slice_count &&
                   2 * (to_ns - from_ns) > timeline_end(&timeline, to_ns) - slice->reach_ns;
    is_last |= job->rule.is_standing && job->nodes.count >= VERY_MANY_NODES && !intake->write_buffer.cells.items;
    if (is_last) {
        intake->write_buffer.cells = batch->model->spare_cells;
        batch->model->spare_cells = (write_buffer_cells){0};
    }

    struct part_tables tables = tables_of(batch, part);
    struct cold_sites cold = is_last ? cold_sites_add(ids, tables, &intake->write_buffer) : (struct cold_sites){0};
    for (const struct table *table = tables.first; table < tables.end; table++) {
        if (table->kind == TABLE_STACKS)
            stack_records_add(ids, slice, table, is_last);
        else
            records_add(&batch->model->ledger, ids, intake, table, from_ns, to_ns, is_last, cold.is_cold);
        wide_add(&batch->model->ledger.records, wide_of(table->records));
        batch->entry->stream.records += table->records;
    }
    budget_free(job->budget, cold.is_cold);

    /* Where several streams report on one node, each instant is covered once. */
    if (from_ns < to_ns && node->covered_until_ns < to_ns) {
        add_fact(intake, FACT_COVERED_NS, (uint64_t)(to_ns - MAX(from_ns, node->covered_until_ns)));
        node->covered_until_ns = to_ns;
    }
    add_fact(intake, FACT_UNSEEN_CPU, as_uint(field(part->map, "unseen_weight"), 0));
    add_fact(intake, FACT_UNSEEN_GPU, as_uint(field(part->map, "unseen_gpu_ns"), 0));

    status_records_add(&batch->model->ledger, ids, &part->status,
                       (struct batch_times){from_ns, to_ns, batch->sent_to_ns}, &timeline);
    if (part->has_weights)
        workers_promote(node, job->facts.sample_weight);

    if (is_last) {
        write_buffer_close_into(&intake->write_buffer, &batch->model->spare_cells);
        /* The cold sites that go on to be merged count once. */
        uint64_t unreported_sites = job->unreported_sites + cold.count;
        job_close_slice(job, slice);
        job->unreported_sites = MAX(job->unreported_sites, unreported_sites);
    }
    apply_merges(part, ids);
    eviction_hold_node(batch->model->eviction, ids, field(part->map, name_list_keys[NAME_THREAD]), batch->now_ns);
    eviction_free_numbers(batch->model->eviction, job, node, batch->model->number_count_max, batch->now_ns);
}

static void apply(struct batch *batch, const msgpack_object *message)
{
    struct model_stream *stream = &batch->entry->stream;
    if (batch->header->forget)
        stream_forget_ids(batch->entry);
    array_each (part, &batch->parts)
        apply_part(batch, part);
    each_item (item, field(message, "losses"))
        ledger_add(&batch->model->ledger, loss_read(&batch->checker, item));

    stream->applied = batch->header->sequence;
    stream_keep_position(batch->entry, batch->header->position, batch->header->note);
    if (batch->header->alias.length)
        stream_table_add_alias(batch->model->streams, batch->entry, text_hash(batch->header->alias, 0));
    batch->entry->stream.ended = false;
    batch->model->revision++;
}

int model_apply(struct model *model, struct model_stream *stream, const struct batch_header *header,
                const msgpack_object *message, int64_t now_ns, struct error *error)
{
    enum { PART_COUNT_MAX = 1024 };
    const int64_t earliest_ns = now_ns - 3650 * 86400 * SECOND_NS;
    struct batch_header timed = *header;
    timed.to_ns = MAX(MIN(header->to_ns, now_ns), earliest_ns);
    timed.from_ns = MAX(MIN(header->from_ns, timed.to_ns), earliest_ns);
    model_make_room(model, now_ns);

    struct batch batch = {model,  stream_entry_of(stream),         &timed,
                          now_ns, as_int(field(message, "to"), 0), .checker.error = error};
    const msgpack_object *parts = check_array(&batch.checker, message, "parts");
    if (item_count(parts) > PART_COUNT_MAX)
        check_fail(&batch.checker, "it has more than %d parts", PART_COUNT_MAX);
    each_item (item, check_array(&batch.checker, message, "losses"))
        loss_read(&batch.checker, item);
    for (size_t i = 0; i < item_count(parts) && !batch.checker.status; i++)
        check_part(&batch, item_at(parts, i));

    const char *cause = batch.checker.status == -EBADMSG ? "a batch was malformed, or did not fit its job"
                                                         : "a batch found no room in --memory";
    if (batch.checker.status)
        model_note_loss(model, (struct loss){LOSS_REJECTED, UNIT_BATCH, text_of(cause), 1, model_stream_job(stream)});
    else
        apply(&batch, message);
    array_each (table, &batch.tables)
        array_free(model->columns.budget, &table->channel_counters);
    array_free(model->budget, &batch.tables);
    array_free(model->budget, &batch.parts);
    model->columns.length = 0;
    return batch.checker.status;
}
