/* Keeps the model within its budget.
 *
 * What the model stores may take EVICT_ABOVE of the budget. The rest is for work in passing, each piece of which can be
 * as large as what it works on: a merged sorted run, an image, the sums behind a snapshot. Past that mark it frees what
 * costs nothing, then shelves ended jobs, and then takes detail from whichever job is largest, one level at a time, so
 * that no job can crowd out a smaller one.
 *
 * A job of many nodes differs in two ways. Its sorted runs are small pieces, which need little room to be worked on, so
 * the marks get some leeway. And a pass over all of them takes seconds, so its level stands: new slices are cut down to
 * it as they come, and old ones a few nodes at a time. With very many nodes that holds even when memory is pressing:
 * agents would give up on a long pass and connect anew, which takes more memory than it frees. */
#include "aggregator/model/state.h"
#include "aggregator/store/downsample.h"

#define EVICT_ABOVE 0.45
#define EVICT_SOON_ABOVE 0.39
#define EVICT_DOWN_TO 0.33
#define CROWDED_ABOVE 0.5
#define PINNED_ABOVE 0.7
#define ARCHIVED_JOB_MAX 0.15 /* since a query reads it back whole */
#define LEEWAY_MAX 0.28
#define LEEWAY_OF_SMALL_SORTED_RUNS 0.55
#define RELAXED_BELOW 0.15

#define RETURN_AWAITED_NS (3600 * SECOND_NS) /* for so long, an absent agent's spool is worth more than detail */

#define ALL SIZE_MAX

enum { MANY_NODES = 64, VERY_MANY_NODES = 1024, SMALL_NODE_DIVISOR = 256, WEIGHED_NODES = 256 };

static const struct level {
    size_t hot_sites;       /* of each family keep their detail */
    unsigned error_divisor; /* 256 and up lists every site above 1% */
    size_t listed_max;
    size_t ended_threads, threads; /* stay apart on each node */
    unsigned history_slices;
    bool lean;  /* no placement, and no detail in the history */
    bool blind; /* ids that streams still hold lose their names too */
} levels[] = {
    {1024, 0, 0, 1024, ALL, HISTORY_SLICES_MAX, false, false},
    {256, 4096, 0, 256, ALL, HISTORY_SLICES_MAX, false, false},
    {64, 1024, 0, 64, ALL, HISTORY_SLICES_MAX, true, false},
    {16, 256, 0, 16, ALL, 72, true, false},
    {16, 256, 0, 0, 4096, 24, true, true},
    {16, 256, 0, 0, 4096, 8, true, true},
    {0, 256, 0, 0, 1024, 8, true, true},
    {0, 256, 8, 0, 256, 2, true, true},
};

static bool uses_more_than(const struct model *model, double share)
{
    return (double)model->budget->used > share * (double)model->budget->limit + (double)model->leeway;
}

bool model_is_crowded(const struct model *model)
{
    return model->used_after_eviction && uses_more_than(model, CROWDED_ABOVE);
}

bool model_is_pinned(const struct model *model)
{
    return model->image_count && uses_more_than(model, PINNED_ABOVE);
}

size_t model_thread_capacity(size_t limit, size_t node_count)
{
    enum { BYTES_PER_THREAD = 1000 }; /* measured, with the default windows full and a short history */
    double share = EVICT_SOON_ABOVE + (node_count >= SMALL_NODE_DIVISOR ? LEEWAY_MAX : 0);
    return (size_t)(share * (double)limit) / BYTES_PER_THREAD;
}

/* A site or thread, and how much speaks for keeping it. */
struct ranked {
    uint32_t number;
    double heat;
};

static int hottest_first(const void *a, const void *b)
{
    return ORDER(((const struct ranked *)b)->heat, ((const struct ranked *)a)->heat);
}

struct eviction {
    struct model *model;
    struct job *job;
    struct ranked *sites;
    uint8_t *marks;
    const uint64_t *victims;
    uint32_t pool;
};

