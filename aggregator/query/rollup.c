#include "aggregator/query/rollup.h"

#include "aggregator/query/call_sites.h"
#include "aggregator/query/levels.h"
#include "aggregator/query/places.h"
#include "aggregator/query/rows.h"
#include "aggregator/query/sites.h"
#include "aggregator/query/states.h"
#include "aggregator/query/workers.h"
#include "base/memory.h"

enum { PREFETCHED_THREADS_MAX = 256 };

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

static void assign_places(struct rollup *rollup, struct node_figures *node, const enum thread_part *parts)
{
    size_t count = node->node->threads.count;
    uint32_t *first =
        memset(budget_resize(rollup->budget, NULL, count * sizeof *first + 1), 0xff, count * sizeof *first);
    struct places places = places_assign(node->node, parts, first);
    rollup->has_unlike_workers |= places.has_unlike;
    node->has_successors = places.has_successors;
    for (size_t number = 0; places.has_successors && number < count; number++)
        if (first[number] != MAP_ABSENT)
            rollup->threads.items[node->first_thread + number].place = (uint32_t)node->first_thread + first[number];
    budget_free(rollup->budget, first);
}

/* The caller has reserved room for the node's threads. */
static struct node_figures *add_node(struct rollup *rollup, const struct node *node)
{
    uint32_t index = (uint32_t)rollup->nodes.count;
    struct node_figures *figures = array_push(rollup->budget, &rollup->nodes);
    *figures = (struct node_figures){node, rollup->threads.count, rollup->devices.count,
                                     .incomplete = span_cuts(&rollup->span, node)};

    enum thread_part *parts = budget_alloc(rollup->budget, node->threads.count * sizeof *parts);
    workers_find(node, rollup->job->has_ranks, rollup->span.start_ns, rollup->span.end_ns, parts);
    struct thread_figures *threads = rollup->threads.items + rollup->threads.count;
    if (rollup->times)
        memory_prefetch(rollup->times + rollup->threads.count, 0,
                        (ptrdiff_t)(MIN(node->threads.count, PREFETCHED_THREADS_MAX) * sizeof *rollup->times));
    rollup->threads.count += node->threads.count;
    for (size_t number = 0; number < node->threads.count; number++) {
        bool shown = wants_thread(rollup->query, &node->threads.items[number]);
        parts[number] = shown ? parts[number] : PART_HELPER;
        threads[number] = (struct thread_figures){.node = index,
                                                  .place = (uint32_t)(figures->first_thread + number),
                                                  .shown = shown,
                                                  .worker = parts[number] != PART_HELPER,
                                                  .is_starter = parts[number] == PART_STARTER};
    }
    if (node->has_lineages)
        assign_places(rollup, figures, parts);
    budget_free(rollup->budget, parts);
    array_each (device, &node->devices)
        *array_push(rollup->budget, &rollup->devices) = (struct device_figures){
            .node = index, .shown = !device->is_withdrawn && wants_device(rollup->query, device)};
    return figures;
}

static struct rank_figures *rank_of(struct rollup *rollup, uint32_t node, uint32_t rank)
{
    struct rank_figures *figures = keyed_find(&rollup->ranks, rank);
    if (!figures) {
        figures = keyed_add(&rollup->ranks, rank);
        *figures = (struct rank_figures){rank, .node = node};
    }
    return figures;
}

/* `rank` is NULL if it has none. */
static void add_worker(struct rollup *rollup, size_t index, struct node_figures *node, struct rank_figures *rank)
{
    const struct thread_figures *thread = &rollup->threads.items[index];
    double useful = wide_to_double(thread->usage.useful), load = useful;
    bool is_first = thread->place == index;
    if (rollup->times || !is_first) {
        load += time_in(states_times_of(rollup, index), CLASS_IO_ASLEEP);
        rollup->times[thread->place].extra_load += is_first ? load - useful : load;
        for (enum time_class class = CLASS_IO; class < CLASS_COUNT; class ++)
            states_add_class(&rollup->states, class, time_in(&rollup->times[index], class));
        rollup->asleep += time_asleep(&rollup->times[index]);
        rollup->has_blocked |= time_in(&rollup->times[index], CLASS_BLOCKED) > 0;
    }
    node->useful_max = MAX(node->useful_max, useful);
    node->workers.count += is_first;
    node->workers.load += load;
    if (rank) {
        rank->workers.count += is_first;
        rank->workers.load += load;
    }
}

