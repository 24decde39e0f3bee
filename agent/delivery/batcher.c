#include "agent/delivery/batcher.h"

#include <assert.h>
#include <math.h>

#include "agent/delivery/batcher_state.h"

#define NAMES_SIZE_MAX (512 * KIB)
enum { LOSS_COUNT_MAX = 32 };

struct open_loss {
    enum loss_kind kind;
    enum loss_unit unit;
    char *cause;
    uint64_t count;
};

struct batcher *batcher_create(struct budget *budget)
{
    struct batcher *batcher = budget_alloc(budget, sizeof *batcher);
    *batcher = (struct batcher){.budget = budget,
                                .full_bytes = FULL_BYTES,
                                .names_size_max = NAMES_SIZE_MAX,
                                .naming.name.budget = budget,
                                .scopes.indices.budget = budget,
                                .generation = 1,
                                .forgotten = true};
    return batcher;
}

static void begin_batch(struct batcher *batcher)
{
    array_each (loss, &batcher->losses)
        budget_free(batcher->budget, loss->cause);
    array_free(batcher->budget, &batcher->losses);
    array_free(batcher->budget, &batcher->calls);
    batcher->size = (struct batch_size){0};
    batcher->record_count = 0;
}

void batcher_destroy(struct batcher *batcher)
{
    if (!batcher)
        return;
    begin_batch(batcher);
    array_each (scope, &batcher->scopes)
        scope_destroy(*scope);
    keyed_free(&batcher->scopes);
    buffer_free(&batcher->naming.name);
    budget_free(batcher->budget, batcher);
}

void batcher_keep_local(struct batcher *batcher, size_t memory)
{
    batcher->local = true;
    batcher->full_bytes = MAX(MIN(memory / 8, 4 * MIB), FULL_BYTES);
    batcher->names_size_max = MAX(memory / 32, NAMES_SIZE_MAX);
}

bool batcher_is_full(const struct batcher *batcher)
{
    return !batcher->muted && (exceeds(batcher, 1) || batcher->size.stack_entries >= FULL_STACK_ENTRIES ||
                               batcher->size.listed_bytes >= FULL_BYTES);
}

static struct open_table *open_table_for(struct batcher *batcher, enum shape shape, const struct counter_set *set)
{
    struct open_table *table = scope_find_table(batcher->scope, shape, set);
    return table ? table : scope_add_table(batcher->scope, shape, set);
}

/* Sums of many kernels and devices outgrow the cache and hardly shrink a batch. If it stays in the process, dispatches
 * are then listed one by one, in batches that do fit the cache, and only the model sums them. */
static bool lists_dispatches(const struct batcher *batcher)
{
    enum { SUMMED_PAIRS_MAX = 4096 };
    const struct names *names = batcher->scope->names;
    return batcher->local && names[NAME_KERNEL].notes.count * names[NAME_DEVICE].notes.count > SUMMED_PAIRS_MAX;
}

static void list_calls(struct batcher *batcher, const struct timed_call *calls, size_t count,
                       const struct counter_values *counts)
{
    struct open_table *table = open_table_for(batcher, SHAPE_LISTED_DISPATCH, counts->set);
    size_t size = count * (1 + table->rows.width) * sizeof(uint64_t);
    open_table_list_calls(table, calls, count, counts->values);
    batcher->size.bytes += size;
    batcher->size.listed_bytes += size;
    table->records += count;
}

static void sum_calls(struct batcher *batcher, const struct timed_call *calls, size_t count)
{
    struct open_table *table = open_table_for(batcher, SHAPE_TIMED_DISPATCH, NULL);
    size_t cells_before = table->rows.numbers.count;
    open_table_add_calls(table, calls, count);
    batcher->size.bytes += (table->rows.numbers.count - cells_before) * sizeof(uint64_t);
    table->records += count;
}

static void add_calls(struct batcher *batcher, const struct timed_call *calls, size_t count)
{
    if (lists_dispatches(batcher))
        list_calls(batcher, calls, count, &(struct counter_values){0});
    else
        sum_calls(batcher, calls, count);
}

