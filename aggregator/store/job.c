#include "aggregator/store/job.h"

#include "base/clock.h"
#include "base/number.h"

enum { HISTORY_SITE_COUNT = 32, YOUNG_STEPS_MAX = 60, YOUNG_NODES_MAX = 64 };
#define YOUNG_STEP_NS (10 * SECOND_NS)

struct job *job_create(struct budget *budget, struct text name, const struct windows *windows, int64_t origin_ns)
{
    struct job *job = budget_alloc(budget, sizeof *job);
    *job = (struct job){
        .budget = budget,
        .name = text_copy_valid(budget, name),
        .catalog = {.budget = budget, .site_numbers.budget = budget, .counters.indices.budget = budget},
        .pool.values.indices.budget = budget,
        .nodes.indices.budget = budget,
        .streams.indices.budget = budget,
        .tree.frames.indices.budget = budget,
        .origin_ns = origin_ns,
        .windows = *windows,
        .windows_from_ns = NEVER_NS,
        .history_step_ns = window_step_ns(windows->length_ns[windows->count - 1]),
        .is_young = true,
        .aged_ns = NEVER_NS,
        .history_slices_max = HISTORY_SLICES_MAX,
    };
    return job;
}

void job_destroy(struct job *job)
{
    if (!job)
        return;
    array_each (node, &job->nodes)
        node_destroy(*node);
    keyed_free(&job->nodes);
    catalog_free(&job->catalog);
    event_log_free(job->budget, &job->log);
    call_tree_free(&job->tree);
    series_free(job->budget, &job->stacks);
    job_set_rule(job, (struct downsample_rule){0});
    budget_free(job->budget, job->name);
    budget_free(job->budget, job->unit);
    budget_free(job->budget, job);
}

uint64_t shown_name_key(struct text name)
{
    char valid[LABEL_LENGTH_MAX + 1];
    name = text_head(name, LABEL_LENGTH_MAX);
    text_write_valid(valid, name);
    return text_hash((struct text){valid, name.length}, 0);
}

struct node *job_find_node(const struct job *job, struct text name)
{
    uint32_t number = keyed_index(&job->nodes, shown_name_key(name));
    return number == MAP_ABSENT ? NULL : job->nodes.items[number];
}

struct node *job_node(struct job *job, struct text name)
{
    struct node *node = job_find_node(job, name);
    if (!node)
        node = *keyed_add(&job->nodes, shown_name_key(name)) = node_create(job->budget, &job->pool, name);
    return node;
}

void job_merge_facts(struct job *job, const struct run_facts *facts)
{
    struct run_facts *known = &job->facts;
    known->sample_weight = facts->sample_weight ? facts->sample_weight : known->sample_weight;
    known->workers = MAX(known->workers, facts->workers);
    known->longest = MAX(known->longest, facts->longest);
    known->elapsed_ns = MAX(known->elapsed_ns, facts->elapsed_ns);
    known->cpu_time_only |= facts->cpu_time_only;
    known->has_off_cpu |= facts->has_off_cpu;
    known->partial |= facts->partial;
}

struct timeline job_timeline(const struct job *job, int64_t now_ns)
{
    struct timeline timeline = timeline_at(&job->windows, job->history_step_ns, now_ns - job->origin_ns);
    for (size_t i = 0; i < timeline.count; i++)
        timeline.from_ns[i] = MAX(timeline.from_ns[i], job->windows_from_ns);
    for (size_t i = 0; job->is_young && i <= timeline.count; i++)
        timeline.step_ns[i] = timeline.step_ns[i] % YOUNG_STEP_NS ? timeline.step_ns[i] : YOUNG_STEP_NS;
    return timeline;
}

/* The fewest steps still show a steady growth. */
struct step_rule job_step_rule(const struct job *job, const struct timeline *timeline)
{
    enum { ALL_STEPS = 1024, PROCESS_STEPS_MIN = 8, PROCESS_STEPS_MAX = 64 };
    size_t count = job->history_lacks_detail ? 0 : ALL_STEPS / MAX(job->nodes.count, 1);
    return (struct step_rule){*timeline, MIN(MAX(count, PROCESS_STEPS_MIN), PROCESS_STEPS_MAX),
                              count < PROCESS_STEPS_MIN};
}

