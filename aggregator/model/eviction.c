/* A job of many nodes is evicted differently in two ways. Its nodes are small, so copies of their parts need little
 * room and the thresholds rise by a leeway. And a pass over all of its nodes takes seconds, so the job keeps a standing
 * rule: new slices are downsampled as they close, and old ones are swept a few nodes at a time. With very many nodes
 * that holds even when memory is short: during a long pass agents would reconnect, which costs more memory than it
 * frees. */
#include "aggregator/model/eviction.h"

#include "aggregator/model/stack_eviction.h"
#include "aggregator/model/thread_eviction.h"
#include "aggregator/query/ranking.h"
#include "base/clock.h"

#define ARCHIVED_JOB_MAX 0.15 /* since a query reads it back whole */
#define LEEWAY_MAX 0.35
#define LEEWAY_OF_SMALL_NODES 0.5
#define THRESHOLD_MAX 0.98
#define RELAXED_BELOW 0.15
#define RETRY_AFTER 0.03 /* of growth */

/* How long an absent agent's ids are kept, even at the cost of evicting detail. */
#define RETURN_AWAITED_NS (3600 * SECOND_NS)

#define ALL SIZE_MAX

enum { MANY_NODES = 64, SMALL_NODE_DIVISOR = 256 };

/* Eviction levels, mildest first. Checkpoints store a job's index here. downsample.h explains the limits. */
static const struct level {
    size_t hot_sites;       /* so many CPU sites, and so many kernels, keep their detail */
    unsigned error_divisor; /* 256 and up lists every site above 1% */
    size_t listed_max;
    size_t ended_threads, threads; /* the most that each node keeps by name */
    unsigned history_slices;
    bool drop_placement; /* and the history's time by site and thread; of many nodes, threads' counters and helpers */
    bool drop_names;     /* also of sites that only a stream's ids still refer to */
    bool drop_idle;      /* threads that have done next to nothing so far */
    bool drop_spreads;   /* of all sites */
} levels[] = {
    {1024, 0, 0, 1024, ALL, HISTORY_SLICES_MAX, false, false},
    {256, 4096, 0, 256, ALL, HISTORY_SLICES_MAX, false, false},
    {64, 1024, 0, 64, ALL, HISTORY_SLICES_MAX, true, false},
    {16, 256, 0, 16, ALL, 72, true, false},
    {16, 256, 0, 0, 4096, 24, true, true},
    {16, 256, 0, 0, 4096, 8, true, true},
    {0, 256, 0, 0, 1024, 8, true, true},
    {0, 256, 8, 0, 256, 2, true, true},
    /* A last resort. Further jobs and nodes can be refused, but agents that are in go on filling their windows. */
    {0, 256, 8, 0, 256, 2, true, true, true},
    {0, 256, 8, 0, 256, 2, true, true, true, true},
    {0, 256, 8, 0, 63, 2, true, true, true, true},
    {0, 256, 8, 0, 15, 2, true, true, true, true},
    {0, 256, 8, 0, 3, 2, true, true, true, true},
};
enum { USUAL_LEVEL_COUNT = 8 };

struct eviction {
    struct budget *budget;
    job_list *jobs;
    struct stream_table *streams;
    struct archive *archive;
    struct ledger *ledger;
    size_t leeway;     /* bytes by which every threshold is raised */
    double share_left; /* of the budget by the last eviction, until the model is well within it */
    bool has_failed;   /* that was still too much */
    int64_t reviewed_ns;
    int64_t resorted_ns; /* to a level that has yet to take effect; else 0 */
    int64_t awake_ns;    /* since when it has run; silence before then does not count against an agent */
};

struct eviction *eviction_create(struct budget *budget, job_list *jobs, struct stream_table *streams,
                                 struct archive *archive, struct ledger *ledger)
{
    struct eviction *eviction = budget_alloc(budget, sizeof *eviction);
    *eviction = (struct eviction){budget, jobs, streams, archive, ledger};
    return eviction;
}