static void flush_calls(struct batcher *batcher)
{
    if (batcher->calls.count)
        add_calls(batcher, batcher->calls.items, batcher->calls.count);
    batcher->calls.count = 0;
}

static uint64_t scope_key(struct text job, struct text node)
{
    return text_hash(node, text_hash(job, 0));
}

void batcher_select(struct batcher *batcher, struct text job, struct text node)
{
    flush_calls(batcher);
    job = text_head(job, LABEL_LENGTH_MAX);
    node = text_head(node, LABEL_LENGTH_MAX);
    uint64_t key = scope_key(job, node);
    struct scope **scope = keyed_find(&batcher->scopes, key);
    if (!scope)
        *(scope = keyed_add(&batcher->scopes, key)) = scope_create(batcher->budget, &batcher->size, job, node);
    batcher->scope = *scope;
    if (!batcher->scope->selected) {
        batcher->size.bytes += job.length + node.length;
        batcher->size.values += 32;
    }
    batcher->scope->selected = batcher->scope->in_use = true;
}

void batcher_describe_run(struct batcher *batcher, const struct run_facts *facts)
{
    struct scope *scope = batcher->scope;
    struct packer packer = {.out = &scope->run};
    scope->run.length = 0;
    pack_map(&packer, NULL);
    run_facts_pack(&packer, facts);
    pack_end(&packer);
    scope->run_unsent = true;
}

void batcher_describe_cpu(struct batcher *batcher, const struct cpu_place *cpu)
{
    enum { CPUS_MAX = 2048 }; /* what a batch has room for; a further CPU is a core of its own */
    struct scope *scope = batcher->scope;
    for (size_t i = 0; cpu->cpu < scope->cpu_limit && i < scope->cpus.count; i++)
        if (scope->cpus.items[i].cpu == cpu->cpu)
            return;
    if (cpu->cpu < CPU_COUNT_MAX && scope->cpus.count < CPUS_MAX) {
        scope->cpu_limit = MAX(scope->cpu_limit, cpu->cpu + 1);
        *array_push(batcher->budget, &scope->cpus) = *cpu;
        scope->cpus_unsent = true;
    }
}

struct entry {
    enum shape shape;
    uint32_t owner, site; /* the thread or device, and the site, kernel or CPU */
    uint64_t amount;
    const struct counter_values *counts;
};

static bool is_dispatch(enum shape shape)
{
    return shape == SHAPE_TIMED_DISPATCH || shape == SHAPE_UNTIMED_DISPATCH;
}

/* In an overfull batch, redirects an entry that needs a new row to (other). False if the entry is to be dropped. */
__attribute__((cold)) static bool merge_into_other(struct batcher *batcher, struct entry *entry)
{
    static const struct counter_values none = {0};
    struct scope *scope = batcher->scope;
    const struct open_table *table = scope_find_table(scope, entry->shape, entry->counts->set);
    bool has_row = table && tally_find(&table->rows, open_table_key(entry->owner, entry->site));
    if (entry->shape == SHAPE_THREAD_CPU)
        return has_row;
    if (entry->shape == SHAPE_ASLEEP_IN_CALL && !has_row)
        *entry = (struct entry){SHAPE_ASLEEP, entry->owner, 0, entry->amount, &none};
    if (entry->shape == SHAPE_ASLEEP_IN_CALL || entry->shape == SHAPE_ASLEEP || entry->shape == SHAPE_RUNQUEUE)
        return true;
    if (!table && entry->counts->set) {
        batcher_add_loss(batcher, LOSS_LOST, "an agent that was cut off had no room for more counters", 1);
        entry->counts = &none;
    }
    if (entry->shape == SHAPE_THREAD_ALONE || entry->shape == SHAPE_JOB_SUMMARY)
        return true;

    bool gpu = is_dispatch(entry->shape);
    uint32_t note = scope->names[gpu ? NAME_KERNEL : NAME_SITE].notes.items[entry->site];
    if (has_row && !(note & NOTE_IS_OVERFLOW))
        return true;
    batcher_add_loss(batcher, LOSS_FOLDED, "an agent that was cut off had no room for more detail", 1);
    uint64_t *unseen = gpu ? &scope->unseen_gpu_ns : &scope->unseen_weight;
    if (__builtin_add_overflow(*unseen, MAX(entry->amount, 1), unseen))
        *unseen = UINT64_MAX;
    entry->site = overflow_site(batcher, gpu ? SITE_KERNEL : SITE_FUNCTION, note & NOTE_CATEGORY);
    return !(note & NOTE_IS_DETAIL);
}