void job_set_rule(struct job *job, struct downsample_rule rule)
{
    budget_free(job->budget, job->rule.is_hot);
    job->rule = rule;
    job->unswept_nodes = 0;
}

void job_sweep(struct job *job, size_t node_count)
{
    struct downsample_rule for_history = job->rule;
    for_history.drop_all_detail |= job->history_lacks_detail;
    for (; node_count && job->unswept_nodes; node_count--) {
        struct node *node = job->nodes.items[--job->unswept_nodes];
        struct series *rows = &node->rows;
        node_trim(node);
        series_close(rows);
        job->unreported_sites += downsample_sites(&job->catalog, &rows->older, &job->rule);
        array_each (slice, &rows->slices)
            job->unreported_sites +=
                downsample_sites(&job->catalog, &slice->sorted_run, slice->is_history ? &for_history : &job->rule);
    }
}

void job_close_slice(struct job *job, struct slice *slice)
{
    slice_close(slice);
    if (slice->fresh && job->rule.is_hot)
        job->unreported_sites += downsample_sites(&job->catalog, &slice->sorted_run, &job->rule);
    slice->fresh = false;
}

static void downsample_history(struct job *job, struct sorted_run **sorted_run)
{
    struct downsample_rule rule = {
        .listed_max = HISTORY_SITE_COUNT, .drop_all_detail = job->history_lacks_detail, .is_history = true};
    downsample_sites(&job->catalog, sorted_run, &rule);
}

/* Moves each slice to the step of the timeline that now holds it, and merges those in one step. Stacks are not
 * downsampled as they age. */
static void age_series(struct job *job, struct series *series, bool is_flat, const struct timeline *timeline,
                       bool step_changed)
{
    if (!series->slices.count)
        return;
    int64_t newest_ns = timeline_start(timeline, timeline->now_ns);
    bool moved = false;
    array_each (slice, &series->slices) {
        if (slice->is_history && !step_changed)
            continue;
        struct slice before = *slice;
        slice->start_ns = timeline_start(timeline, slice->start_ns);
        slice->reach_ns = timeline_start(timeline, slice->reach_ns);
        if (slice->reach_ns != newest_ns && is_flat)
            job_close_slice(job, slice);
        else if (slice->reach_ns != newest_ns)
            slice_close(slice);
        if (!slice->is_history && !slice->draft && timeline_is_history(timeline, before.reach_ns)) {
            slice_close(slice);
            sorted_run_absorb(job->budget, &series->older, sorted_run_share(slice->sorted_run));
            slice->is_history = true;
            if (is_flat)
                downsample_history(job, &slice->sorted_run);
        }
        moved |= slice_compare(&before, slice) != 0;
    }
    if (!moved)
        return;
    array_sort(&series->slices, slice_compare);
    struct slice *last = series->slices.items;
    for (struct slice *slice = last + 1; slice < series->slices.items + series->slices.count; slice++) {
        if (slice_compare(last, slice) != 0) {
            *++last = *slice;
            continue;
        }
        slice_close(last);
        slice_close(slice);
        sorted_run_absorb(job->budget, &last->sorted_run, slice->sorted_run);
        last->fresh |= slice->fresh;
        if (last->is_history && is_flat)
            downsample_history(job, &last->sorted_run);
    }
    series->slices.count = (size_t)(last + 1 - series->slices.items);
}

static void age_nodes(struct job *job, int64_t now_ns, bool step_changed)
{
    struct timeline timeline = job_timeline(job, now_ns);
    age_series(job, &job->stacks, false, &timeline, step_changed);
    array_each (node, &job->nodes) {
        age_series(job, &(*node)->rows, true, &timeline, step_changed);
        age_series(job, &(*node)->stacks, false, &timeline, step_changed);
    }
}