static void count_threads(struct rollup *rollup, struct node_figures *node)
{
    struct thread_figures *thread = rollup->threads.items + node->first_thread;
    struct map processes = {.budget = rollup->budget};
    const struct thread_entry *last_worker = NULL;
    struct rank_figures *rank = NULL;
    map_expect(&processes, node->node->processes.count);
    map_expect(&rollup->ranks.indices, node->node->processes.count);
    for (size_t i = 0; i < node->node->threads.count; i++, thread++) {
        const struct thread_entry *entry = &node->node->threads.items[i];
        if (wide_is_zero(thread->usage.weight))
            thread->shown &= thread_lives_in(entry, rollup->span.start_ns, rollup->span.end_ns);
        if (!thread->shown)
            continue;
        if (!thread_is_other(entry))
            rollup->longest = wide_max(rollup->longest, thread->usage.weight);
        if (entry->has_rank) {
            rank = rank && rank->rank == entry->rank ? rank : rank_of(rollup, thread->node, entry->rank);
            thread->rank = (uint32_t)(rank - rollup->ranks.items);
            usage_add(&rank->usage, thread->usage);
        }
        if (!thread->worker) {
            rollup->helper_count += !thread_is_other(entry);
            usage_add(&rollup->helpers_usage, thread->usage);
            continue;
        }
        add_worker(rollup, node->first_thread + i, node, entry->has_rank ? rank : NULL);
        if (thread->place != node->first_thread + i)
            continue;
        if (!last_worker || thread_process_key(last_worker) != thread_process_key(entry))
            map_put(&processes, thread_process_key(entry), 0);
        last_worker = entry;
    }
    rollup->process_count += processes.count;
    rollup->worker_count += node->workers.count;
    map_free(&processes);
}

static void count_devices(struct rollup *rollup, struct node_figures *node)
{
    array_each (entry, &node->node->devices) {
        const struct device_figures *device =
            &rollup->devices.items[node->first_device + (size_t)(entry - node->node->devices.items)];
        if (!device->shown)
            continue;
        rollup->device_count++;
        device_work_add(&rollup->gpu, &device->work);
        wide_add(&node->gpu_ns, device->work.usage.weight);
        if (entry->has_rank)
            wide_add(&rank_of(rollup, device->node, entry->rank)->gpu_ns, device->work.usage.weight);
    }
}

static void count_members(struct rollup *rollup, struct node_figures *node)
{
    count_threads(rollup, node);
    count_devices(rollup, node);
    usage_add(&rollup->usage, node->usage);
    map_free(&rollup->ranks.indices);
}

static void read_nodes(struct rollup *rollup, node_visitor *visit, void *context)
{
    struct row_reader reader = {rollup, NEVER_NS, .merge.budget = rollup->budget,
                                .call_rows.indices.budget = rollup->budget};
    size_t thread_count = 0, process_count = 0; /* most processes are a rank, if any is */
    array_each (node, &rollup->job->nodes) {
        reader.covered_until_ns = MAX(reader.covered_until_ns, (*node)->covered_until_ns);
        thread_count += (*node)->threads.count;
        process_count += rollup->job->has_ranks ? (*node)->processes.count : 0;
    }
    rollup->is_weighed = rollup->job->unit || reader.covered_until_ns != NEVER_NS;
    array_reserve(rollup->budget, &rollup->threads, thread_count);
    if (rollup_is_whole(rollup)) {
        memory_will_be_filled(rollup->threads.items, thread_count * sizeof *rollup->threads.items);
        array_reserve(rollup->budget, &rollup->ranks, process_count);
        memory_will_be_filled(rollup->ranks.items, process_count * sizeof *rollup->ranks.items);
    }
    if (rollup->query->site.length || rollup->query->key.length)
        rollup->matched_weights = budget_alloc(rollup->budget, thread_count * sizeof *rollup->matched_weights);

    array_each (node, &rollup->job->nodes) {
        if (!wants_node(rollup->query, *node))
            continue;
        span_prefetch(&rollup->span, node + 1, rollup->job->nodes.items + rollup->job->nodes.count);
        bool has_rows = span_merge(&rollup->span, &(*node)->rows, &reader.merge);
        if (!has_rows && rollup->span.kind != SPAN_TOTAL && !span_cuts(&rollup->span, *node) &&
            ((*node)->stream_count == 0 || rollup->span.kind == SPAN_STRETCH))
            continue;
        struct node_figures *figures = add_node(rollup, *node);
        rows_read(&reader, figures);
        count_members(rollup, figures);
        if (visit)
            visit(context, figures);
    }
    row_reader_free(&reader);
}

