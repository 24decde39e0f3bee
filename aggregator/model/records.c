/* Turns a batch's records into rows. */
#include "aggregator/model/state.h"
#include "aggregator/query/metrics.h"
#include "base/vector.h"

enum { CHUNK_ROWS = 256, SLOT_COUNT = 128, SLOT_SUM_COUNT = REF_NAMELESS };

/* Cells that differ only in their site take one pass to sort, and up to three among those of other kinds. */
enum { SORTED_APART_MIN = 1024 };

/* Sums each thread's time by class and by whether it is OpenMP's, so that this costs a write buffer cell for each
 * thread rather than for each record. A thread whose slot holds another flushes that one first. */
struct class_sums {
    struct node *node;
    struct write_buffer *write_buffer;
    uint64_t scale;
    int64_t to_ns, interval_ns;
    uint32_t threads[SLOT_COUNT];
    uint64_t sums[SLOT_COUNT][SLOT_SUM_COUNT];
};

static void note_work(const struct class_sums *classes, struct thread_entry *thread, const uint64_t *sums)
{
    uint64_t work_ns = sums[CLASS_WORK] + sums[CLASS_WORK | REF_OPENMP] + sums[CLASS_IO];
    if (!work_is_progress(work_ns, sums[CLASS_WAIT], classes->interval_ns,
                          thread->tid == thread->pid || thread->promoted))
        return;
    thread->worked_until_ns = MAX(thread->worked_until_ns, classes->to_ns);
    classes->node->has_worked = true;
}

static void flush_slot(struct class_sums *classes, size_t slot)
{
    uint64_t *sums = classes->sums[slot];
    uint32_t number = classes->threads[slot];
    for (uint32_t class = 0; class < CPU_CLASS_COUNT; class ++) {
        uint64_t sum = sums[class] + sums[class | REF_OPENMP];
        if (!sum)
            continue;
        struct thread_entry *thread = &classes->node->threads.items[number];
        thread->lifetime[usage_class(class)] += (double)sum;
        if (work_is_progress(sum, 0, classes->interval_ns, true))
            thread->ran_until_ns = MAX(thread->ran_until_ns, classes->to_ns);
        thread->runs_openmp |= sums[class | REF_OPENMP] > 0;
        thread->promoted |= thread->runs_openmp;
        write_buffer_add(classes->write_buffer, row_key(ROW_THREAD_TIME, class, 0, 0), number, sum);
        write_buffer_note_scale(classes->write_buffer, classes->scale);
    }
    note_work(classes, &classes->node->threads.items[number], sums);
    memset(sums, 0, sizeof classes->sums[slot]);
}

/* `threads` are the node's numbers, and `sites` are site refs. */
struct chunk {
    size_t count;
    uint64_t threads[CHUNK_ROWS], sites[CHUNK_ROWS], weights[CHUNK_ROWS];
};

static inline void read_chunk(struct chunk *chunk, const struct resolved_table *resolved, size_t first)
{
    const struct table *table = resolved->table;
    const uint32_t *owners = resolved->owners, *sites = resolved->sites;
    struct column thread_ids = table->columns[COLUMN_THREAD], site_ids = table->columns[COLUMN_SITE];
    struct column weights = table->columns[COLUMN_WEIGHT];
    size_t count = chunk->count = MIN(table->rows - first, CHUNK_ROWS);
    uint64_t scale = table->scale;
    WITH_FIXED_WIDTH(thread_ids,
                     for (size_t i = 0; i < count; i++) chunk->threads[i] = owners[column_at(thread_ids, first + i)]);
    WITH_FIXED_WIDTH(site_ids,
                     for (size_t i = 0; i < count; i++) chunk->sites[i] = sites[column_at(site_ids, first + i)]);
    WITH_FIXED_WIDTH(weights,
                     for (size_t i = 0; i < count; i++) chunk->weights[i] = column_at(weights, first + i) * scale);
}