void job_age(struct job *job, int64_t now_ns)
{
    int64_t step_before_ns = job->history_step_ns;
    while ((job->last_ns - job->first_ns) / job->history_step_ns > job->history_slices_max)
        job->history_step_ns = next_history_step_ns(job->history_step_ns);
    bool was_young = job->is_young;
    job->is_young &= job->last_ns - job->first_ns <= YOUNG_STEPS_MAX * YOUNG_STEP_NS &&
                     job->nodes.count <= YOUNG_NODES_MAX && !job->evict_level && job->history_step_ns == step_before_ns;
    bool step_changed = job->history_step_ns != step_before_ns || job->is_young != was_young;
    int64_t aged_ns = round_down(now_ns - job->origin_ns, window_step_ns(job->windows.length_ns[0]));
    if (aged_ns == job->aged_ns && !step_changed)
        return;
    job->aged_ns = aged_ns;
    age_nodes(job, now_ns, step_changed);
}

void job_change_windows(struct job *job, const struct windows *windows, int64_t now_ns)
{
    if (windows->count == job->windows.count &&
        memcmp(windows->length_ns, job->windows.length_ns, windows->count * sizeof *windows->length_ns) == 0)
        return;
    int64_t step_ns = window_step_ns(windows->length_ns[windows->count - 1]);
    job->history_step_ns = job->history_step_ns /
                           (int64_t)greatest_common_divisor((uint64_t)step_ns, (uint64_t)job->history_step_ns) *
                           step_ns;
    job->windows = *windows;
    job->is_young = false;
    job->windows_from_ns = MAX(job->last_ns, now_ns - job->origin_ns) + 1;
    age_nodes(job, now_ns, true);
}

void job_withdraw(struct job *job, struct node *node, uint64_t draft)
{
    series_withdraw(job->budget, &node->rows, draft);
    series_withdraw(job->budget, &node->stacks, draft);
    series_withdraw(job->budget, &job->stacks, job_draft(node, draft));
    array_each (device, &node->devices)
        device->is_withdrawn |= device->draft == draft;
}

void job_close_slices(struct job *job)
{
    series_close(&job->stacks);
    array_each (node, &job->nodes) {
        series_close(&(*node)->rows);
        series_close(&(*node)->stacks);
    }
}

size_t job_nodes_size(const struct job *job, size_t size_max)
{
    size_t total = 0;
    for (size_t i = 0, stride = job_sampling_stride(job); i < job->nodes.count; i += stride) {
        size_t size = node_size(job->nodes.items[i]);
        total += size <= size_max ? size * MIN(stride, job->nodes.count - i) : 0;
    }
    return total;
}

size_t job_size(const struct job *job)
{
    enum { COUNTER_SIZE = 112 };
    size_t size = sizeof *job + job->catalog.sites_size + job->catalog.site_numbers.count * (size_t)SITE_OVERHEAD +
                  job->catalog.counters.count * COUNTER_SIZE + event_log_size(&job->log);
    return size + job->pool.size + job_nodes_size(job, SIZE_MAX);
}

struct job *jobs_find(const job_list *jobs, struct text name)
{
    struct job **job = keyed_find(&jobs->by_name, shown_name_key(name));
    return job ? *job : NULL;
}

static uint64_t job_key(const struct job *job)
{
    return shown_name_key(text_of(job->name));
}

void jobs_add(job_list *jobs, struct job *job)
{
    size_t index = jobs->count;
    array_extend(job->budget, jobs, index + 1);
    for (; index && jobs->items[index - 1]->origin_ns > job->origin_ns; index--)
        jobs->items[index] = jobs->items[index - 1];
    jobs->items[index] = job;
    jobs->by_name.indices.budget = job->budget;
    *keyed_add(&jobs->by_name, job_key(job)) = job;
}

void jobs_free(job_list *jobs)
{
    array_each (job, jobs)
        job_destroy(*job);
    array_free(jobs->by_name.indices.budget, jobs);
    keyed_free(&jobs->by_name);
}

size_t jobs_remove_if(job_list *jobs, bool (*is_unwanted)(void *context, struct job *job), void *context)
{
    size_t count = jobs->count, kept = 0;
    array_each (job, jobs) {
        if (!is_unwanted(context, *job)) {
            jobs->items[kept++] = *job;
            continue;
        }
        uint64_t key = job_key(*job), last_key = job_key(jobs->by_name.items[jobs->by_name.count - 1]);
        keyed_remove(&jobs->by_name, keyed_index(&jobs->by_name, key), key, last_key);
        job_destroy(*job);
    }
    jobs->count = kept;
    return count - kept;
}
