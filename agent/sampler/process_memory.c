/* The memory of a job's processes, ranks and node.
 *
 * A resident size is cheap to read, but counts a shared page for each process that has it. So a sum is made of the
 * processes' shares, which are read seldom, and of how their own anonymous memory has changed since. */
#include "agent/sampler/process_watch.h"

#define REFRESH_NS (2 * GAUGE_HOLD_NS / 3)
#define SETTLED_SHARES_NS (120 * SECOND_NS)
#define SHARE_READING_MAX_NS (5 * MILLISECOND_NS) /* in one update, or else one process */

enum { POLLS_MAX = 256, SENT_CHANGE_DIVISOR = 512, SHARED_CHANGE_DIVISOR = 32 };

static const struct rest share_rest = {.factor = 500};

/* What this update has read of the limits that processes have in common. */
struct common_limits {
    struct limit node, of_cgroup;
    const char *cgroup;
};

static bool differ(uint64_t one, uint64_t other, uint64_t divisor)
{
    return MAX(one, other) - MIN(one, other) > other / divisor;
}

/* If it is, it is taken to be sent. */
static bool is_due(struct sent_gauge *sent, uint64_t value, int64_t now_ns)
{
    if (sent->time_ns && now_ns - sent->time_ns < REFRESH_NS && !differ(value, sent->value, SENT_CHANGE_DIVISOR))
        return false;
    *sent = (struct sent_gauge){value, now_ns};
    return true;
}

static struct limit common_limit(struct common_limits *limits, const char *cgroup)
{
    if (!limits->node.kind)
        limits->node = memory_read_node_limit();
    if (cgroup && !(limits->cgroup && strcmp(cgroup, limits->cgroup) == 0)) {
        limits->cgroup = cgroup;
        limits->of_cgroup = cgroup_read_limit(cgroup);
    }
    return cgroup ? nearer_limit(limits->node, limits->of_cgroup) : limits->node;
}

static void poll_process(const struct process_watch *watch, struct watched_process *process,
                         struct common_limits *limits, int64_t now_ns)
{
    uint32_t pid = process->facts.pid;
    struct memory_use use;
    if (!process->generation || !memory_read_use(pid, &use))
        return;
    process->use = use;
    if (!is_due(&process->sent, use.resident, now_ns))
        return;
    uint64_t peak = memory_read_peak(pid);
    process->limit = nearer_limit(memory_read_rlimit(pid, &use), common_limit(limits, process->cgroup));
    batcher_add_reading(watch->stats->batcher, &(struct reading){GAUGE_PROCESS_MEMORY, pid, use.resident,
                                                                 peak > process->peak ? peak : 0, process->limit});
    process->peak = MAX(process->peak, peak);
}

static bool is_alive(const struct watched_process *process)
{
    return !process->facts.end.kind && process->use.resident;
}

/* Anonymous memory is shared only after a fork. */
static bool has_outdated_shares(const struct process_watch *watch)
{
    uint64_t all = 0, change = 0;
    array_each (process, &watch->all) {
        const struct memory_use *then = &process->share.use, *now = &process->use;
        uint64_t shared_then = then->resident - then->anonymous, shared_now = now->resident - now->anonymous;
        all += now->resident;
        change += MAX(shared_then, shared_now) - MIN(shared_then, shared_now);
        change += is_alive(process) && !process->share.size ? now->resident : 0;
    }
    return change > all / SHARED_CHANGE_DIVISOR;
}

/* Shares also drift, as pages are copied after a fork, or as those who had a part in them end. */
static bool may_have_drifted(const struct process_watch *watch)
{
    size_t alive_count = 0;
    bool has_fork = false;
    array_each (process, &watch->all) {
        const struct process *tracked = tasks_find_process(watch->stats->tasks, process->facts.pid);
        alive_count += is_alive(process) && process->share.size;
        has_fork |= is_alive(process) && (!tracked || tracked->is_forked || !process->share.size);
    }
    return has_fork || alive_count != watch->shared_count;
}

