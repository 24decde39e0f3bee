#include "aggregator/model/survey/survey.h"

#include "aggregator/model/survey/rows.h"
#include "aggregator/model/survey/sites.h"
#include "aggregator/model/workers.h"
#include "base/memory.h"

enum { PAIR_COUNT_MAX = 32 };

static bool wants_thread(const struct query *query, const struct thread_entry *thread)
{
    return thread->name && (!query->has_rank || (thread->has_rank && thread->rank == query->rank)) &&
           (!query->has_tid || thread->tid == query->tid);
}

static bool wants_device(const struct query *query, const struct device_entry *device)
{
    return (!query->device.length || text_is(query->device, device->name)) && !query->has_tid &&
           (!query->has_rank || (device->has_rank && device->rank == query->rank));
}

static bool wants_node(const struct query *query, const struct node *node)
{
    if (query->node.length && !text_is(query->node, node->name))
        return false;
    bool has_wanted = !query->has_rank && !query->has_tid && !query->device.length;
    for (size_t i = 0; !has_wanted && !query->device.length && i < node->threads.count; i++)
        has_wanted = wants_thread(query, &node->threads.items[i]);
    for (size_t i = 0; !has_wanted && i < node->devices.count; i++)
        has_wanted = wants_device(query, &node->devices.items[i]);
    return has_wanted;
}

/* There is room for its threads already. */
static struct node_figures *add_node(struct survey *survey, const struct node *node)
{
    uint32_t place = (uint32_t)survey->nodes.count;
    struct node_figures *figures = array_push(survey->budget, &survey->nodes);
    *figures = (struct node_figures){node, survey->threads.count, survey->devices.count,
                                     .incomplete = span_cuts(&survey->span, node)};

    bool *is_worker = budget_alloc(survey->budget, node->threads.count);
    workers_find(node, survey->job->has_ranks, survey->span.start_ns, survey->span.end_ns, is_worker);
    struct thread_figures *threads = survey->threads.items + survey->threads.count;
    survey->threads.count += node->threads.count;
    for (size_t number = 0; number < node->threads.count; number++) {
        bool shown = wants_thread(survey->query, &node->threads.items[number]);
        threads[number] = (struct thread_figures){.node = place, .shown = shown, .worker = shown && is_worker[number]};
    }
    budget_free(survey->budget, is_worker);
    array_each (device, &node->devices)
        *array_push(survey->budget, &survey->devices) =
            (struct device_figures){.node = place, .shown = wants_device(survey->query, device)};
    return figures;
}

/* `places` finds the ranks of one node. */
static struct rank_figures *rank_of(struct survey *survey, struct map *places, uint32_t node, uint32_t rank)
{
    uint32_t place = map_get(places, rank);
    if (place == MAP_ABSENT) {
        place = (uint32_t)survey->ranks.count;
        map_put(places, rank, place);
        *array_push(survey->budget, &survey->ranks) = (struct rank_figures){rank, .node = node};
    }
    return &survey->ranks.items[place];
}

/* Threads that follow each other and share a process and a rank, as most do. */
struct team {
    struct usage usage;
    size_t workers;
    double workers_useful;
};

/* Of the team that begins at `*number`, which is moved past it. */
static struct team count_team(struct survey *survey, struct node_figures *node, size_t *number, uint32_t rank_place)
{
    const struct thread_entry *entries = node->node->threads.items, *entry = entries + *number;
    uint64_t key = thread_process_key(entry);
    struct thread_figures *thread = &survey->threads.items[node->first_thread + *number];
    struct team team = {0};
    struct wide longest = survey->longest;
    for (; entry < entries + node->node->threads.count && thread_process_key(entry) == key; entry++, thread++) {
        if (!thread->shown)
            continue;
        thread->rank = rank_place;
        usage_add(&team.usage, thread->usage);
        if (!thread_is_pool(entry))
            longest = wide_max(longest, thread->usage.weight);
        if (thread->worker) {
            team.workers++;
            team.workers_useful += wide_to_double(thread->usage.useful);
        } else {
            survey->helper_count += !thread_is_pool(entry);
            usage_add(&survey->helpers_usage, thread->usage);
        }
    }
    survey->longest = longest;
    *number = (size_t)(entry - entries);
    return team;
}