/* Each sorted run has the same say, so a site that has just turned hot stands beside one that was hot for a week. */
static void add_heat(void *context, struct sorted_run **sorted_run)
{
    struct eviction *eviction = context;
    struct site_entry **entries = eviction->job->catalog.sites.items;
    struct tally weights = tally_make(eviction->model->budget, 1);
    weigh_sites(*sorted_run, &weights);
    double totals[FAMILY_COUNT] = {1, 1};
    for (size_t i = 0; i < weights.keys.count; i++)
        totals[site_family(entries[weights.keys.items[i]])] += (double)weights.numbers.items[i];
    for (size_t i = 0; i < weights.keys.count; i++) {
        uint64_t site = weights.keys.items[i];
        eviction->sites[site].heat += (double)weights.numbers.items[i] / totals[site_family(entries[site])];
    }
    tally_free(&weights);
}

/* Between the nodes that stand for all of a large job's. */
static size_t sampling_stride(const struct job *job)
{
    return (job->nodes.count / WEIGHED_NODES) | 1;
}

static void mark_hot_sites(struct eviction *eviction, size_t hot_count)
{
    const struct catalog *catalog = &eviction->job->catalog;
    eviction->sites = budget_alloc(catalog->budget, catalog->sites.count * sizeof *eviction->sites);
    for (uint32_t i = 0; i < catalog->sites.count; i++)
        eviction->sites[i].number = i;
    for (size_t i = 0; i < eviction->job->nodes.count; i += sampling_stride(eviction->job))
        node_each_sorted_run(eviction->job->nodes.items[i], add_heat, eviction);
    qsort(eviction->sites, catalog->sites.count, sizeof *eviction->sites, hottest_first);

    size_t marked[FAMILY_COUNT] = {0};
    for (const struct ranked *site = eviction->sites; site < eviction->sites + catalog->sites.count && site->heat > 0;
         site++) {
        const struct site_entry *entry = catalog->sites.items[site->number];
        eviction->marks[site->number] = !entry->is_other && marked[site_family(entry)]++ < hot_count;
    }
    budget_free(catalog->budget, eviction->sites);
}

static bool has_many_nodes(const struct job *job)
{
    return job->nodes.count >= MANY_NODES;
}

static void set_rule(struct model *model, struct job *job, const struct level *level)
{
    struct eviction eviction = {model, job, .marks = budget_alloc(job->budget, job->catalog.sites.count)};
    mark_hot_sites(&eviction, level->hot_sites);
    job_set_rule(job, (struct fold_rule){.is_hot = eviction.marks,
                                         .site_count = job->catalog.sites.count,
                                         .error_divisor = level->error_divisor,
                                         .listed_max = level->listed_max,
                                         .is_standing = has_many_nodes(job),
                                         .drop_placement = level->lean});
}

static void shorten_history(struct job *job, const struct level *level, int64_t now_ns)
{
    job->history_is_lean |= level->lean;
    job->history_slices_max = MIN(job->history_slices_max, level->history_slices);
    job_age(job, now_ns);
}

static void begin_sweep(struct model *model, struct job *job, const struct level *level)
{
    if (job->catalog.site_numbers.count <= level->hot_sites && !level->lean)
        return;
    set_rule(model, job, level);
    job->unswept_nodes = job->nodes.count;
}

static void report_folds(struct model *model, struct job *job)
{
    if (job->unreported_folds)
        model_note_loss(model, (struct loss){LOSS_FOLDED, UNIT_SITE,
                                             TEXT("cold sites lost detail in a slice of time to stay within --memory"),
                                             job->unreported_folds, text_of(job->name)});
    job->unreported_folds = 0;
}

static void mark_stored_sites(void *context, struct sorted_run **sorted_run)
{
    uint8_t *marks = context;
    for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);)
        if (kind_has_site(key_kind(cursor.row.key)))
            marks[key_site(cursor.row.key)] = true;
}