/* Rows were scaled to the span's length, since it was not yet known which node covered most. */
static void normalise_scales(struct rollup *rollup)
{
    double smallest = INFINITY;
    array_each (node, &rollup->nodes)
        if (node->scale > 0 && node->node->covered_until_ns != NEVER_NS)
            smallest = fmin(smallest, node->scale);
    double covered_ns = round((double)MAX(rollup->span.to_ns - rollup->span.from_ns, 1) / smallest);
    uint64_t stated_ns = rollup->span.kind == SPAN_TOTAL || covered_ns == 0 ? rollup->job->facts.elapsed_ns : 0;
    rollup->elapsed_ns = stated_ns ? (double)stated_ns : covered_ns > 0 ? covered_ns : NAN;
    if (isinf(smallest))
        return;
    array_each (node, &rollup->nodes)
        node->scale /= node->node->covered_until_ns == NEVER_NS ? 1 : smallest;
    array_each (site, &rollup->sites) {
        if (site_processor(rollup_site(rollup, site)) == PROCESSOR_CPU) {
            site->scaled_sum /= smallest;
            site->scaled_max /= smallest;
        }
    }
}

size_t level_size(const struct rollup *rollup, enum level level)
{
    size_t all[] = {rollup->nodes.count, rollup->ranks.count, rollup->threads.count, rollup->devices.count};
    return all[level];
}

inline double member_load(const struct rollup *rollup, enum level level, size_t member)
{
    const struct node_figures *node = member_node(rollup, level, member);
    double scale = node->scale > 0 ? node->scale : NAN;
    if (level == LEVEL_THREAD) {
        const struct thread_figures *thread = &rollup->threads.items[member];
        double load = wide_to_double(thread->usage.useful) + (rollup->times ? rollup->times[member].extra_load : 0);
        return thread->worker && thread->place == member ? load * scale : NAN;
    }
    if (level == LEVEL_DEVICE) {
        const struct device_figures *device = &rollup->devices.items[member];
        bool is_peer = device->shown && !device->is_untraced && !rollup_device(rollup, member)->is_other;
        return is_peer ? wide_to_double(device->work.usage.useful) * scale : NAN;
    }
    struct workers workers = level == LEVEL_RANK ? rollup->ranks.items[member].workers : node->workers;
    return workers.count ? workers.load * scale / (double)workers.count : NAN;
}

double member_relative_load(const struct rollup *rollup, enum level level, size_t member)
{
    member = level == LEVEL_THREAD ? rollup->threads.items[member].place : member;
    return member_load(rollup, level, member) / peers_mean(&rollup->among[level]);
}

static inline void add_peers(struct peers *peers, const struct rollup *rollup, enum level level, size_t first,
                             size_t end)
{
    for (size_t member = first; member < end; member++) {
        double load = member_load(rollup, level, member);
        if (!isnan(load))
            peers_add(peers, load, member);
    }
}

/* The threads of a large job do not fit the cache, so a node's are read again only if its heaviest may be the job's. */
static struct peers compare_threads(const struct rollup *rollup)
{
    struct peers peers = {0};
    array_each (node, &rollup->nodes) {
        if (!rollup->times && peers.count > 0 && node->scale > 0 && node->useful_max * node->scale <= peers.max) {
            peers.count += (double)node->workers.count;
            peers.sum += node->workers.load * node->scale;
        } else {
            add_peers(&peers, rollup, LEVEL_THREAD, node->first_thread, node->first_thread + node->node->threads.count);
        }
    }
    return peers;
}

static void compare_peers(struct rollup *rollup)
{
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        rollup->among[level] = level == LEVEL_THREAD ? compare_threads(rollup) : (struct peers){0};
        if (level != LEVEL_THREAD)
            add_peers(&rollup->among[level], rollup, level, 0, level_size(rollup, level));
    }
}