static inline void add_classes(struct class_sums *classes, const struct chunk *chunk, bool sums_could_wrap)
{
    if (classes->node->threads.count <= SLOT_COUNT && !sums_could_wrap) {
        uint64_t *sums = (uint64_t *)classes->sums;
        uint16_t indices[CHUNK_ROWS];
        for (size_t i = 0; i < chunk->count; i++)
            indices[i] = (uint16_t)(chunk->threads[i] * SLOT_SUM_COUNT + chunk->sites[i] % SLOT_SUM_COUNT);
        for (size_t i = 0; i < chunk->count; i++)
            sums[indices[i]] += chunk->weights[i];
        return;
    }
    for (size_t i = 0; i < chunk->count; i++) {
        size_t slot = chunk->threads[i] % SLOT_COUNT;
        if (classes->threads[slot] != chunk->threads[i] || sums_could_wrap) {
            flush_slot(classes, slot);
            classes->threads[slot] = (uint32_t)chunk->threads[i];
        }
        classes->sums[slot][chunk->sites[i] % SLOT_SUM_COUNT] += chunk->weights[i];
    }
}

static inline struct write_buffer_cell site_cell(const struct chunk *chunk, size_t row)
{
    uint64_t key = row_key(ROW_SITE, (uint32_t)chunk->sites[row] >> REF_SHIFT, 0, 0);
    return (struct write_buffer_cell){write_buffer_key(key, (uint32_t)chunk->threads[row]), chunk->weights[row]};
}

/* Lists the rows of a chunk whose sites are not cold, and returns how many. A mask for each 64 spares a branch, or a
 * store that depends on a load, for each row. */
static inline size_t list_hot_rows(const struct table *table, size_t first, size_t count, const bool *is_cold,
                                   uint8_t rows[CHUNK_ROWS])
{
    size_t found = 0;
    for (size_t start = 0; start < count; start += LANE_COUNT) {
        struct column ids = column_from(table->columns[COLUMN_SITE], first + start);
        size_t length = MIN(count - start, LANE_COUNT);
        uint64_t cold = 0;
        WITH_FIXED_WIDTH(ids, for (size_t i = length; i--;) cold = 2 * cold + is_cold[column_at(ids, i)]);
        each_lane (lane, ~cold & first_lanes(length))
            rows[found++] = (uint8_t)(start + lane);
    }
    return found;
}

/* The hot loop: a thread record becomes one write buffer cell. */
VECTORISED static void add_weights(struct node *node, struct write_buffer *write_buffer,
                                   const struct resolved_table *resolved, const bool *is_cold)
{
    const struct table *table = resolved->table;
    struct class_sums classes; /* a small node uses few of its slots, so they are not all cleared */
    classes.node = node;
    classes.write_buffer = write_buffer;
    classes.scale = table->scale;
    classes.to_ns = resolved->to_ns;
    classes.interval_ns = resolved->to_ns - resolved->from_ns;
    size_t slot_count = MIN(node->threads.count, SLOT_COUNT);
    memset(classes.sums, 0, slot_count * sizeof *classes.sums);
    for (uint32_t slot = 0; slot < slot_count; slot++)
        classes.threads[slot] = slot;
    bool sums_could_wrap = table_sum_could_wrap(table);
    write_buffer_expect(write_buffer, table->rows + 2 * MIN(node->threads.count, table->rows) + FACT_COUNT);

    for (size_t first = 0; first < table->rows; first += CHUNK_ROWS) {
        struct chunk chunk;
        read_chunk(&chunk, resolved, first);
        uint8_t kept[CHUNK_ROWS];
        size_t count = is_cold ? list_hot_rows(table, first, chunk.count, is_cold, kept) : chunk.count;
        struct write_buffer_cell *cells = write_buffer_extend(write_buffer, count);
        write_buffer_note_scale(write_buffer, table->scale);
        for (size_t i = 0; i < count; i++)
            cells[i] = site_cell(&chunk, is_cold ? kept[i] : i);
        add_classes(&classes, &chunk, sums_could_wrap);
    }
    if (resolved->is_last && !is_cold && table->rows >= SORTED_APART_MIN)
        write_buffer_flush(write_buffer);
    for (size_t slot = 0; slot < slot_count; slot++)
        flush_slot(&classes, slot);
}

static uint64_t weight_at(const struct table *table, size_t row)
{
    return column_at_or(table->columns[COLUMN_WEIGHT], row, 0) * table->scale;
}

static bool has_sites(const struct table *table)
{
    return table->columns[COLUMN_SITE].width != 0;
}

static uint32_t ref_at(const struct resolved_table *resolved, size_t row)
{
    return resolved->sites[column_at(resolved->table->columns[COLUMN_SITE], row)];
}

static bool is_on_detail(const struct resolved_table *resolved, size_t row)
{
    return has_sites(resolved->table) && (ref_at(resolved, row) & REF_CLASS) == REF_DETAIL;
}

