#include "aggregator/query/rows.h"

#include "aggregator/query/sites.h"
#include "aggregator/query/states.h"
#include "aggregator/query/workers.h"

static inline struct usage usage_of(const struct wide classes[USAGE_CLASS_COUNT])
{
    struct wide system = classes[CLASS_SYSTEM];
    struct usage usage = {wide_sum(wide_sum(classes[CLASS_WORK], system), classes[CLASS_WAIT]), classes[CLASS_WORK]};
    if (!wide_is_zero(system) && !wide_is_zero(classes[CLASS_WAIT])) {
        double share = useful_share_of_system(wide_to_double(classes[CLASS_WORK]), wide_to_double(classes[CLASS_WAIT]));
        system = wide_difference(system, wide_from_double(wide_to_double(system) * (1 - share)));
    }
    wide_add(&usage.useful, system);
    return usage;
}

static void add_facts(struct row_reader *reader, const struct row *row)
{
    each_lane (lane, row->mask & first_lanes(FACT_COUNT))
        wide_add(&reader->rollup->facts[lane], row_at(row, lane));
    reader->node->covered_ns = row_at(row, FACT_COVERED_NS).low;
}

static void add_thread_time(struct row_reader *reader, const struct row *row)
{
    size_t first = (size_t)key_block(row->key) * LANE_COUNT;
    enum time_class class = key_site(row->key);
    struct wide *classes = reader->thread_classes.items + first * USAGE_CLASS_COUNT;
    each_lane (lane, (size_t) class < CPU_CLASS_COUNT ? row->mask : 0)
        wide_add(&classes[lane * USAGE_CLASS_COUNT + usage_class(class)], row_at(row, lane));
    if ((size_t) class < CPU_CLASS_COUNT)
        wide_add(&reader->threaded_classes[usage_class(class)], row_total(row, UINT64_MAX));
    each_lane (lane, class >= CLASS_IO ? row->mask : 0) {
        size_t thread = reader->node->first_thread + first + lane;
        struct thread_times *times = states_times_of(reader->rollup, thread);
        double *sum = !(class_is_lent(class) && reader->rollup->threads.items[thread].is_starter)
                          ? &times->classes[class - CLASS_IO]
                      : class == CLASS_WAIT_ASLEEP ? &times->lent_wait
                                                   : &times->lent_blocked;
        *sum += wide_to_double(row_at(row, lane));
    }
}

/* A node whose agents have ended is known to be idle from then on; a node that is silent is not. */
static void compute_scale(struct row_reader *reader)
{
    const struct span *span = &reader->rollup->span;
    struct node_figures *figures = reader->node;
    const struct node *node = figures->node;
    double known_ns = (double)figures->covered_ns;
    if (node->covered_until_ns == NEVER_NS) {
        figures->scale = 1;
        return;
    }
    if (node->stream_count == 0)
        known_ns +=
            (double)MAX(MIN(reader->covered_until_ns, span->to_ns) - MAX(node->covered_until_ns, span->from_ns), 0);
    figures->scale = known_ns > 0 ? (double)MAX(span->to_ns - span->from_ns, 1) / known_ns : 0;
}

/* Runs after the rows of thread time and before those of the sites, which need the threads' totals. */
static void sum_threads(struct row_reader *reader)
{
    struct node_figures *node = reader->node;
    struct thread_figures *threads = reader->rollup->threads.items + node->first_thread;
    double *inverse_totals = reader->inverse_totals.items;
    struct usage total = {0};
    compute_scale(reader);
    for (size_t number = 0, count = node->node->threads.count; number < count; number++) {
        struct usage usage = usage_of(reader->thread_classes.items + number * USAGE_CLASS_COUNT);
        threads[number].usage = usage;
        inverse_totals[number] = wide_is_zero(usage.weight) ? 0 : 100 / wide_to_double(usage.weight);
        usage_add(&total, usage);
    }
    usage_add(&node->usage, total);
}

static void add_weight(struct row_reader *reader, uint32_t number, struct site_figures *site, struct wide weight)
{
    const struct site_entry *entry = reader->rollup->job->catalog.sites.items[number];
    if (!site_is_detail(entry->kind)) {
        wide_add(&reader->rollup->categories[entry->category], weight);
        wide_add(&reader->site_classes[usage_class(class_of(entry->category))], weight);
    }
    if (!site)
        return;
    site->has_records = true;
    wide_add(&site->weight, weight);
    site->scaled_sum += wide_to_double(weight) * reader->node->scale;
}