bool eviction_is_above(const struct eviction *eviction, double share)
{
    double limit = (double)eviction->budget->limit;
    return (double)eviction->budget->used > fmin(share * limit + (double)eviction->leeway, THRESHOLD_MAX * limit);
}

bool eviction_has_failed(const struct eviction *eviction)
{
    return eviction->has_failed && eviction_is_above(eviction, REFUSE_ABOVE);
}

size_t model_thread_capacity(size_t limit, size_t node_count)
{
    enum { BYTES_PER_THREAD = 1900 }; /* measured, with its share of processes, full windows and a short history */
    double share = EVICT_SOON_ABOVE + (node_count >= SMALL_NODE_DIVISOR ? LEEWAY_MAX : 0);
    return (size_t)(share * (double)limit) / BYTES_PER_THREAD;
}

/* Adds the sites' weights to `heats`. Sorted runs count equally, so a newly hot site ranks with an old one. */
static void add_heat(const struct catalog *catalog, const struct sorted_run *sorted_run, double *heats)
{
    struct site_entry **entries = catalog->sites.items;
    struct tally weights = tally_make(catalog->budget, 1);
    weigh_sites(sorted_run, &weights);
    double totals[PROCESSOR_COUNT] = {1, 1};
    for (size_t i = 0; i < weights.keys.count; i++)
        totals[site_processor(entries[weights.keys.items[i]])] += (double)weights.numbers.items[i];
    for (size_t i = 0; i < weights.keys.count; i++) {
        uint64_t site = weights.keys.items[i];
        heats[site] += (double)weights.numbers.items[i] / totals[site_processor(entries[site])];
    }
    tally_free(&weights);
}

/* A flag for each site, for the caller to free. */
static uint8_t *mark_hot_sites(struct job *job, size_t hot_count)
{
    const struct catalog *catalog = &job->catalog;
    uint8_t *marks = budget_alloc(job->budget, catalog->sites.count);
    double *heats = budget_alloc(job->budget, catalog->sites.count * sizeof *heats);
    for (size_t i = 0; i < job->nodes.count; i += job_sampling_stride(job))
        each_sorted_run (sorted_run, &job->nodes.items[i]->rows)
            add_heat(catalog, *sorted_run, heats);
    for (enum processor processor = 0; processor < PROCESSOR_COUNT; processor++) {
        struct ranking hottest = {job->budget, .limit = hot_count};
        for (size_t i = 0; i < catalog->sites.count; i++)
            if (heats[i] > 0 && !catalog->sites.items[i]->is_other &&
                site_processor(catalog->sites.items[i]) == processor)
                ranking_offer(&hottest, heats[i], i);
        ranking_sort(&hottest);
        array_each (ranked, &hottest.best)
            marks[ranked->number] = true;
        ranking_free(&hottest);
    }
    budget_free(job->budget, heats);
    return marks;
}

static bool has_many_nodes(const struct job *job)
{
    return job->nodes.count >= MANY_NODES;
}

static bool has_many_agents(const struct job *job)
{
    return has_many_nodes(job) && job->stream_count >= MANY_NODES;
}

/* Threads that many agents defined again would soon have to go again. */
static struct thread_limits thread_limits_of(const struct job *job, const struct level *level)
{
    return (struct thread_limits){level->ended_threads, level->threads, has_many_agents(job) && level->drop_placement,
                                  level->drop_idle, .asks_for_renewal = !has_many_agents(job)};
}

static void set_rule(struct job *job, const struct level *level)
{
    job_set_rule(job, (struct downsample_rule){.is_hot = mark_hot_sites(job, level->hot_sites),
                                               .site_count = job->catalog.sites.count,
                                               .drop_all_detail = level->drop_spreads,
                                               .error_divisor = level->error_divisor,
                                               .listed_max = level->listed_max,
                                               .is_standing = has_many_nodes(job),
                                               .drop_placement = level->drop_placement,
                                               .drop_thread_counters = level->drop_placement && has_many_agents(job)});
}