static uint32_t thread_at(const struct resolved_table *resolved, size_t row)
{
    return resolved->owners[column_at(resolved->table->columns[COLUMN_THREAD], row)];
}

static void add_placement(const struct job *job, struct write_buffer *write_buffer,
                          const struct resolved_table *resolved)
{
    const struct table *table = resolved->table;
    if (job->rule.drop_placement) {
        write_buffer_add(write_buffer, row_key(ROW_FACTS, 0, 0, 0), FACT_NO_PLACEMENT, 1);
        return;
    }
    for (size_t row = 0; row < table->rows; row++) {
        if (is_on_detail(resolved, row))
            continue;
        uint32_t cpu = (uint32_t)column_at(table->columns[COLUMN_CPU], row);
        write_buffer_add(write_buffer, row_key(ROW_PLACEMENT, cpu, 0, 0), thread_at(resolved, row),
                         weight_at(table, row));
        write_buffer_note_scale(write_buffer, table->scale);
    }
}

static void add_off_cpu(const struct id_map *ids, struct write_buffer *write_buffer,
                        const struct resolved_table *resolved)
{
    const struct table *table = resolved->table;
    for (size_t row = 0; row < table->rows; row++) {
        uint32_t thread = thread_at(resolved, row);
        struct wide weight = wide_of(weight_at(table, row));
        enum time_class class = table->is_asleep ? CLASS_ASLEEP_UNSEEN : CLASS_RUNQUEUE;
        if (table->is_asleep && has_sites(table)) {
            uint32_t number = ref_at(resolved, row) >> REF_SHIFT;
            const struct site_entry *site = ids->job->catalog.sites.items[number];
            class = class_asleep_in(site->category);
            if (site->kind == SITE_CALL)
                write_buffer_add_sampled(write_buffer, row_key(ROW_ASLEEP, number, 0, 0), thread, weight, table->scale);
        }
        write_buffer_add_sampled(write_buffer, row_key(ROW_THREAD_TIME, class, 0, 0), thread, weight, table->scale);
        struct thread_entry *entry = &ids->node->threads.items[thread];
        entry->lifetime_off_cpu += wide_to_double(weight);
        entry->lifetime_runqueue += class == CLASS_RUNQUEUE ? wide_to_double(weight) : 0;
        entry->lifetime_blocked += class == CLASS_BLOCKED ? wide_to_double(weight) : 0;
    }
}

static void add_summaries(struct write_buffer *write_buffer, const struct resolved_table *resolved)
{
    static const enum column_name stated_columns[STATED_LANE_COUNT] = {[STATED_THREADS] = COLUMN_THREADS,
                                                                       [STATED_MAX] = COLUMN_MAX,
                                                                       [STATED_DEVIATION] = COLUMN_DEVIATION,
                                                                       [STATED_SHARE_DEVIATION] =
                                                                           COLUMN_SHARE_DEVIATION};
    const struct table *table = resolved->table;
    for (size_t row = 0; row < table->rows; row++) {
        uint32_t site = ref_at(resolved, row) >> REF_SHIFT;
        uint64_t total_key = row_key(ROW_SITE_TOTAL, site, 0, 0);
        write_buffer_add(write_buffer, total_key, TOTAL_WEIGHT, weight_at(table, row));
        bool is_stated = column_at_or(table->columns[COLUMN_THREADS], row, 0) > 0;
        /* A stated spread is shown only if this lane sums to 1, so weight without one adds 2. */
        if (is_stated || weight_at(table, row))
            write_buffer_add(write_buffer, total_key, TOTAL_STATED_SPREADS, is_stated ? 1 : 2);
        for (uint32_t lane = 0; is_stated && lane < STATED_LANE_COUNT; lane++)
            write_buffer_add(write_buffer, row_key(ROW_STATED_SPREAD, site, 0, 0), lane,
                             column_at_or(table->columns[stated_columns[lane]], row, 0));
    }
}