/* Whether the site's time is among that which a query for some sites gives each thread. A call site that matches by
 * name stands for its category's functions, which would count the same time again. */
static bool is_matched_time(const struct rollup *rollup, const struct site_figures *site)
{
    const struct site_entry *entry = rollup_site(rollup, site);
    if (!site->matches || rollup->query->key.length)
        return site->matches;
    if (entry->kind == SITE_CALL)
        return site_name_matches(entry, rollup->query);
    return !site_is_detail(entry->kind) && !(rollup->matched_call_categories >> entry->category & 1);
}

/* A place is as slow as all its threads together. The rows of one site come one after the other. */
static void add_places(struct row_reader *reader, struct site_figures *site, const struct row *row, size_t first)
{
    const struct node_figures *node = reader->node;
    each_lane (lane, row->mask) {
        size_t thread = node->first_thread + first + lane;
        struct place_sum *sum =
            &reader->place_sums.items[reader->rollup->threads.items[thread].place - node->first_thread];
        if (sum->site != site->site + 1)
            *sum = (struct place_sum){site->site + 1};
        sum->weight += wide_to_double(row_at(row, lane)) * node->scale;
        if (sum->weight > site->scaled_max) {
            site->scaled_max = sum->weight;
            site->slowest = thread;
        }
    }
}

static void add_site(struct row_reader *reader, const struct row *row)
{
    struct rollup *rollup = reader->rollup;
    struct site_figures *site = sites_open(rollup, key_site(row->key));
    size_t first = (size_t)key_block(row->key) * LANE_COUNT;
    add_weight(reader, key_site(row->key), site, row_total(row, UINT64_MAX));
    if (!site || (rollup->query->is_brief && !site->matches && !site_is_detail(rollup_site(rollup, site)->kind)))
        return; /* only findings would read its spread */
    site_add_threads(site, row, reader->node->first_thread + first, reader->inverse_totals.items + first,
                     reader->node->scale);
    if (reader->node->has_successors)
        add_places(reader, site, row, first);
    bool is_wanted = rollup->matched_weights && is_matched_time(rollup, site);
    each_lane (lane, is_wanted ? row->mask : 0)
        wide_add(&rollup->matched_weights[reader->node->first_thread + first + lane], row_at(row, lane));
}

static void add_site_total(struct row_reader *reader, const struct row *row)
{
    struct rollup *rollup = reader->rollup;
    struct site_figures *site = sites_open(rollup, key_site(row->key));
    struct wide weight = row_at(row, TOTAL_WEIGHT);
    bool on_cpu = site_processor(rollup->job->catalog.sites.items[key_site(row->key)]) == PROCESSOR_CPU;
    if (on_cpu && (row->mask & 1U << TOTAL_WEIGHT) && !rollup_is_by_thread(rollup))
        add_weight(reader, key_site(row->key), site, weight);
    if (!site)
        return;
    wide_add(&site->spared, row_at(row, TOTAL_SPARED));
    site->lacks_counters |= !wide_is_zero(row_at(row, TOTAL_COUNTERS_MOVED));
    if (!on_cpu)
        return;
    site->lacks_threads |= !wide_is_zero(weight);
    site->stated_count += MIN(row_at(row, TOTAL_STATED_SPREADS).low, 2);
    if (rollup_is_by_thread(rollup) && !wide_is_zero(weight)) {
        wide_add(&site->unplaced, weight);
        site->has_records = true;
    }
}

static void add_stated_spread(struct row_reader *reader, const struct row *row)
{
    struct site_figures *site = sites_open(reader->rollup, key_site(row->key));
    for (size_t lane = 0; site && lane < STATED_LANE_COUNT; lane++)
        site->stated[lane] = row_at(row, lane).low;
}

static void add_thread_counter(struct row_reader *reader, const struct row *row)
{
    counter_sums_add(&reader->rollup->counters[JOB_COUNTER_SUMMED], key_variant(row->key), key_site(row->key),
                     row_total(row, UINT64_MAX));
}

static void add_job_counter(struct row_reader *reader, const struct row *row)
{
    counter_sums_add_row(&reader->rollup->counters[key_site(row->key)], row);
}