/* Adds the entry to its table. Returns its row, or NULL if it was dropped. */
static inline uint64_t *add(struct batcher *batcher, struct entry entry, bool is_record)
{
    assert(batcher->scope);
    if (batcher->muted || (exceeds(batcher, OVERFULL_FACTOR) && !merge_into_other(batcher, &entry)))
        return NULL;
    struct open_table *table = open_table_for(batcher, entry.shape, entry.counts->set);
    size_t cells_before = table->rows.numbers.count;
    uint64_t *row = open_table_add(table, open_table_key(entry.owner, entry.site), entry.amount, entry.counts);
    batcher->size.bytes += (table->rows.numbers.count - cells_before) * sizeof *row;
    table->records += is_record;
    batcher->record_count += is_record;
    return row;
}

static bool is_call_site(const struct batcher *batcher, uint32_t site)
{
    return batcher->needs_downgrade && batcher->scope->names[NAME_SITE].notes.items[site] & NOTE_IS_CALL;
}

void batcher_add_thread(struct batcher *batcher, const struct thread_record *record)
{
    bool counted = record->site != SITE_NONE || record->counts.set;
    if (record->site != SITE_NONE) {
        bool is_call = is_call_site(batcher, record->site);
        enum shape shape = is_call ? SHAPE_THREAD_CALL : SHAPE_THREAD_SITE;
        add(batcher, (struct entry){shape, record->thread, record->site, record->weight, &record->counts}, !is_call);
    } else if (record->counts.set) {
        add(batcher, (struct entry){SHAPE_THREAD_ALONE, record->thread, 0, 0, &record->counts}, true);
    }
    if (record->stack)
        add_stack(batcher, STACKS_OF_THREADS, record->thread, record->site, record->stack, record->weight);

    if (!record->has_cpu || record->cpu >= CPU_COUNT_MAX || !record->weight ||
        (record->site != SITE_NONE && batcher->scope->names[NAME_SITE].notes.items[record->site] & NOTE_IS_DETAIL))
        return;
    add(batcher,
        (struct entry){SHAPE_THREAD_CPU, record->thread, record->cpu, record->weight, &(struct counter_values){0}},
        !counted);
}

void batcher_add_sleep(struct batcher *batcher, uint32_t thread, uint32_t call, const struct stack *stack,
                       uint64_t time_ns)
{
    static const struct counter_values none = {0};
    batcher->needs_downgrade = true;
    add(batcher,
        call == SITE_NONE ? (struct entry){SHAPE_ASLEEP, thread, 0, time_ns, &none}
                          : (struct entry){SHAPE_ASLEEP_IN_CALL, thread, call, time_ns, &none},
        false);
    if (stack)
        add_stack(batcher, STACKS_OF_SLEEPERS, thread, stack->sites[0], stack, time_ns);
}

void batcher_add_runqueue(struct batcher *batcher, uint32_t thread, uint64_t time_ns)
{
    batcher->needs_downgrade = true;
    add(batcher, (struct entry){SHAPE_RUNQUEUE, thread, 0, time_ns, &(struct counter_values){0}}, false);
}

__attribute__((noinline)) static void add_any_dispatch(struct batcher *batcher, const struct dispatch_record *record)
{
    bool timed = record->has_duration && !record->counters_only;
    struct entry entry = {timed ? SHAPE_TIMED_DISPATCH : SHAPE_UNTIMED_DISPATCH, record->device, record->kernel,
                          timed ? record->duration_ns : 0, &record->counts};
    flush_calls(batcher);
    uint64_t *row = add(batcher, entry, true);
    if (row && timed)
        open_row_add_timed(row, MAX(record->calls, 1), record->calls ? record->min_ns : record->duration_ns,
                           record->calls ? record->max_ns : record->duration_ns);
    else if (row && !record->counters_only)
        row[CELL_CALLS] += MAX(record->calls, 1);
}