/* Marks the sites that a link's ids stand for or, with `blind`, turns those that are not marked into (other). */
static bool visit_site_ids(struct link *link, uint8_t *marks, bool blind)
{
    struct catalog *catalog = &link->job->catalog;
    bool changed = false;
    for (size_t kind = NAME_SITE; kind <= NAME_KERNEL; kind++) {
        array_each (id, &link->numbers[kind]) {
            uint32_t number = *id >> LINK_SHIFT;
            const struct site_entry *site = catalog->sites.items[number];
            if (site->is_other || marks[number])
                continue;
            if (!blind || site_is_detail(site->kind)) {
                marks[number] = true;
                continue;
            }
            *id = catalog_other(catalog, site_family(site), site->category) << LINK_SHIFT | (*id & (LINK_BLIND - 1)) |
                  LINK_BLIND;
            changed = link->has_blind_sites = true;
        }
    }
    return changed;
}

static void drop_unused_sites(struct model *model, struct job *job, bool blind)
{
    enum { NEGLIGIBLE_DIVISOR = 64 };
    if (has_many_nodes(job) && job->catalog.sites_size < job_size(job) / NEGLIGIBLE_DIVISOR)
        return;
    uint8_t *marks = budget_alloc(job->budget, job->catalog.sites.count + FAMILY_COUNT * CATEGORY_COUNT);
    array_each (node, &job->nodes)
        node_each_sorted_run(*node, mark_stored_sites, marks);
    for (size_t i = 0; job->link_count && i < model->streams.count; i++)
        array_each (link, &model->streams.items[i]->links)
            if (link->job == job)
                model->streams.items[i]->stream.wants_renewal |= visit_site_ids(link, marks, blind);
    catalog_sweep(&job->catalog, marks);
    budget_free(job->budget, marks);
}

static void fold_victims(void *context, struct sorted_run **sorted_run)
{
    struct eviction *eviction = context;
    fold_threads(eviction->model->budget, sorted_run, eviction->victims, eviction->pool);
}

/* The threads that a level has no room for, lightest last: those that have ended, and then any. Returns their number.
 */
static size_t choose_victims(const struct node *node, const struct level *level, uint64_t *victims)
{
    ARRAY(struct ranked) threads = {0};
    array_each (thread, &node->threads) {
        if (thread->name && !thread_is_pool(thread))
            *array_push(node->budget, &threads) =
                (struct ranked){(uint32_t)(thread - node->threads.items), thread_lifetime(thread)};
    }
    array_sort(&threads, hottest_first);
    size_t ended = 0, kept = 0;
    array_each (thread, &threads) {
        /* A job that has ended is all ended threads, and they are no less its workers for it. */
        bool has_ended = node->link_count && node->threads.items[thread->number].ended_ns != FOREVER_NS;
        if ((has_ended && ended++ >= level->ended_threads) || kept >= level->threads)
            victims[thread->number / LANE_COUNT] |= UINT64_C(1) << thread->number % LANE_COUNT;
        else
            kept++;
    }
    size_t count = threads.count - kept;
    array_free(node->budget, &threads);
    return count;
}

static size_t evict_threads(struct eviction *eviction, struct node *node, const struct level *level)
{
    size_t block_count = node->threads.count / LANE_COUNT + 2;
    uint64_t *victims = budget_alloc(node->budget, block_count * sizeof *victims);
    size_t count = choose_victims(node, level, victims);
    if (count) {
        for (size_t block = 0; block < block_count; block++)
            each_lane (lane, victims[block])
                node_drop_thread(node, (uint32_t)(block * LANE_COUNT + lane));
        eviction->victims = victims;
        eviction->pool = node_pool_thread(node); /* only now, so that a new one gets a low number */
        node_each_sorted_run(node, fold_victims, eviction);
    }
    budget_free(node->budget, victims);
    return count;
}

static void point_dropped_threads_at_pool(struct model *model, const struct job *job)
{
    array_each (entry, &model->streams) {
        array_each (link, &(*entry)->links) {
            for (size_t id = 0; link->job == job && id < link->numbers[NAME_THREAD].count; id++) {
                uint32_t *number = &link->numbers[NAME_THREAD].items[id];
                const struct thread_entry *thread = &link->node->threads.items[*number];
                if (!thread->name || thread_is_pool(thread)) {
                    *number = node_pool_thread(link->node);
                    (*entry)->stream.wants_renewal = true;
                }
            }
        }
    }
}