static void shorten_history(struct job *job, const struct level *level, int64_t now_ns)
{
    job->history_lacks_detail |= level->drop_placement;
    job->history_slices_max = MIN(job->history_slices_max, level->history_slices);
    job_age(job, now_ns);
}

static void begin_sweep(struct job *job, const struct level *level)
{
    if (job->catalog.site_numbers.count <= level->hot_sites && !level->drop_placement)
        return;
    set_rule(job, level);
    job->unswept_nodes = job->nodes.count;
}

static void report_evicted_sites(struct eviction *eviction, struct job *job)
{
    ledger_add(eviction->ledger,
               (struct loss){LOSS_FOLDED, UNIT_SITE,
                             TEXT("cold sites lost detail in a slice of time to stay within --memory"),
                             job->unreported_sites, text_of(job->name)});
    job->unreported_sites = 0;
}

/* Marks the sites that the ids stand for. With `drop_names`, it points the ids of unmarked functions and kernels at
 * (other) instead, and returns whether there were any. */
static bool visit_site_ids(struct id_map *ids, uint8_t *marks, bool drop_names)
{
    struct catalog *catalog = &ids->job->catalog;
    bool changed = false;
    for (size_t kind = NAME_SITE; kind <= NAME_KERNEL; kind++) {
        array_each (id, &ids->numbers[kind]) {
            uint32_t number = *id >> REF_SHIFT;
            const struct site_entry *site = catalog->sites.items[number];
            if (site->is_other || marks[number])
                continue;
            if (!drop_names || site_is_detail(site->kind)) {
                marks[number] = true;
                continue;
            }
            *id = catalog_other(catalog, site_processor(site), site->category) << REF_SHIFT |
                  (*id & (REF_NAMELESS - 1)) | REF_NAMELESS;
            changed = ids->has_nameless_sites = true;
        }
    }
    return changed;
}

static void drop_unused_sites(struct job *job, bool drop_names)
{
    enum { NEGLIGIBLE_DIVISOR = 64 };
    if (has_many_nodes(job) && job->catalog.sites_size < job_size(job) / NEGLIGIBLE_DIVISOR)
        return;
    uint8_t *marks = budget_alloc(job->budget, job->catalog.sites.count + PROCESSOR_COUNT * CATEGORY_COUNT);
    array_each (node, &job->nodes)
        each_sorted_run (sorted_run, &(*node)->rows)
            for (struct sorted_run_cursor cursor = sorted_run_begin(*sorted_run); sorted_run_next(&cursor);)
                if (key_has_site(cursor.row.key))
                    marks[key_site(cursor.row.key)] = true;
    job_mark_frame_sites(job, marks);
    array_each (node, &job->nodes)
        array_each (positions, &(*node)->positions)
            positions_mark_sites(positions, marks);
    array_each (stream, &job->streams)
        stream->entry->stream.wants_renewal |= visit_site_ids(job_stream_ids(stream), marks, drop_names);
    catalog_sweep(&job->catalog, marks);
    budget_free(job->budget, marks);
}

/* Nodes that are many and live lose their threads one by one, as their batches come. */
static void evict_job(struct eviction *eviction, struct job *job, const struct level *level, bool is_gradual,
                      int64_t now_ns)
{
    shorten_history(job, level, now_ns);
    array_each (node, &job->nodes)
        if (!is_gradual || (*node)->stream_count != 1)
            evict_threads(eviction->ledger, (struct node_streams){job, *node}, thread_limits_of(job, level), now_ns);
    begin_sweep(job, level);
    job_sweep(job, is_gradual ? 0 : ALL);
    if (!has_many_nodes(job))
        job_set_rule(job, (struct downsample_rule){0});
    drop_unused_sites(job, level->drop_names);
    report_evicted_sites(eviction, job);
}

void eviction_hold_node(struct eviction *eviction, struct id_map *ids, bool has_new_threads, int64_t now_ns)
{
    struct job *job = ids->job;
    struct node *node = ids->node;
    if (!has_many_agents(job) || !job->evict_level || node->stream_count != 1 ||
        (node->evict_level == job->evict_level && !has_new_threads))
        return;
    bool is_new_level = node->evict_level != job->evict_level;
    node->evict_level = job->evict_level;
    struct thread_limits limits = thread_limits_of(job, &levels[MIN(job->evict_level, COUNT_OF(levels)) - 1]);
    evict_threads(eviction->ledger, (struct node_streams){job, node, ids}, limits, now_ns);
    if (is_new_level)
        node_trim(node);
}