/* A file's totals for the whole run apply only if the query leaves nothing out. */
static void apply_stated_facts(struct rollup *rollup)
{
    const struct run_facts *facts = &rollup->job->facts;
    bool is_narrowed = rollup_is_by_thread(rollup) || rollup->nodes.count < rollup->job->nodes.count;
    size_t unlisted = 0;
    if (!is_narrowed && rollup->nodes.count) {
        unlisted = (size_t)MIN(facts->workers - MIN(facts->workers, rollup->worker_count), UINT32_MAX);
        rollup->longest = wide_max(rollup->longest, wide_of(facts->longest));
    }
    rollup->worker_count += unlisted;
    rollup->listed_worker_count = (size_t)rollup->among[LEVEL_THREAD].count;
    rollup->among[LEVEL_THREAD].count += (double)unlisted;

    double workers = rollup->among[LEVEL_THREAD].count;
    rollup->noise = noise_make(workers, (double)facts->sample_weight);
    rollup->possible_weight =
        fmax(rollup->is_time ? rollup->elapsed_ns : 0, wide_to_double(rollup->usage.weight) / fmax(workers, 1));
}

void rollup_build(struct rollup *rollup, const struct job *job, const struct query *query, struct span span,
                  node_visitor *visit, void *context)
{
    *rollup = (struct rollup){
        .budget = job->budget,
        .job = job,
        .query = query,
        .span = span,
        .is_time = !job->unit || strcmp(job->unit, "ns") == 0,
        .ranks.indices.budget = job->budget,
        .call_groups.budget = job->budget,
        .counters = {{&job->catalog}, {&job->catalog}},
    };
    sites_prepare(rollup);
    call_sites_prepare(rollup);
    read_nodes(rollup, visit, context);
    if (rollup_is_by_thread(rollup) && rollup_lacks_thread_counters(rollup))
        counter_sums_free(&rollup->counters[JOB_COUNTER_SUMMED]);
    devices_mark_untraced(rollup);
    call_sites_finish(rollup);
    for (enum stack_root root = 0; root < ROOT_COUNT && !rollup_is_by_thread(rollup); root++)
        wide_add(&rollup->stacked[root], rollup->facts[stacked_fact(root)]);
    normalise_scales(rollup);
    struct usage usage = {wide_difference(rollup->usage.weight, rollup->helpers_usage.weight),
                          wide_difference(rollup->usage.useful, rollup->helpers_usage.useful)};
    rollup->states.ns[STATE_COMPUTE] += wide_to_double(usage.useful);
    rollup->states.ns[STATE_WAIT] += wide_to_double(usage_wait(usage));
    states_count_blocking(rollup);
    compare_peers(rollup);
    apply_stated_facts(rollup);
}

void rollup_focus(struct rollup *rollup)
{
    if (!rollup->matched_weights)
        return;
    rollup->is_focused = true;
    rollup->ranks.count = 0;
    rollup->usage = (struct usage){0};
    budget_free(rollup->budget, rollup->times);
    rollup->times = NULL;
    array_each (node, &rollup->nodes)
        *node = (struct node_figures){node->node,
                                      node->first_thread,
                                      node->first_device,
                                      .covered_ns = node->covered_ns,
                                      .scale = node->scale,
                                      .incomplete = node->incomplete,
                                      .has_successors = node->has_successors,
                                      .row_kinds = node->row_kinds};
    for (size_t i = 0; i < rollup->threads.count; i++) {
        struct thread_figures *thread = &rollup->threads.items[i];
        thread->usage = (struct usage){rollup->matched_weights[i], rollup->matched_weights[i]};
        usage_add(&rollup->nodes.items[thread->node].usage, thread->usage);
    }
    array_each (device, &rollup->devices)
        device->work = device->matched;
    array_each (node, &rollup->nodes)
        count_members(rollup, node);
    compare_peers(rollup);
}

double rollup_load_balance(const struct rollup *rollup)
{
    return rollup->job->facts.partial && rollup->listed_worker_count < 2 ? NAN
                                                                         : peers_balance(&rollup->among[LEVEL_THREAD]);
}

void rollup_free(struct rollup *rollup)
{
    struct budget *budget = rollup->budget;
    array_free(budget, &rollup->nodes);
    array_free(budget, &rollup->threads);
    keyed_free(&rollup->ranks);
    array_free(budget, &rollup->devices);
    array_free(budget, &rollup->sites);
    budget_free(budget, rollup->times);
    budget_free(budget, rollup->matched_weights);
    budget_free(budget, rollup->site_indices);
    map_free(&rollup->call_groups);
    for (size_t which = 0; which < JOB_COUNTER_COUNT; which++)
        counter_sums_free(&rollup->counters[which]);
}