static void evict_job(struct model *model, struct job *job, const struct level *level, bool is_gradual, int64_t now_ns)
{
    struct eviction eviction = {.model = model, .job = job};
    shorten_history(job, level, now_ns);

    uint64_t threads = 0;
    array_each (node, &job->nodes)
        threads += evict_threads(&eviction, *node, level);
    if (threads) {
        point_dropped_threads_at_pool(model, job);
        array_each (node, &job->nodes)
            node_trim_threads(*node);
    }
    begin_sweep(model, job, level);
    job_sweep(job, is_gradual ? 0 : ALL);
    if (!has_many_nodes(job))
        job_set_rule(job, (struct fold_rule){0});
    drop_unused_sites(model, job, level->blind);
    model_note_loss(model, (struct loss){LOSS_FOLDED, UNIT_THREAD, TEXT("threads were pooled to stay within --memory"),
                                         threads, text_of(job->name)});
    report_folds(model, job);
}

static size_t numbers_in_use(const struct job *job, const struct node *node)
{
    return MAX(job->catalog.site_numbers.count, node->thread_numbers.count);
}

void model_free_numbers(struct model *model, struct job *job, const struct node *node, int64_t now_ns)
{
    if (numbers_in_use(job, node) < model->number_count_max / 2)
        return;
    for (size_t i = 0; i < COUNT_OF(levels) && numbers_in_use(job, node) > model->number_count_max / 4; i++)
        evict_job(model, job, &levels[i], false, now_ns);
}

static void archive_ended_jobs(struct model *model)
{
    for (size_t place = 0; model->archive.put && place < model->jobs.count && uses_more_than(model, EVICT_DOWN_TO);) {
        const struct job *job = model->jobs.items[place];
        if (job->link_count || (double)job_size(job) > ARCHIVED_JOB_MAX * (double)model->budget->limit)
            place++;
        else if (model_archive(model, place) < 0)
            return;
    }
}

/* An agent that has gone keeps its job and its ids in memory. If it comes back after this, it starts afresh. */
void model_give_up_on_agents(struct model *model, int64_t now_ns, int64_t silent_ns)
{
    array_each (entry, &model->streams) {
        struct model_stream *stream = &(*entry)->stream;
        if ((*entry)->ended || !stream->disconnected || now_ns - MAX(stream->heard_ns, model->awake_ns) < silent_ns)
            continue;
        if (!stream->resumable)
            model_note_loss(model, (struct loss){LOSS_LOST, UNIT_AGENT,
                                                 TEXT("agents went away for good, with whatever they had not sent"), 1,
                                                 model_stream_job(stream)});
        model_end_stream(model, stream, now_ns);
        stream->session = 0;
    }
}

/* Each job starts one level below where it last stopped, so that a job which has calmed down gets its detail back. */
static void evict_largest_jobs(struct model *model, int64_t now_ns)
{
    size_t *sizes = budget_alloc(model->budget, model->jobs.count * sizeof *sizes);
    for (size_t i = 0; i < model->jobs.count; i++) {
        struct job *job = model->jobs.items[i];
        sizes[i] = job_size(job);
        job->evict_level = MIN(job->evict_level, COUNT_OF(levels));
        if (job->nodes.count < VERY_MANY_NODES || job->evict_level == COUNT_OF(levels))
            job->evict_level -= MIN(job->evict_level, job->rule.is_hot ? 1 : 2);
    }
    while (model->jobs.count && uses_more_than(model, EVICT_DOWN_TO)) {
        size_t largest = 0;
        for (size_t i = 1; i < model->jobs.count; i++)
            largest = sizes[i] > sizes[largest] ? i : largest;
        if (sizes[largest] == 0)
            break;
        struct job *job = model->jobs.items[largest];
        evict_job(model, job, &levels[job->evict_level++], job->nodes.count >= VERY_MANY_NODES, now_ns);
        if (job->unswept_nodes)
            break;
        sizes[largest] = job->evict_level < COUNT_OF(levels) ? job_size(job) : 0;
    }
    budget_free(model->budget, sizes);
}