static size_t numbers_in_use(const struct job *job, const struct node *node)
{
    return MAX(job->catalog.site_numbers.count, node->thread_numbers.count);
}

void eviction_free_numbers(struct eviction *eviction, struct job *job, const struct node *node, size_t count_max,
                           int64_t now_ns)
{
    limit_frames(eviction->ledger, job, count_max / 4);
    if (numbers_in_use(job, node) < count_max / 2)
        return;
    for (size_t i = 0; i < USUAL_LEVEL_COUNT && numbers_in_use(job, node) > count_max / 4; i++)
        evict_job(eviction, job, &levels[i], false, now_ns);
}

struct archiving {
    struct eviction *eviction;
    bool has_failed;
};

static bool archive_if_needed(void *context, struct job *job)
{
    struct archiving *archiving = context;
    struct eviction *eviction = archiving->eviction;
    if (archiving->has_failed || job->stream_count || !eviction_is_above(eviction, EVICT_DOWN_TO) ||
        (double)(job_size(job) + job_tree_size(job) + job_node_stacks_size(job)) >
            ARCHIVED_JOB_MAX * (double)eviction->budget->limit)
        return false;
    struct image *image = job_save(job);
    archiving->has_failed = archive_put(eviction->archive, job, image) < 0;
    image_destroy(image);
    return !archiving->has_failed;
}

static void archive_jobs(struct eviction *eviction)
{
    if (archive_has_files(eviction->archive))
        jobs_remove_if(eviction->jobs, archive_if_needed, &(struct archiving){eviction});
}

/* The parts of a job that compete for memory. */
enum holding { HOLDING_ROWS, HOLDING_TREE, HOLDING_NODE_STACKS, HOLDING_COUNT };

/* Of one job, during one eviction. */
struct holdings {
    struct job *job;
    enum holding largest;
    bool is_tree_spent;
    unsigned node_stack_step;
};

/* How many levels the job may go through now. A last resort takes effect as the batches come, which is awaited. */
static unsigned level_count(const struct eviction *eviction, const struct job *job)
{
    if (!has_many_agents(job) || !eviction_is_above(eviction, REFUSE_ABOVE))
        return USUAL_LEVEL_COUNT;
    return eviction->resorted_ns ? MAX(job->evict_level, USUAL_LEVEL_COUNT) : COUNT_OF(levels);
}

/* Finds the largest part, and returns its size. A part that has nothing more to give has the size 0. The nodes' own
 * stacks are the least needed, and count extra. */
static double measure_holdings(const struct eviction *eviction, struct holdings *holdings)
{
    enum { NODE_STACKS_FACTOR = 4 };
    const struct job *job = holdings->job;
    size_t tree_size = tree_size_with_names(job), rows_size = job_size(job) + job_tree_size(job) - tree_size;
    const size_t sizes[HOLDING_COUNT] = {
        [HOLDING_ROWS] = job->evict_level < level_count(eviction, job) ? rows_size : 0,
        [HOLDING_TREE] = holdings->is_tree_spent ? 0 : tree_size,
        [HOLDING_NODE_STACKS] = NODE_STACKS_FACTOR * job_node_stacks_size(job),
    };
    holdings->largest = HOLDING_ROWS;
    for (enum holding part = 0; part < HOLDING_COUNT; part++)
        holdings->largest = sizes[part] > sizes[holdings->largest] ? part : holdings->largest;
    return (double)sizes[holdings->largest];
}

