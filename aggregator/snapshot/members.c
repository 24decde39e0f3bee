/* The lists of threads, ranks, nodes and devices. */
#include "aggregator/snapshot/writer.h"

struct member_list {
    const char *name;
    size_t count;
    bool has_counters;
    enum owner_kind owner;
    /* Negative for a member that is not listed. */
    double (*score)(const struct rollup *rollup, size_t index);
    void (*pack)(struct job_writer *writer, size_t index, const struct counter_sums *counters);
    int (*order)(const void *left, const void *right, void *rollup); /* of those listed; NULL for by score */
};

static void pack_list(struct job_writer *writer, const struct member_list *list)
{
    const struct rollup *rollup = writer->rollup;
    writer_open_list(writer, list->name);
    struct ranking ranking = {rollup->budget, .limit = writer_row_limit(writer)};
    for (size_t index = 0; index < list->count; index++) {
        double score = list->score(rollup, index);
        if (score >= 0)
            ranking_offer(&ranking, score, index);
    }
    ranking_sort(&ranking);
    if (list->order && ranking.best.count)
        qsort_r(ranking.best.items, ranking.best.count, sizeof *ranking.best.items, list->order, (void *)rollup);

    struct counter_table counters = {rollup, .kind = list->owner};
    array_each (ranked, &ranking.best)
        counter_table_add(&counters, ranked->number);
    size_t row = 0;
    for (; row < ranking.best.count && writer_has_room(writer); row++) {
        pack_map(writer->packer, NULL);
        list->pack(writer, (size_t)ranking.best.items[row].number,
                   list->has_counters ? counter_table_at(&counters, row) : NULL);
        pack_end(writer->packer);
    }
    writer_close_list(writer, ranking.offered - row);
    ranking_free(&ranking);
    counter_table_free(&counters);
}

static double thread_score(const struct rollup *rollup, size_t index)
{
    const struct thread_figures *thread = &rollup->threads.items[index];
    return thread->shown ? wide_to_double(thread->usage.useful) : -1;
}

static void pack_thread(struct job_writer *writer, size_t index, const struct counter_sums *counters)
{
    const struct rollup *rollup = writer->rollup;
    const struct thread_figures *thread = &rollup->threads.items[index];
    writer_thread_identity(writer, index);
    pack_bool(writer->packer, "worker", thread->worker);
    writer_usage(writer, thread->usage);
    pack_double(writer->packer, "share_pct", percent_of(thread->usage.weight, rollup->usage.weight));
    pack_double(writer->packer, "load", thread_load(rollup, thread) / peers_mean(&rollup->among_threads));
    cpu_counters_pack(writer, counters, NULL, thread->usage.weight);
}

/* Ranks and nodes are ordered by load, or by GPU time if the job has no CPU time. */
static double load_or_gpu(double load, struct wide gpu_ns, const struct peers *peers)
{
    return peers->sum > 0 ? fmax(load, 0) : wide_to_double(gpu_ns);
}

static double rank_score(const struct rollup *rollup, size_t index)
{
    const struct rank_figures *rank = &rollup->ranks.items[index];
    return load_or_gpu(rank_load(rollup, rank), rank->gpu_ns, &rollup->among_ranks);
}

static void pack_rank(struct job_writer *writer, size_t index, const struct counter_sums *counters)
{
    (void)counters;
    const struct rollup *rollup = writer->rollup;
    const struct rank_figures *rank = &rollup->ranks.items[index];
    writer_rank(writer, true, rank->rank);
    pack_string(writer->packer, "node", rollup->nodes.items[rank->node].node->name);
    pack_uint(writer->packer, "threads", rank->workers);
    writer_usage(writer, rank->usage);
    pack_wide(writer->packer, "gpu_ns", rank->gpu_ns);
    pack_double(writer->packer, "load", rank_load(rollup, rank) / peers_mean(&rollup->among_ranks));
}

static double node_score(const struct rollup *rollup, size_t index)
{
    const struct node_figures *node = &rollup->nodes.items[index];
    return load_or_gpu(node_load(node), node->gpu_ns, &rollup->among_nodes);
}

static void pack_node(struct job_writer *writer, size_t index, const struct counter_sums *counters)
{
    (void)counters;
    const struct rollup *rollup = writer->rollup;
    const struct node_figures *node = &rollup->nodes.items[index];
    pack_string(writer->packer, "name", node->node->name);
    pack_string(writer->packer, "state", agent_state_names[node->node->state]);
    pack_uint(writer->packer, "threads", node->workers);
    writer_usage(writer, node->usage);
    pack_wide(writer->packer, "gpu_ns", node->gpu_ns);
    pack_rounded(writer->packer, "covered_ns",
                 node->node->covered_until_ns == NEVER_NS ? NAN : (double)node->covered_ns);
    pack_bool(writer->packer, "incomplete", node->incomplete);
    pack_double(writer->packer, "share_pct", percent_of(node->usage.weight, rollup->usage.weight));
    pack_double(writer->packer, "load", node_load(node) / peers_mean(&rollup->among_threads));
}

static double device_score(const struct rollup *rollup, size_t index)
{
    const struct device_figures *device = &rollup->devices.items[index];
    return device->shown ? wide_to_double(device->work.usage.useful) : -1;
}

static const char *device_node_name(const struct rollup *rollup, size_t index)
{
    return rollup->nodes.items[rollup->devices.items[index].node].node->name;
}

static int by_node_and_name(const void *left, const void *right, void *rollup)
{
    size_t a = (size_t)((const struct ranked *)left)->number, b = (size_t)((const struct ranked *)right)->number;
    int order = strverscmp(device_node_name(rollup, a), device_node_name(rollup, b));
    return order ? order : strverscmp(rollup_device(rollup, a)->name, rollup_device(rollup, b)->name);
}

static void pack_device(struct job_writer *writer, size_t index, const struct counter_sums *counters)
{
    const struct rollup *rollup = writer->rollup;
    struct packer *packer = writer->packer;
    const struct device_figures *device = &rollup->devices.items[index];
    const struct device_entry *entry = rollup_device(rollup, index);
    pack_string(packer, "node", device_node_name(rollup, index));
    pack_string(packer, "device", entry->name);
    writer_rank(writer, entry->has_rank, entry->rank);
    pack_wide(packer, "calls", device->work.calls);
    writer_gpu_time(writer, "time_ns", &device->work, device->work.usage.weight);
    if (!rollup->is_focused) {
        writer_gpu_time(writer, "useful_ns", &device->work, device->work.usage.useful);
        writer_gpu_time(writer, "wait_ns", &device->work, usage_wait(device->work.usage));
    }
    pack_double(packer, "load", device_load(rollup, device) / peers_mean(&rollup->among_devices));
    gpu_counters_pack(writer, counters, &device->work);
}

void members_pack(struct job_writer *writer)
{
    const struct rollup *rollup = writer->rollup;
    const struct member_list lists[] = {
        {"devices", rollup->devices.count, true, OWNER_DEVICE, device_score, pack_device, by_node_and_name},
        {"threads", rollup->threads.count, true, OWNER_THREAD, thread_score, pack_thread, NULL},
        {"ranks", rollup->ranks.count, .score = rank_score, .pack = pack_rank},
        {"nodes", rollup->nodes.count, .score = node_score, .pack = pack_node},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        pack_list(writer, &lists[i]);
}