static size_t size_of_small_sorted_runs(const struct model *model)
{
    size_t total = 0;
    array_each (job, &model->jobs) {
        for (size_t i = 0, stride = sampling_stride(*job); i < (*job)->nodes.count; i += stride) {
            const struct node *node = (*job)->nodes.items[i];
            size_t size = sorted_run_size(node->older);
            array_each (slice, &node->slices)
                size += sorted_run_size(slice->sorted_run);
            total += size < model->budget->limit / SMALL_NODE_DIVISOR ? size * MIN(stride, (*job)->nodes.count - i) : 0;
        }
    }
    return total;
}

/* Starts on the next level before it is pressing, since the sweep then has time. A checkpoint holds the level, but not
 * the rule that follows from it. */
static void review_rule(struct model *model, struct job *job, int64_t now_ns)
{
    job->evict_level = MIN(job->evict_level, COUNT_OF(levels));
    const struct level *next = &levels[job->evict_level];
    if ((double)model->budget->used < RELAXED_BELOW * (double)model->budget->limit) {
        job_set_rule(job, (struct fold_rule){0});
        job->evict_level = 0;
    } else if (uses_more_than(model, EVICT_SOON_ABOVE) && !job->unswept_nodes && !model->image_count &&
               job->evict_level < COUNT_OF(levels) && next->hot_sites && job_size(job) > model->budget->used / 2) {
        job->evict_level++;
        shorten_history(job, next, now_ns);
        begin_sweep(model, job, next);
    } else if (job->evict_level && !job->rule.is_hot) {
        set_rule(model, job, next - 1);
    }
}

static void review(struct model *model, int64_t now_ns)
{
    if (now_ns - model->reviewed_ns < SECOND_NS)
        return;
    model->reviewed_ns = now_ns;
    model->leeway = 0;
    if (uses_more_than(model, EVICT_DOWN_TO))
        model->leeway = (size_t)MIN(LEEWAY_MAX * (double)model->budget->limit,
                                    LEEWAY_OF_SMALL_SORTED_RUNS * (double)size_of_small_sorted_runs(model));
    array_each (job, &model->jobs) {
        report_folds(model, *job);
        if (has_many_nodes(*job))
            review_rule(model, *job, now_ns);
    }
}

/* Whether a gradual sweep is under way, which is then moved on. */
static bool hasten_sweep(struct model *model)
{
    enum { SWEPT_NODES = 4 }; /* for each batch, so that it outruns them */
    array_each (job, &model->jobs) {
        if ((*job)->nodes.count >= VERY_MANY_NODES && (*job)->unswept_nodes) {
            job_sweep(*job, SWEPT_NODES);
            return true;
        }
    }
    return false;
}

void model_evict(struct model *model, int64_t now_ns)
{
    model->awake_ns = model->awake_ns ? model->awake_ns : now_ns;
    review(model, now_ns);
    if (!uses_more_than(model, EVICT_ABOVE)) {
        model->used_after_eviction = 0;
        return;
    }
    /* An image keeps the old sorted runs alive, so nothing would be gained. Nor would it be, so soon after a failure.
     */
    if (model->image_count || hasten_sweep(model) ||
        (model->used_after_eviction && model->budget->used < model->used_after_eviction + model->budget->limit / 32))
        return;
    array_each (job, &model->jobs)
        job_close_slices(*job);
    for (size_t i = 0; i < model->jobs.count && uses_more_than(model, EVICT_DOWN_TO); i++)
        drop_unused_sites(model, model->jobs.items[i], false);
    if (uses_more_than(model, EVICT_DOWN_TO))
        model_give_up_on_agents(model, now_ns, RETURN_AWAITED_NS);
    archive_ended_jobs(model);
    /* Closing the slices is often enough to go on with, and detail once lost does not come back. */
    if (uses_more_than(model, EVICT_SOON_ABOVE))
        evict_largest_jobs(model, now_ns);
    if (hasten_sweep(model))
        return;
    if (uses_more_than(model, EVICT_ABOVE)) {
        model_give_up_on_agents(model, now_ns, GONE_AFTER_NS);
        archive_ended_jobs(model);
    }
    model->used_after_eviction = uses_more_than(model, EVICT_ABOVE) ? model->budget->used : 0;
}