/* A CPU counter adds up by thread, by site and for the job, but not by thread and site. Returns the job's sum. */
static struct wide add_counter_lane(struct write_buffer *write_buffer, const struct resolved_table *resolved,
                                    size_t scalar, enum counter_lane lane, bool by_thread)
{
    const struct table *table = resolved->table;
    uint32_t variant = resolved->variants[scalar];
    bool is_measured = lane == COUNTER_MEASURED;
    struct column values = is_measured             ? table->columns[COLUMN_MEASURED]
                           : lane == COUNTER_WHOLE ? table->scalar_values
                                                   : table->scalar_nanos;
    size_t first = is_measured ? 0 : scalar, stride = is_measured ? 1 : table->scalar_count;
    struct wide total = {0};
    for (size_t row = 0; (values.width || is_measured) && row < table->rows; row++) {
        uint64_t value = column_at_or(values, first + row * stride, 1);
        if (has_sites(table) && value)
            write_buffer_add(write_buffer, row_key(ROW_SITE_COUNTER, ref_at(resolved, row) >> REF_SHIFT, variant, 0),
                             lane, value);
        if (is_on_detail(resolved, row))
            continue;
        if (by_thread && value)
            write_buffer_add(write_buffer, row_key(ROW_THREAD_COUNTER, lane, variant, 0), thread_at(resolved, row),
                             value);
        wide_add(&total, wide_of(value));
    }
    return total;
}

static void add_cpu_counter(const struct id_map *ids, struct write_buffer *write_buffer,
                            const struct resolved_table *resolved, size_t scalar, const struct counter_entry *counter)
{
    const struct table *table = resolved->table;
    uint32_t variant = resolved->variants[scalar];
    bool by_thread = table->kind == TABLE_THREADS, drops_threads = by_thread && ids->job->rule.drop_thread_counters;
    struct wide totals[COUNTER_LANE_COUNT];
    for (enum counter_lane lane = 0; lane < COUNTER_LANE_COUNT; lane++)
        totals[lane] = add_counter_lane(write_buffer, resolved, scalar, lane, by_thread && !drops_threads);
    if (drops_threads)
        write_buffer_add(write_buffer, row_key(ROW_FACTS, 0, 0, 0), FACT_NO_THREAD_COUNTERS, 1);
    enum job_counter which =
        counter->is_mean && !by_thread && !has_sites(table) ? JOB_COUNTER_STATED : JOB_COUNTER_SUMMED;
    for (uint32_t lane = 0; lane < COUNTER_LANE_COUNT; lane++)
        write_buffer_add_wide(write_buffer, row_key(ROW_JOB_COUNTER, which, variant, 0), lane, totals[lane]);
    if (wide_is_zero(totals[COUNTER_WHOLE]) || strcmp(counter->name, STEPS_COUNTER) != 0)
        return;
    write_buffer_add_wide(write_buffer, row_key(ROW_FACTS, 0, 0, 0), FACT_STEPS, totals[COUNTER_WHOLE]);
    node_note_progress(ids->node, resolved->to_ns);
}

/* Weight on an id whose name was evicted may belong to any site, so it widens every site's error. */
static void add_unseen(struct write_buffer *write_buffer, const struct resolved_table *resolved)
{
    const struct table *table = resolved->table;
    bool gpu = table->kind == TABLE_DISPATCHES;
    struct column ids = table->columns[gpu ? COLUMN_KERNEL : COLUMN_SITE];
    struct wide unseen = {0};
    for (size_t row = 0; ids.width && row < table->rows; row++)
        if (resolved->sites[column_at(ids, row)] & REF_NAMELESS)
            wide_add(&unseen,
                     wide_of(gpu ? column_at_or(table->columns[COLUMN_DURATION], row, 1) : weight_at(table, row)));
    if (!wide_is_zero(unseen))
        write_buffer_add_wide(write_buffer, row_key(ROW_FACTS, 0, 0, 0), gpu ? FACT_UNSEEN_GPU : FACT_UNSEEN_CPU,
                              unseen);
}

static uint32_t counter_at(const struct id_map *ids, const struct table *table, size_t index)
{
    uint64_t id = index < table->scalar_count ? column_at(table->scalar_counters, index)
                                              : table->channel_counters.items[index - table->scalar_count].counter;
    return ids->numbers[NAME_COUNTER].items[id];
}

static size_t channels_spanned(const struct table *table, size_t index)
{
    if (index < table->scalar_count)
        return 0;
    const struct channel_counter *counter = &table->channel_counters.items[index - table->scalar_count];
    return (size_t)column_at_or(counter->channels, counter->count - 1, counter->count - 1) + 1;
}