static void add_kernel(struct row_reader *reader, uint64_t key)
{
    struct rollup *rollup = reader->rollup;
    uint32_t number = key_site(key);
    size_t index = reader->node->first_device + key_device(key);
    struct device_figures *device = &rollup->devices.items[index];
    struct wide lanes[KERNEL_LANE_COUNT];
    merge_read_lanes(&reader->merge, lanes, KERNEL_LANE_COUNT);
    struct wide time_ns = lanes[KERNEL_TIME_NS];
    bool is_waiting = category_is_waiting(rollup->job->catalog.sites.items[number]->category);
    struct device_work work = {
        lanes[KERNEL_CALLS], lanes[KERNEL_TIMED_CALLS], {time_ns, is_waiting ? wide_of(0) : time_ns}};
    device_work_add(&device->work, &work);

    struct site_figures *kernel = sites_open(rollup, number);
    if (!kernel)
        return;
    kernel->has_records = true;
    wide_add(&kernel->calls, lanes[KERNEL_CALLS]);
    wide_add(&kernel->timed_calls, lanes[KERNEL_TIMED_CALLS]);
    wide_add(&kernel->weight, time_ns);
    work.usage.useful = time_ns;
    if (kernel->matches)
        device_work_add(&device->matched, &work);
}

static void add_kernel_range(struct row_reader *reader, uint64_t key)
{
    struct site_figures *kernel = sites_open(reader->rollup, key_site(key));
    if (!kernel)
        return;
    struct wide lanes[RANGE_LANE_COUNT];
    merge_read_lanes(&reader->merge, lanes, RANGE_LANE_COUNT);
    kernel->max = wide_max(kernel->max, lanes[RANGE_MAX_NS]);
    kernel->inverted_min_ns = MAX(kernel->inverted_min_ns, lanes[RANGE_INVERTED_MIN_NS].low);
}

static void add_stacked_time(struct row_reader *reader, const struct row *row)
{
    wide_add(&reader->rollup->stacked[key_site(row->key)], row_total(row, UINT64_MAX));
}

/* Other kinds, but for kernels' calls and ranges, are read later, only for listed items. */
static void (*const adders[ROW_KIND_COUNT])(struct row_reader *reader, const struct row *row) = {
    [ROW_FACTS] = add_facts,
    [ROW_THREAD_TIME] = add_thread_time,
    [ROW_SITE] = add_site,
    [ROW_SITE_TOTAL] = add_site_total,
    [ROW_THREAD_COUNTER] = add_thread_counter,
    [ROW_JOB_COUNTER] = add_job_counter,
    [ROW_STATED_SPREAD] = add_stated_spread,
    [ROW_STACKED_TIME] = add_stacked_time,
};

/* Leaves the lanes of workers, since a helper's sleep holds nobody up. */
static void count_sleep(struct row_reader *reader, struct row *row, uint32_t leader)
{
    struct rollup *rollup = reader->rollup;
    const struct thread_figures *threads =
        rollup->threads.items + reader->node->first_thread + (size_t)key_block(row->key) * LANE_COUNT;
    enum category category = rollup->job->catalog.sites.items[leader]->category;
    each_lane (lane, row->mask)
        row->mask &= ~((uint64_t)!thread_counts(&threads[lane], class_asleep_in(category)) << lane);
    double asleep = wide_to_double(row_total(row, UINT64_MAX));
    struct site_figures *site = row->mask ? sites_open(rollup, leader) : NULL;
    rollup->asleep_categories[category] += asleep;
    if (site)
        site->asleep += asleep;
}

/* Holds back the row of a call site, since a spread needs each thread's sum over the site's group, on the CPU and
 * asleep. */
static bool add_to_call_group(struct row_reader *reader, struct row *row)
{
    const struct rollup *rollup = reader->rollup;
    enum row_kind kind = key_kind(row->key);
    if (kind != ROW_SITE && kind != ROW_SITE_TOTAL && kind != ROW_ASLEEP)
        return false;
    uint32_t site = key_site(row->key), leader = map_get(&rollup->call_groups, site);
    if (leader == MAP_ABSENT &&
        !(rollup->job->facts.has_off_cpu && rollup->job->catalog.sites.items[site]->kind == SITE_CALL))
        return false;
    leader = leader == MAP_ABSENT ? site : leader;
    if (kind == ROW_ASLEEP)
        count_sleep(reader, row, leader);
    uint64_t key = row_key(kind == ROW_ASLEEP ? ROW_SITE : kind, leader, 0, key_block(row->key));
    if (row->mask && !keyed_find(&reader->call_rows, key))
        row_begin(keyed_add(&reader->call_rows, key), key, 1);
    struct row *sum = keyed_find(&reader->call_rows, key);
    each_lane (lane, kind != ROW_SITE_TOTAL || key == row->key ? row->mask : row->mask & 1U << TOTAL_WEIGHT)
        row_add_wide(sum, lane, row_at(row, lane));
    return true;
}