static void evict_holding(struct eviction *eviction, struct holdings *holdings, enum holding holding, int64_t now_ns)
{
    struct job *job = holdings->job;
    if (holding == HOLDING_ROWS) {
        if (job->evict_level >= USUAL_LEVEL_COUNT && job->nodes.count >= VERY_MANY_NODES)
            eviction->resorted_ns = now_ns;
        evict_job(eviction, job, &levels[job->evict_level++], job->nodes.count >= VERY_MANY_NODES, now_ns);
    } else if (holding == HOLDING_TREE) {
        holdings->is_tree_spent = !evict_cold_frames(eviction->ledger, job);
        drop_unused_sites(job, false);
    } else if (has_many_nodes(job)) {
        stop_node_stacks(eviction->ledger, job);
    } else {
        evict_node_stacks(eviction->ledger, job, holdings->node_stack_step++);
    }
}

/* Takes detail from the largest part of any job, a step at a time, so that no job can crowd out a smaller one. Each
 * job without many agents starts one level below where it last stopped, so that a job which has calmed down gets its
 * detail back. */
static void evict_largest_jobs(struct eviction *eviction, int64_t now_ns)
{
    size_t count = eviction->jobs->count;
    struct holdings *all = budget_alloc(eviction->budget, count * sizeof *all);
    struct ranking sizes = {eviction->budget, .limit = ALL};
    for (size_t i = 0; i < count; i++) {
        struct job *job = all[i].job = eviction->jobs->items[i];
        job->evict_level = MIN(job->evict_level, has_many_agents(job) ? COUNT_OF(levels) : USUAL_LEVEL_COUNT);
        if (has_many_agents(job) ? job->evict_level == COUNT_OF(levels)
                                 : job->nodes.count < VERY_MANY_NODES || job->evict_level == USUAL_LEVEL_COUNT)
            job->evict_level -= MIN(job->evict_level, job->rule.is_hot ? 1 : 2);
        ranking_offer(&sizes, measure_holdings(eviction, &all[i]), i);
    }
    ranking_sort(&sizes);
    while (count && sizes.best.items[0].score > 0 && eviction_is_above(eviction, EVICT_DOWN_TO)) {
        struct holdings *largest = &all[sizes.best.items[0].number];
        evict_holding(eviction, largest, largest->largest, now_ns);
        if (largest->largest == HOLDING_ROWS && largest->job->unswept_nodes)
            break;
        ranking_rescore_first(&sizes, measure_holdings(eviction, largest));
    }
    ranking_free(&sizes);
    budget_free(eviction->budget, all);
}

/* Raises the job's eviction level early, so the sweep has time, or resets it. Also rebuilds the rule,
 * which checkpoints omit. */
static void review_rule(struct eviction *eviction, struct job *job, bool has_image, int64_t now_ns)
{
    job->evict_level = MIN(job->evict_level, COUNT_OF(levels));
    const struct level *next = &levels[job->evict_level];
    size_t node_stacks_size = job_node_stacks_size(job);
    if (!has_image && node_stacks_size &&
        (node_stacks_size > eviction->budget->limit / 8 || eviction_is_above(eviction, EVICT_SOON_ABOVE)))
        stop_node_stacks(eviction->ledger, job);
    if ((double)eviction->budget->used < RELAXED_BELOW * (double)eviction->budget->limit) {
        job_set_rule(job, (struct downsample_rule){0});
        job->evict_level = 0;
    } else if (eviction_is_above(eviction, EVICT_SOON_ABOVE) && !job->unswept_nodes && !has_image &&
               job->evict_level < USUAL_LEVEL_COUNT && next->hot_sites && job_size(job) > eviction->budget->used / 2) {
        job->evict_level++;
        shorten_history(job, next, now_ns);
        begin_sweep(job, next);
    } else if (job->evict_level && !job->rule.is_hot) {
        set_rule(job, next - 1);
    }
}