void batcher_add_dispatch(struct batcher *batcher, const struct dispatch_record *record)
{
    if (!record->has_duration || record->counters_only || record->calls || batcher->muted || exceeds(batcher, 1) ||
        (record->counts.set && (record->counts.measured || !lists_dispatches(batcher)))) {
        add_any_dispatch(batcher, record);
        return;
    }
    uint64_t key = open_table_key(record->device, record->kernel);
    batcher->record_count++;
    if (record->counts.set) {
        list_calls(batcher, &(struct timed_call){key, record->duration_ns}, 1, &record->counts);
        return;
    }
    struct timed_call *call = array_push(batcher->budget, &batcher->calls);
    *call = (struct timed_call){key, record->duration_ns};
    if (batcher->calls.count == TIMED_CALLS_MAX)
        flush_calls(batcher);
}

void batcher_add_calls(struct batcher *batcher, const struct timed_calls *calls)
{
    if (!calls->count || batcher->muted || exceeds(batcher, 1)) {
        for (size_t i = 0; i < calls->count; i++)
            add_any_dispatch(batcher,
                             &(struct dispatch_record){calls->devices[i], calls->kernels[i], .has_duration = true,
                                                       .duration_ns = calls->durations_ns[i]});
        return;
    }
    struct timed_call keyed[TIMED_CALLS_MAX];
    for (size_t i = 0; i < calls->count; i++)
        keyed[i] = (struct timed_call){open_table_key(calls->devices[i], calls->kernels[i]), calls->durations_ns[i]};
    add_calls(batcher, keyed, calls->count);
    batcher->record_count += calls->count;
}

void batcher_add_summary(struct batcher *batcher, const struct summary_record *record)
{
    if (record->site == SITE_NONE) {
        add(batcher, (struct entry){SHAPE_JOB_SUMMARY, 0, 0, 0, &record->counts}, true);
        return;
    }
    if (is_call_site(batcher, record->site)) {
        add(batcher, (struct entry){SHAPE_CALL_SUMMARY, 0, record->site, record->weight, &record->counts}, false);
        return;
    }
    if (record->stack)
        add_stack(batcher, STACKS_OF_JOB, 0, record->site, record->stack, record->weight);
    enum shape shape = record->threads && !exceeds(batcher, OVERFULL_FACTOR) ? SHAPE_SITE_SPREAD : SHAPE_SITE_SUMMARY;
    uint64_t *row = add(batcher, (struct entry){shape, 0, record->site, record->weight, &record->counts}, true);
    if (row && shape == SHAPE_SITE_SPREAD) {
        row[CELL_THREADS] = record->threads;
        row[CELL_MAX] = record->max;
        row[CELL_DEVIATION] = record->deviation;
        row[CELL_SHARE_DEVIATION] = wide_from_double(record->share_deviation_pct * NANOS_PER_UNIT).low;
    }
}

void batcher_add_loss(struct batcher *batcher, enum loss_kind kind, const char *cause, uint64_t count)
{
    batcher_add_loss_of(batcher, kind, UNIT_RECORD, cause, count);
}

void batcher_add_loss_of(struct batcher *batcher, enum loss_kind kind, enum loss_unit unit, const char *cause,
                         uint64_t count)
{
    if (batcher->muted || count == 0)
        return;
    array_each (loss, &batcher->losses) {
        if (loss->kind == kind && loss->unit == unit && strncmp(loss->cause, cause, LABEL_LENGTH_MAX) == 0) {
            loss->count += count;
            return;
        }
    }
    if (batcher->losses.count >= LOSS_COUNT_MAX && strcmp(cause, OTHER_CAUSES) != 0) {
        batcher_add_loss_of(batcher, kind, unit, OTHER_CAUSES, count);
        return;
    }
    char *copy = text_copy(batcher->budget, text_head(text_of(cause), LABEL_LENGTH_MAX));
    *array_push(batcher->budget, &batcher->losses) = (struct open_loss){kind, unit, copy, count};
}