/* A round may take many updates. Its shares count only once it is whole, since they add up only if read together. */
static void read_shares(struct process_watch *watch, int64_t now_ns)
{
    if (now_ns < throttle_due_ns(watch->share_throttle, share_rest))
        return;
    int64_t age_ns = now_ns - watch->shares_read_ns;
    if (!watch->next_shared && !has_outdated_shares(watch) &&
        (age_ns < REFRESH_NS || (age_ns < SETTLED_SHARES_NS && !may_have_drifted(watch))))
        return;
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), cost_ns = 0;
    for (; watch->next_shared < watch->all.count && cost_ns < SHARE_READING_MAX_NS; watch->next_shared++) {
        struct watched_process *process = &watch->all.items[watch->next_shared];
        if (is_alive(process) && memory_read_use(process->facts.pid, &process->next_share.use))
            process->next_share.size = memory_read_share(process->facts.pid);
        cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    watch->share_throttle = (struct throttle){now_ns, cost_ns};
    if (watch->next_shared < watch->all.count)
        return;
    watch->shared_count = 0;
    array_each (process, &watch->all) {
        process->share = process->next_share;
        watch->shared_count += is_alive(process) && process->share.size;
    }
    watch->next_shared = 0;
    watch->shares_read_ns = now_ns;
}

/* Until its share is read, a process counts with what is surely its own. */
static uint64_t share_of(const struct process_watch *watch, const struct watched_process *process)
{
    if (process->share.size)
        return excess(process->share.size + process->use.anonymous, process->share.use.anonymous);
    const struct process *tracked = tasks_find_process(watch->stats->tasks, process->facts.pid);
    return tracked && tracked->is_forked ? 0 : process->use.anonymous;
}

struct total {
    uint64_t shares, largest;
    size_t count;
    struct watched_process *first;
};

static void total_add(struct total *total, struct watched_process *process, uint64_t share)
{
    total->shares += share;
    total->largest = MAX(total->largest, process->use.resident);
    total->first = total->count++ ? total->first : process;
}

static void send_totals(struct process_watch *watch, struct common_limits *limits, int64_t now_ns)
{
    KEYED(struct total) ranks = {.indices.budget = watch->all.indices.budget};
    struct total node = {0};
    array_each (process, &watch->all) {
        if (!is_alive(process))
            continue;
        total_add(&node, process, share_of(watch, process));
        if (!process->facts.has_rank)
            continue;
        struct total *rank = keyed_find(&ranks, process->facts.rank);
        if (!rank)
            *(rank = keyed_add(&ranks, process->facts.rank)) = (struct total){0};
        total_add(rank, process, share_of(watch, process));
    }
    array_each (rank, &ranks) {
        struct reading reading = {GAUGE_RANK_MEMORY, rank->first->facts.rank, MAX(rank->shares, rank->largest)};
        if ((rank->count > 1 || rank->first->sent_of_rank.time_ns) &&
            is_due(&rank->first->sent_of_rank, reading.value, now_ns))
            batcher_add_reading(watch->stats->batcher, &reading);
    }
    keyed_free(&ranks);
    uint64_t size = MAX(node.shares, node.largest);
    if (node.count && is_due(&watch->sent_of_node, size, now_ns))
        batcher_add_reading(
            watch->stats->batcher,
            &(struct reading){GAUGE_NODE_MEMORY, 0, size, .limit = common_limit(limits, node.first->cgroup)});
}

/* Beside a shell or a small launcher, the largest process's own size is near enough to the sum. */
static bool has_much_to_share(const struct process_watch *watch)
{
    uint64_t all = 0, largest = 0;
    array_each (process, &watch->all) {
        uint64_t size = is_alive(process) ? process->use.resident : 0;
        all += size;
        largest = MAX(largest, size);
    }
    return all - largest > all / SHARED_CHANGE_DIVISOR || watch->shared_count;
}

void process_memory_update(struct process_watch *watch, int64_t now_ns)
{
    struct common_limits limits = {0};
    proc_stats_select_job(watch->stats);
    for (size_t turn = 0; turn < MIN(watch->all.count, POLLS_MAX); turn++) {
        struct watched_process *process = &watch->all.items[watch->next_turn++ % watch->all.count];
        if (!process->facts.end.kind)
            poll_process(watch, process, &limits, now_ns);
    }
    if (has_much_to_share(watch))
        read_shares(watch, now_ns);
    send_totals(watch, &limits, now_ns);
}