static void count_threads(struct survey *survey, struct node_figures *node, struct map *rank_places)
{
    const struct thread_entry *entries = node->node->threads.items;
    struct thread_figures *threads = survey->threads.items + node->first_thread;
    size_t count = node->node->threads.count;
    int64_t all_worked_until_ns = FOREVER_NS;
    for (size_t i = 0; i < count; i++) {
        if (wide_is_zero(threads[i].usage.weight))
            threads[i].shown &= thread_lives_in(&entries[i], survey->span.start_ns, survey->span.end_ns);
        if (threads[i].worker)
            all_worked_until_ns = MIN(all_worked_until_ns, entries[i].worked_until_ns);
    }
    node->all_worked_until_ns = all_worked_until_ns;

    struct map processes = {.budget = survey->budget};
    for (size_t number = 0; number < count;) {
        const struct thread_entry *entry = &entries[number];
        if (!threads[number].shown) {
            number++;
            continue;
        }
        struct rank_figures *rank = entry->has_rank ? rank_of(survey, rank_places, threads->node, entry->rank) : NULL;
        struct team team = count_team(survey, node, &number, rank ? (uint32_t)(rank - survey->ranks.items) : 0);
        if (team.workers)
            map_put(&processes, thread_process_key(entry), 0);
        node->workers += team.workers;
        node->workers_useful += team.workers_useful;
        if (rank) {
            usage_add(&rank->usage, team.usage);
            rank->workers += team.workers;
            rank->workers_useful += team.workers_useful;
        }
    }
    survey->process_count += processes.count;
    survey->worker_count += node->workers;
    map_free(&processes);
}

static void count_devices(struct survey *survey, struct node_figures *node, struct map *rank_places)
{
    array_each (entry, &node->node->devices) {
        const struct device_figures *device =
            &survey->devices.items[node->first_device + (size_t)(entry - node->node->devices.items)];
        if (!device->shown)
            continue;
        survey->device_count++;
        device_work_add(&survey->gpu, &device->work);
        wide_add(&node->gpu_ns, device->work.usage.weight);
        if (entry->has_rank)
            wide_add(&rank_of(survey, rank_places, device->node, entry->rank)->gpu_ns, device->work.usage.weight);
    }
}

static void count_members(struct survey *survey, struct node_figures *node)
{
    struct map rank_places = {.budget = survey->budget};
    count_threads(survey, node, &rank_places);
    count_devices(survey, node, &rank_places);
    usage_add(&survey->usage, node->usage);
    map_free(&rank_places);
}

static void read_nodes(struct survey *survey, const struct node_visitor *visitor)
{
    struct row_reader reader = {survey, NEVER_NS, .merge.budget = survey->budget};
    size_t thread_count = 0;
    array_each (node, &survey->job->nodes) {
        reader.covered_until_ns = MAX(reader.covered_until_ns, (*node)->covered_until_ns);
        thread_count += (*node)->threads.count;
    }
    survey->is_weighed = survey->job->unit || reader.covered_until_ns != NEVER_NS;
    array_reserve(survey->budget, &survey->threads, thread_count);
    if (!survey->query->node.length)
        memory_will_be_filled(survey->threads.items, thread_count * sizeof *survey->threads.items);
    if (survey->query->site.length || survey->query->key.length)
        survey->matched_weights = budget_alloc(survey->budget, thread_count * sizeof *survey->matched_weights);

    array_each (node, &survey->job->nodes) {
        if (!wants_node(survey->query, *node))
            continue;
        span_prefetch(&survey->span, node + 1, survey->job->nodes.items + survey->job->nodes.count);
        bool has_rows = span_merge(&survey->span, *node, &reader.merge);
        if (!has_rows && survey->span.kind != SPAN_TOTAL && !span_cuts(&survey->span, *node) &&
            ((*node)->link_count == 0 || survey->span.kind == SPAN_STRETCH))
            continue;
        struct node_figures *figures = add_node(survey, *node);
        rows_read(&reader, figures);
        count_members(survey, figures);
        if (visitor)
            visitor->visit(visitor->context, figures);
    }
    row_reader_free(&reader);
}

/* Rows were scaled to the span's length, since it was not yet known which node covered most. */
static void settle_scales(struct survey *survey)
{
    double smallest = INFINITY;
    array_each (node, &survey->nodes)
        if (node->scale > 0 && node->node->covered_until_ns != NEVER_NS)
            smallest = fmin(smallest, node->scale);
    double covered_ns = round((double)MAX(survey->span.to_ns - survey->span.from_ns, 1) / smallest);
    uint64_t stated_ns = survey->span.kind == SPAN_TOTAL || covered_ns == 0 ? survey->job->facts.elapsed_ns : 0;
    survey->elapsed_ns = stated_ns ? (double)stated_ns : covered_ns > 0 ? covered_ns : NAN;
    if (isinf(smallest))
        return;
    array_each (node, &survey->nodes)
        node->scale /= node->node->covered_until_ns == NEVER_NS ? 1 : smallest;
    array_each (site, &survey->sites) {
        if (site_family(survey_site(survey, site)) == FAMILY_CPU) {
            site->scaled_sum /= smallest;
            site->scaled_max /= smallest;
        }
    }
}

double thread_load(const struct survey *survey, const struct thread_figures *thread)
{
    double scale = survey->nodes.items[thread->node].scale;
    return thread->worker && scale > 0 ? wide_to_double(thread->usage.useful) * scale : NAN;
}