static void review(struct eviction *eviction, bool has_image, int64_t now_ns)
{
    if (now_ns - eviction->reviewed_ns < SECOND_NS)
        return;
    eviction->reviewed_ns = now_ns;
    if (eviction->resorted_ns && now_ns - eviction->resorted_ns > LATE_AFTER_NS) {
        eviction->resorted_ns = 0;
        eviction->share_left = 0;
    }
    size_t small_size = 0, limit = eviction->budget->limit;
    eviction->leeway = 0;
    for (size_t i = 0; i < eviction->jobs->count && eviction_is_above(eviction, EVICT_DOWN_TO); i++)
        small_size += job_nodes_size(eviction->jobs->items[i], limit / SMALL_NODE_DIVISOR);
    eviction->leeway = (size_t)fmin(LEEWAY_MAX * (double)limit, LEEWAY_OF_SMALL_NODES * (double)small_size);
    array_each (job, eviction->jobs) {
        report_evicted_sites(eviction, *job);
        limit_frames(eviction->ledger, *job, SIZE_MAX);
        if (has_many_nodes(*job))
            review_rule(eviction, *job, has_image, now_ns);
    }
}

/* Moves a gradual sweep on, and returns whether there is one. */
static bool hasten_sweep(struct eviction *eviction)
{
    enum { SWEPT_NODES = 4 }; /* for each batch, so that the sweep frees more than batches add */
    array_each (job, eviction->jobs) {
        if ((*job)->nodes.count >= VERY_MANY_NODES && (*job)->unswept_nodes) {
            job_sweep(*job, SWEPT_NODES);
            return true;
        }
    }
    return false;
}

bool eviction_give_up_on_agents(struct eviction *eviction, int64_t now_ns, int64_t silent_ns)
{
    bool has_ended_any = false;
    struct stream_entry *entry;
    for (size_t i = 0; (entry = stream_table_at(eviction->streams, i)); i++) {
        struct model_stream *stream = &entry->stream;
        if (stream->ended || !stream->disconnected || now_ns - MAX(stream->heard_ns, eviction->awake_ns) < silent_ns)
            continue;
        if (!stream->resumable)
            ledger_add(eviction->ledger,
                       (struct loss){LOSS_LOST, UNIT_AGENT,
                                     TEXT("agents went away for good, with whatever they had not sent"), 1,
                                     model_stream_job(stream)});
        stream_mark_ended(entry, now_ns);
        stream->session = 0;
        has_ended_any = true;
    }
    return has_ended_any;
}

bool eviction_run(struct eviction *eviction, bool has_image, int64_t now_ns)
{
    const struct budget *budget = eviction->budget;
    eviction->awake_ns = eviction->awake_ns ? eviction->awake_ns : now_ns;
    review(eviction, has_image, now_ns);
    if (!eviction_is_above(eviction, EVICT_ABOVE)) {
        eviction->has_failed = false;
        eviction->share_left = eviction_is_above(eviction, EVICT_SOON_ABOVE) ? eviction->share_left : 0;
        return false;
    }
    /* Nothing would be gained while an image keeps the old sorted runs alive, nor so soon after the last time. */
    if (has_image || hasten_sweep(eviction) ||
        (double)budget->used < (eviction->share_left + RETRY_AFTER) * (double)budget->limit)
        return false;
    array_each (job, eviction->jobs)
        job_close_slices(*job);
    for (size_t i = 0; i < eviction->jobs->count && eviction_is_above(eviction, EVICT_DOWN_TO); i++)
        drop_unused_sites(eviction->jobs->items[i], false);
    if (eviction_is_above(eviction, EVICT_DOWN_TO))
        eviction_give_up_on_agents(eviction, now_ns, RETURN_AWAITED_NS);
    archive_jobs(eviction);
    /* Closing the slices often frees enough, and evicted detail never comes back. */
    if (eviction_is_above(eviction, EVICT_SOON_ABOVE))
        evict_largest_jobs(eviction, now_ns);
    if (hasten_sweep(eviction))
        return true; /* later calls carry the sweep on */
    if (eviction_is_above(eviction, EVICT_ABOVE)) {
        eviction_give_up_on_agents(eviction, now_ns, GONE_AFTER_NS);
        archive_jobs(eviction);
    }
    eviction->has_failed = eviction_is_above(eviction, EVICT_ABOVE);
    eviction->share_left = (double)budget->used / (double)budget->limit;
    return true;
}