/* The variant of each of the table's counters, for the caller to free. */
static uint32_t *resolve_variants(struct ledger *ledger, struct id_map *ids, const struct table *table)
{
    struct catalog *catalog = &ids->job->catalog;
    size_t count = table->scalar_count + table->channel_counters.count;
    uint64_t all_roles = 0;
    for (size_t i = 0; i < count; i++)
        if (counter_at(ids, table, i) != MAP_ABSENT)
            all_roles |= catalog->counters.items[counter_at(ids, table, i)].roles;

    uint32_t *variants = budget_alloc(ledger->budget, count * sizeof *variants);
    uint8_t is_used[VARIANT_COUNT_MAX / 8] = {0};
    bool has_far_devices = table->kind == TABLE_DISPATCHES && ids->node->devices.count > NEAR_DEVICE_COUNT;
    for (size_t i = 0; i < count; i++) {
        uint32_t counter = counter_at(ids, table, i), variant = MAP_ABSENT;
        if (counter != MAP_ABSENT)
            variant =
                catalog_variant(catalog, counter, counter_pairing(catalog->counters.items[counter].roles, all_roles),
                                channels_spanned(table, i));
        if (variant == MAP_ABSENT) {
            ledger_add(ledger, (struct loss){LOSS_LOST, UNIT_RECORD,
                                             TEXT("values of a counter past the 16,384 that a job can have"),
                                             table->rows, text_of(ids->job->name)});
        } else if (has_far_devices &&
                   (variant >= FAR_VARIANT_COUNT || channels_spanned(table, i) > FAR_CHANNEL_COUNT)) {
            ledger_add(ledger, (struct loss){LOSS_LOST, UNIT_RECORD,
                                             TEXT("values of a counter past 2,048, or of over 448 channels, on a node "
                                                  "with over 4,096 GPUs"),
                                             table->rows, text_of(ids->job->name)});
            variant = MAP_ABSENT;
        } else if (is_used[variant / 8] & 1U << variant % 8) {
            ledger_add(ledger, (struct loss){LOSS_DUPLICATE, UNIT_RECORD,
                                             TEXT("values of a counter that one table names twice"), table->rows,
                                             text_of(ids->job->name)});
            variant = MAP_ABSENT;
        } else {
            is_used[variant / 8] |= (uint8_t)(1U << variant % 8);
        }
        variants[i] = variant;
    }
    return variants;
}

static void add_cpu_records(struct id_map *ids, struct write_buffer *write_buffer,
                            const struct resolved_table *resolved, const bool *is_cold)
{
    const struct table *table = resolved->table;
    const struct catalog *catalog = &ids->job->catalog;
    bool has_weights = table->columns[COLUMN_WEIGHT].width != 0;
    if (table->kind == TABLE_OFF_CPU) {
        ids->job->facts.has_off_cpu = true;
        add_off_cpu(ids, write_buffer, resolved);
        return;
    }
    if (table->kind == TABLE_SUMMARIES && has_sites(table))
        add_summaries(write_buffer, resolved);
    if (table->kind == TABLE_THREADS && has_weights && has_sites(table))
        add_weights(ids->node, write_buffer, resolved, is_cold);
    if (table->kind == TABLE_THREADS && has_weights && table->columns[COLUMN_CPU].width)
        add_placement(ids->job, write_buffer, resolved);
    for (size_t i = 0; i < table->scalar_count; i++)
        if (resolved->variants[i] != MAP_ABSENT)
            add_cpu_counter(ids, write_buffer, resolved, i, &catalog->counters.items[counter_at(ids, table, i)]);
}

void records_add(struct ledger *ledger, struct id_map *ids, struct intake *intake, const struct table *table,
                 int64_t from_ns, int64_t to_ns, bool is_last, const bool *is_cold)
{
    if (table->rows == 0)
        return;
    bool gpu = table->kind == TABLE_DISPATCHES;
    uint32_t *variants = resolve_variants(ledger, ids, table);
    struct resolved_table resolved = {
        .table = table,
        .sites = ids->numbers[gpu ? NAME_KERNEL : NAME_SITE].items,
        .owners = ids->numbers[gpu ? NAME_DEVICE : NAME_THREAD].items,
        .variants = variants,
        .from_ns = from_ns,
        .to_ns = to_ns,
        .is_last = is_last,
    };
    if (gpu)
        node_note_progress(ids->node, to_ns);
    if (gpu)
        dispatch_sums_add(&intake->dispatches, &intake->write_buffer, &resolved);
    else
        add_cpu_records(ids, &intake->write_buffer, &resolved, is_cold);
    if (ids->has_nameless_sites && table->kind != TABLE_OFF_CPU)
        add_unseen(&intake->write_buffer, &resolved);
    budget_free(ledger->budget, variants);
}