static int compare_keys(const void *left, const void *right)
{
    return ORDER(((const struct row *)left)->key, ((const struct row *)right)->key);
}

static void read_row(struct row_reader *reader)
{
    struct rollup *rollup = reader->rollup;
    uint64_t key = reader->merge.key;
    enum row_kind kind = key_kind(key);
    reader->node->row_kinds |= 1U << kind;
    if (kind == ROW_SITE_COUNTER && !rollup_is_by_thread(rollup)) {
        struct site_figures *site = sites_open(rollup, key_site(key));
        if (site)
            site->has_records = true;
    }
    if ((kind == ROW_KERNEL || kind == ROW_KERNEL_RANGE) &&
        rollup->devices.items[reader->node->first_device + key_device(key)].shown)
        (kind == ROW_KERNEL ? add_kernel : add_kernel_range)(reader, key);
    void (*add)(struct row_reader *, const struct row *) = adders[kind];
    if ((!add && kind != ROW_ASLEEP) || kind == (rollup_is_by_thread(rollup) ? ROW_JOB_COUNTER : ROW_THREAD_COUNTER))
        return;
    struct row row;
    merge_unpack(&reader->merge, &row);
    if (key_rules(key)->by_thread)
        row.mask &= reader->shown_masks.items[key_block(key)];
    if (row.mask && !(rollup->job->catalog.has_call_sites && add_to_call_group(reader, &row)) && add)
        add(reader, &row);
}

/* Adds the weight of summary records, which is on no thread. */
static void add_unthreaded(struct row_reader *reader)
{
    struct wide *rest = reader->site_classes;
    for (size_t class = 0; class < USAGE_CLASS_COUNT; class ++)
        rest[class] = wide_difference(rest[class], reader->threaded_classes[class]);
    usage_add(&reader->node->usage, usage_of(rest));
}

void rows_read(struct row_reader *reader, struct node_figures *node)
{
    struct rollup *rollup = reader->rollup;
    size_t thread_count = node->node->threads.count;
    reader->node = node;
    memset(reader->site_classes, 0, sizeof reader->site_classes);
    memset(reader->threaded_classes, 0, sizeof reader->threaded_classes);
    reader->thread_classes.count = reader->shown_masks.count = reader->place_sums.count = 0;
    if (node->has_successors)
        array_extend(rollup->budget, &reader->place_sums, thread_count);
    array_extend(rollup->budget, &reader->thread_classes, thread_count * USAGE_CLASS_COUNT);
    array_extend(rollup->budget, &reader->inverse_totals, thread_count);
    array_extend(rollup->budget, &reader->shown_masks, thread_count / LANE_COUNT + 1);
    const struct thread_figures *threads = rollup->threads.items + node->first_thread;
    for (size_t first = 0; first < thread_count; first += LANE_COUNT) {
        uint64_t mask = 0;
        for (size_t lane = 0; lane < MIN(thread_count - first, LANE_COUNT); lane++)
            mask |= (uint64_t)threads[first + lane].shown << lane;
        reader->shown_masks.items[first / LANE_COUNT] = mask;
    }

    bool more = merge_next(&reader->merge);
    for (; more && key_kind(reader->merge.key) <= ROW_THREAD_TIME; more = merge_next(&reader->merge))
        read_row(reader);
    sum_threads(reader);
    for (; more; more = merge_next(&reader->merge))
        read_row(reader);
    if (reader->call_rows.count) {
        if (node->has_successors)
            array_sort(&reader->call_rows, compare_keys);
        array_each (row, &reader->call_rows)
            adders[key_kind(row->key)](reader, row);
        keyed_free(&reader->call_rows);
    }
    if ((node->row_kinds & 1U << ROW_SITE_TOTAL) && !rollup_is_by_thread(rollup))
        add_unthreaded(reader);
}

void row_reader_free(struct row_reader *reader)
{
    struct budget *budget = reader->rollup->budget;
    merge_free(&reader->merge);
    array_free(budget, &reader->thread_classes);
    array_free(budget, &reader->inverse_totals);
    array_free(budget, &reader->shown_masks);
    array_free(budget, &reader->place_sums);
}
