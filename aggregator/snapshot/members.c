/* The lists of those who do the work: threads, ranks, nodes and devices. */
#include "aggregator/snapshot/page.h"

struct member_list {
    const char *name;
    bool has_counters;
    enum owner_kind owner;
    /* Negative for a member that is not listed. */
    double (*score)(const struct rollup *rollup, size_t place);
    void (*pack)(struct page *page, size_t place, const struct counter_sums *counters);
    int (*order)(const void *left, const void *right, void *rollup); /* of those listed; NULL for by score */
};

static void pack_list(struct page *page, const struct member_list *list, size_t count)
{
    const struct rollup *rollup = page->rollup;
    page_open_list(page, list->name);
    struct ranking ranking = {rollup->budget, .limit = page_row_limit(page)};
    for (size_t place = 0; place < count; place++) {
        double score = list->score(rollup, place);
        if (score >= 0)
            ranking_offer(&ranking, score, place);
    }
    ranking_sort(&ranking);
    if (list->order && ranking.best.count)
        qsort_r(ranking.best.items, ranking.best.count, sizeof *ranking.best.items, list->order, (void *)rollup);

    struct counter_table counters = {rollup, .kind = list->owner};
    array_each (ranked, &ranking.best)
        counter_table_add(&counters, ranked->number);
    size_t row = 0;
    for (; row < ranking.best.count && page_has_room(page); row++) {
        pack_map(page->packer, NULL);
        list->pack(page, (size_t)ranking.best.items[row].number,
                   list->has_counters ? counter_table_at(&counters, row) : NULL);
        pack_end(page->packer);
    }
    page_close_list(page, ranking.offered - row);
    ranking_free(&ranking);
    counter_table_free(&counters);
}

static double thread_score(const struct rollup *rollup, size_t place)
{
    const struct thread_figures *thread = &rollup->threads.items[place];
    return thread->shown ? wide_to_double(thread->usage.useful) : -1;
}

static void pack_thread(struct page *page, size_t place, const struct counter_sums *counters)
{
    const struct rollup *rollup = page->rollup;
    const struct thread_figures *thread = &rollup->threads.items[place];
    page_thread_identity(page, place);
    pack_bool(page->packer, "worker", thread->worker);
    page_usage(page, thread->usage);
    pack_double(page->packer, "share_pct", percent_of(thread->usage.weight, rollup->usage.weight));
    pack_double(page->packer, "load", thread_load(rollup, thread) / peers_mean(&rollup->among_threads));
    cpu_counters_pack(page, counters, NULL, thread->usage.weight);
}

void threads_pack(struct page *page)
{
    static const struct member_list list = {"threads", true, OWNER_THREAD, thread_score, pack_thread, NULL};
    pack_list(page, &list, page->rollup->threads.count);
}

/* GPU time, where there is no CPU time to go by. */
static double load_or_gpu(double load, struct wide gpu_ns, const struct peers *peers)
{
    return peers->sum > 0 ? fmax(load, 0) : wide_to_double(gpu_ns);
}

static double rank_score(const struct rollup *rollup, size_t place)
{
    const struct rank_figures *rank = &rollup->ranks.items[place];
    return load_or_gpu(rank_load(rollup, rank), rank->gpu_ns, &rollup->among_ranks);
}

static void pack_rank(struct page *page, size_t place, const struct counter_sums *counters)
{
    (void)counters;
    const struct rollup *rollup = page->rollup;
    const struct rank_figures *rank = &rollup->ranks.items[place];
    page_rank(page, true, rank->rank);
    pack_string(page->packer, "node", rollup->nodes.items[rank->node].node->name);
    pack_uint(page->packer, "threads", rank->workers);
    page_usage(page, rank->usage);
    pack_wide(page->packer, "gpu_ns", rank->gpu_ns);
    pack_double(page->packer, "load", rank_load(rollup, rank) / peers_mean(&rollup->among_ranks));
}

void ranks_pack(struct page *page)
{
    static const struct member_list list = {"ranks", .score = rank_score, .pack = pack_rank};
    pack_list(page, &list, page->rollup->ranks.count);
}

static double node_score(const struct rollup *rollup, size_t place)
{
    const struct node_figures *node = &rollup->nodes.items[place];
    return load_or_gpu(node_load(node), node->gpu_ns, &rollup->among_nodes);
}

static void pack_node(struct page *page, size_t place, const struct counter_sums *counters)
{
    (void)counters;
    const struct rollup *rollup = page->rollup;
    const struct node_figures *node = &rollup->nodes.items[place];
    pack_string(page->packer, "name", node->node->name);
    pack_string(page->packer, "state", agent_state_names[node->node->state]);
    pack_uint(page->packer, "threads", node->workers);
    page_usage(page, node->usage);
    pack_wide(page->packer, "gpu_ns", node->gpu_ns);
    pack_rounded(page->packer, "covered_ns", node->node->covered_until_ns == NEVER_NS ? NAN : (double)node->covered_ns);
    pack_bool(page->packer, "incomplete", node->incomplete);
    pack_double(page->packer, "share_pct", percent_of(node->usage.weight, rollup->usage.weight));
    pack_double(page->packer, "load", node_load(node) / peers_mean(&rollup->among_threads));
}

void nodes_pack(struct page *page)
{
    static const struct member_list list = {"nodes", .score = node_score, .pack = pack_node};
    pack_list(page, &list, page->rollup->nodes.count);
}

static double device_score(const struct rollup *rollup, size_t place)
{
    const struct device_figures *device = &rollup->devices.items[place];
    return device->shown ? wide_to_double(device->work.usage.useful) : -1;
}

static const char *device_node_name(const struct rollup *rollup, size_t place)
{
    return rollup->nodes.items[rollup->devices.items[place].node].node->name;
}

static int by_node_and_name(const void *left, const void *right, void *rollup)
{
    size_t a = (size_t)((const struct ranked *)left)->number, b = (size_t)((const struct ranked *)right)->number;
    int order = strverscmp(device_node_name(rollup, a), device_node_name(rollup, b));
    return order ? order : strverscmp(rollup_device(rollup, a)->name, rollup_device(rollup, b)->name);
}

static void pack_device(struct page *page, size_t place, const struct counter_sums *counters)
{
    const struct rollup *rollup = page->rollup;
    struct packer *packer = page->packer;
    const struct device_figures *device = &rollup->devices.items[place];
    const struct device_entry *entry = rollup_device(rollup, place);
    pack_string(packer, "node", device_node_name(rollup, place));
    pack_string(packer, "device", entry->name);
    page_rank(page, entry->has_rank, entry->rank);
    pack_wide(packer, "calls", device->work.calls);
    page_gpu_time(page, "time_ns", &device->work, device->work.usage.weight);
    if (!rollup->is_focused) {
        page_gpu_time(page, "useful_ns", &device->work, device->work.usage.useful);
        page_gpu_time(page, "wait_ns", &device->work, usage_wait(device->work.usage));
    }
    pack_double(packer, "load", device_load(rollup, device) / peers_mean(&rollup->among_devices));
    gpu_counters_pack(page, counters, &device->work);
}

void devices_pack(struct page *page)
{
    static const struct member_list list = {"devices", true, OWNER_DEVICE, device_score, pack_device, by_node_and_name};
    pack_list(page, &list, page->rollup->devices.count);
}