double device_load(const struct survey *survey, const struct device_figures *device)
{
    double scale = survey->nodes.items[device->node].scale;
    return device->shown && scale > 0 ? wide_to_double(device->work.usage.useful) * scale : NAN;
}

double rank_load(const struct survey *survey, const struct rank_figures *rank)
{
    double scale = survey->nodes.items[rank->node].scale;
    return rank->workers && scale > 0 ? rank->workers_useful * scale / (double)rank->workers : NAN;
}

double node_load(const struct node_figures *node)
{
    return node->workers && node->scale > 0 ? node->workers_useful * node->scale / (double)node->workers : NAN;
}

static void add_load(struct peers *peers, double load, size_t place)
{
    if (!isnan(load))
        peers_add(peers, load, place);
}

static void compare_peers(struct survey *survey)
{
    for (size_t i = 0; i < survey->threads.count; i++)
        add_load(&survey->among_threads, thread_load(survey, &survey->threads.items[i]), i);
    for (size_t i = 0; i < survey->ranks.count; i++)
        add_load(&survey->among_ranks, rank_load(survey, &survey->ranks.items[i]), i);
    for (size_t i = 0; i < survey->nodes.count; i++)
        add_load(&survey->among_nodes, node_load(&survey->nodes.items[i]), i);
    for (size_t i = 0; i < survey->devices.count; i++)
        add_load(&survey->among_devices, device_load(survey, &survey->devices.items[i]), i);
}

/* What a file says of the run as a whole holds only for all of it. */
static void take_stated_facts(struct survey *survey)
{
    const struct run_facts *facts = &survey->job->facts;
    bool is_narrowed = survey_is_by_thread(survey) || survey->nodes.count < survey->job->nodes.count;
    size_t unlisted = 0;
    if (!is_narrowed && survey->nodes.count) {
        unlisted = (size_t)MIN(facts->workers - MIN(facts->workers, survey->worker_count), UINT32_MAX);
        survey->longest = wide_max(survey->longest, wide_of(facts->longest));
    }
    survey->worker_count += unlisted;
    survey->listed_worker_count = (size_t)survey->among_threads.count;
    survey->among_threads.count += (double)unlisted;

    double workers = survey->among_threads.count;
    survey->noise = noise_make(workers, (double)facts->sample_weight);
    survey->ceiling =
        fmax(survey->is_time ? survey->elapsed_ns : 0, wide_to_double(survey->usage.weight) / fmax(workers, 1));
}

void survey_take(struct survey *survey, const struct job *job, const struct query *query, struct span span,
                 const struct node_visitor *visitor)
{
    *survey = (struct survey){
        .budget = job->budget,
        .job = job,
        .query = query,
        .span = span,
        .is_time = !job->unit || strcmp(job->unit, "ns") == 0,
        .heaviest_pairs = {job->budget, .limit = PAIR_COUNT_MAX},
        .counters = {{&job->catalog}, {&job->catalog}},
    };
    sites_prepare(survey);
    read_nodes(survey, visitor);
    settle_scales(survey);
    compare_peers(survey);
    take_stated_facts(survey);
    ranking_sort(&survey->heaviest_pairs);
}

void survey_focus(struct survey *survey)
{
    if (!survey->matched_weights)
        return;
    survey->is_focused = true;
    survey->ranks.count = 0;
    survey->usage = (struct usage){0};
    survey->among_threads = survey->among_ranks = survey->among_nodes = survey->among_devices = (struct peers){0};
    array_each (node, &survey->nodes)
        *node = (struct node_figures){node->node,
                                      node->first_thread,
                                      node->first_device,
                                      .covered_ns = node->covered_ns,
                                      .scale = node->scale,
                                      .incomplete = node->incomplete,
                                      .row_kinds = node->row_kinds};
    for (size_t i = 0; i < survey->threads.count; i++) {
        struct thread_figures *thread = &survey->threads.items[i];
        thread->usage = (struct usage){survey->matched_weights[i], survey->matched_weights[i]};
        usage_add(&survey->nodes.items[thread->node].usage, thread->usage);
    }
    array_each (device, &survey->devices)
        device->work = device->matched;
    array_each (node, &survey->nodes)
        count_members(survey, node);
    compare_peers(survey);
}

double survey_load_balance(const struct survey *survey)
{
    return survey->job->facts.partial && survey->listed_worker_count < 2 ? NAN : peers_balance(&survey->among_threads);
}

void survey_free(struct survey *survey)
{
    struct budget *budget = survey->budget;
    array_free(budget, &survey->nodes);
    array_free(budget, &survey->threads);
    array_free(budget, &survey->ranks);
    array_free(budget, &survey->devices);
    array_free(budget, &survey->sites);
    budget_free(budget, survey->matched_weights);
    budget_free(budget, survey->site_places);
    ranking_free(&survey->heaviest_pairs);
    array_free(budget, &survey->pairs);
    for (size_t which = 0; which < JOB_COUNTER_COUNT; which++)
        counter_sums_free(&survey->counters[which]);
}