void batcher_mute(struct batcher *batcher, bool muted)
{
    /* Names pile up during a replay, with no seal to take them away. */
    if (batcher->muted && !muted && exceeds(batcher, 1))
        batcher_restart(batcher);
    batcher->muted = muted;
}

bool batcher_needs_downgrade(const struct batcher *batcher)
{
    return batcher->needs_downgrade;
}

uint64_t batcher_record_count(const struct batcher *batcher)
{
    return batcher->record_count;
}

void batcher_renew_names(struct batcher *batcher)
{
    batcher->renewal_wanted = true;
}

/* Drops all name ids, and the scopes that have not been selected since the last call. */
static void forget_names(struct batcher *batcher)
{
    size_t count = batcher->scopes.count;
    batcher->scopes.count = 0;
    map_free(&batcher->scopes.indices);
    for (size_t i = 0; i < count; i++) {
        struct scope *scope = batcher->scopes.items[i];
        if (!scope->in_use) {
            scope_destroy(scope);
            continue;
        }
        scope_forget(scope);
        scope->in_use = scope == batcher->scope;
        *keyed_add(&batcher->scopes, scope_key(text_of(scope->job), text_of(scope->node))) = scope;
    }
    batcher->generation++;
    batcher->forgotten = true;
    batcher->renewal_wanted = false;
}

void batcher_restart(struct batcher *batcher)
{
    array_each (scope, &batcher->scopes)
        (*scope)->in_use = true;
    forget_names(batcher);
    begin_batch(batcher);
}

/* The one job that has names in this stream, or failing any the selected job. NULL if there are several. */
static const char *job_of_losses(const struct batcher *batcher)
{
    const char *job = NULL;
    array_each (scope, &batcher->scopes) {
        if (!(*scope)->names_size)
            continue;
        if (job && strcmp(job, (*scope)->job) != 0)
            return NULL;
        job = (*scope)->job;
    }
    return job || !batcher->scope ? job : batcher->scope->job;
}

static void pack_losses(const struct batcher *batcher, struct packer *packer)
{
    struct text job = text_of(job_of_losses(batcher));
    pack_array(packer, "losses");
    array_each (loss, &batcher->losses)
        loss_pack(packer, &(struct loss){loss->kind, loss->unit, text_of(loss->cause), loss->count, job});
    pack_end(packer);
}

void batcher_seal(struct batcher *batcher, const struct batch_header *header, struct buffer *frame)
{
    enum { SCOPE_SIZE = 512, SCOPE_COUNT_MAX = 1024, LOSSES_AND_CPUS_SIZE = 128 * KIB };
    flush_calls(batcher);
    size_t flat_size = LOSSES_AND_CPUS_SIZE + header->note.length + batcher->size.bytes;
    if (!batcher->local)
        shrink_stacks(batcher, (FRAME_SIZE_MAX - MIN(flat_size, FRAME_SIZE_MAX)) / STACK_ENTRY_SIZE);

    struct packer packer = {.out = frame};
    struct batch_header full_header = *header;
    full_header.forget = batcher->forgotten;
    batcher->forgotten = false;
    batch_header_pack(&packer, &full_header);
    if (batcher->losses.count)
        pack_losses(batcher, &packer);

    size_t names_size = 0;
    pack_array(&packer, "parts");
    array_each (each, &batcher->scopes) {
        struct scope *scope = *each;
        if (scope_has_news(scope) || (scope->selected && header->from_ns < header->to_ns) ||
            (scope == batcher->scope && header->withdraws))
            scope_seal(scope, &packer, header->to_ns, !batcher->local);
        scope->selected = scope == batcher->scope;
        names_size += SCOPE_SIZE + scope->names_size;
        batcher->renewal_wanted |= scope_is_short_of_ids(scope);
    }
    pack_end(&packer);
    pack_end(&packer);

    begin_batch(batcher);
    if (batcher->renewal_wanted || names_size > batcher->names_size_max || batcher->scopes.count > SCOPE_COUNT_MAX)
        forget_names(batcher);
}
