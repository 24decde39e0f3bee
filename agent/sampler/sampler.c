#include "agent/sampler/sampler.h"

#include <errno.h>
#include <signal.h>

#include "agent/sampler/accounts.h"
#include "base/clock.h"

/* Without samples, a thread's time is known only up to its last poll. */
#define UNSAMPLED_INTERVAL_NS (200 * MILLISECOND_NS)
#define SETTLE_INTERVAL_NS (5 * SECOND_NS)

/* A sample that waits for its function's name. */
struct hit {
    struct task *task;
    struct module *module; /* NULL if the address is in none */
    uint64_t offset;
    uint32_t cpu;
};

struct sampler {
    struct budget *budget;
    struct naming *naming;
    struct tasks tasks;
    struct accounts accounts;
    ARRAY(struct hit) hits;
    int64_t settled_ns;
};

struct sampler *sampler_create(struct budget *budget, struct batcher *batcher, const char *node, unsigned hz)
{
    struct sampler *sampler = budget_alloc(budget, sizeof *sampler);
    sampler->budget = budget;
    sampler->naming = naming_create(budget);
    sampler->tasks = (struct tasks){.budget = budget,
                                    .rings = rings_create(budget),
                                    .modules = modules_create(budget, sampler->naming),
                                    .period_ns = (uint64_t)SECOND_NS / hz,
                                    .task_places.budget = budget,
                                    .process_places.budget = budget};
    sampler->accounts = (struct accounts){.tasks = &sampler->tasks, .batcher = batcher, .node = node};
    accounts_open(&sampler->accounts);
    sampler->settled_ns = clock_monotonic_ns();
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    struct tasks *tasks = &sampler->tasks;
    while (tasks->watches.count)
        sampler_unwatch(sampler, tasks->watches.items[0]);
    accounts_close(&sampler->accounts);
    array_free(sampler->budget, &sampler->hits);
    array_free(sampler->budget, &tasks->watches);
    array_free(sampler->budget, &tasks->all);
    array_free(sampler->budget, &tasks->processes);
    map_free(&tasks->task_places);
    map_free(&tasks->process_places);
    modules_destroy(tasks->modules);
    rings_destroy(tasks->rings);
    naming_destroy(sampler->naming);
    budget_free(sampler->budget, sampler);
}

static void take_event(void *context, const struct event *event)
{
    struct sampler *sampler = context;
    if (event->kind == EVENT_LOST) {
        batcher_add_loss(sampler->accounts.batcher, LOSS_LOST,
                         "the kernel's ring of samples overflowed; lower --hz, or leave the agent some CPU",
                         event->lost_count);
        return;
    }
    struct task *task = tasks_apply(&sampler->tasks, event);
    if (!task || event->kind != EVENT_SAMPLE)
        return;
    struct hit hit = {.task = task, .cpu = event->cpu};
    const struct mapping *mapping = tasks_find_mapping(&sampler->tasks, task->process, event);
    if (mapping) {
        hit.module = mapping->module;
        hit.offset = event->address - mapping->start + mapping->offset;
        module_hold(hit.module);
        module_want(sampler->tasks.modules, hit.module, event->pid, hit.offset);
    }
    *array_push(sampler->budget, &sampler->hits) = hit;
}

static void record_hit(struct sampler *sampler, const struct hit *hit)
{
    struct batcher *batcher = sampler->accounts.batcher;
    struct thread_record record = {.has_cpu = true, .cpu = hit->cpu, .weight = sampler->tasks.period_ns};
    record.thread = accounts_announce(&sampler->accounts, hit->task);
    record.site = module_site(sampler->tasks.modules, hit->module, hit->offset, batcher);
    batcher_add_thread(batcher, &record);
    hit->task->sampled_ns += record.weight;
    hit->task->process->watch->counted_ns += record.weight;
    if (hit->module)
        module_release(hit->module);
}

/* Those of `ending` go whether they have ended or not. It may be NULL. */
static void remove_ended_tasks(struct sampler *sampler, const struct watch *ending)
{
    for (size_t place = sampler->tasks.all.count; place-- > 0;) {
        struct task *task = sampler->tasks.all.items[place];
        task->has_ended |= task->process->watch == ending;
        if (task->has_ended) {
            accounts_retire(&sampler->accounts, task);
            tasks_remove(&sampler->tasks, place);
        }
    }
}

void sampler_drain(struct sampler *sampler)
{
    rings_drain(sampler->tasks.rings, take_event, sampler);
    modules_resolve(sampler->tasks.modules);
    array_each (hit, &sampler->hits)
        record_hit(sampler, hit);
    sampler->hits.count = 0;
    remove_ended_tasks(sampler, NULL);
    modules_tidy(sampler->tasks.modules);
}

static void select_job(struct sampler *sampler, const struct watch *watch)
{
    batcher_select(sampler->accounts.batcher, text_of(watch->job), text_of(sampler->accounts.node));
}

void sampler_update(struct sampler *sampler)
{
    sampler_drain(sampler);
    accounts_poll(&sampler->accounts);
    int64_t now_ns = clock_monotonic_ns();
    bool is_time_to_settle = now_ns - sampler->settled_ns >= SETTLE_INTERVAL_NS;
    if (is_time_to_settle)
        sampler->settled_ns = now_ns;
    array_each (watch, &sampler->tasks.watches) {
        select_job(sampler, *watch); /* an idle second is covered too */
        if (is_time_to_settle && (*watch)->has_lost_tasks)
            accounts_settle(&sampler->accounts, *watch, false);
    }
}

static int check_process(uint32_t pid, struct error *error)
{
    struct task_status status;
    if (!procfs_read_status(pid, 0, &status) || (status.has_ended && status.thread_count <= 1))
        return error_set(error, ESRCH, "there is no process %u on this node", pid);
    if (kill((pid_t)pid, 0) < 0 && errno == EPERM)
        return error_set(error, EPERM, "process %u belongs to another user", pid);
    return 0;
}

struct watch *sampler_watch(struct sampler *sampler, uint32_t pid, const char *job, struct error *error)
{
    *error->text = '\0';
    if (check_process(pid, error) < 0)
        return NULL;
    struct tasks *tasks = &sampler->tasks;
    sampler_drain(sampler);
    tasks_end_process(tasks, pid);

    struct watch *watch = budget_alloc(sampler->budget, sizeof *watch);
    *watch = (struct watch){.pid = pid, .job = text_copy(sampler->budget, text_of(job)), .is_sampled = true};
    *array_push(sampler->budget, &tasks->watches) = watch;
    int status = tasks_discover(tasks, watch, pid);
    if (status < 0)
        probe_explain(status, error);
    watch->is_sampled = watch->probe != NULL;

    /* Threads that started meanwhile have a record of that, unless their parent had no probe yet. */
    sampler_drain(sampler);
    tasks_discover(tasks, watch, pid);
    accounts_begin_watch(&sampler->accounts, watch);

    bool is_job_sampled = true;
    array_each (other, &tasks->watches)
        is_job_sampled &= (*other)->is_sampled || strcmp((*other)->job, job) != 0;
    select_job(sampler, watch);
    batcher_describe_run(
        sampler->accounts.batcher,
        &(struct run_facts){.sample_weight = is_job_sampled ? tasks->period_ns : 0, .cpu_time_only = !is_job_sampled});
    return watch;
}

void sampler_unwatch(struct sampler *sampler, struct watch *watch)
{
    struct tasks *tasks = &sampler->tasks;
    sampler_drain(sampler);
    select_job(sampler, watch);
    accounts_settle(&sampler->accounts, watch, true);
    remove_ended_tasks(sampler, watch);
    for (size_t i = 0; i < tasks->watches.count; i++)
        if (tasks->watches.items[i] == watch)
            tasks->watches.items[i] = tasks->watches.items[--tasks->watches.count];
    probe_release(watch->probe);
    budget_free(sampler->budget, watch->job);
    budget_free(sampler->budget, watch);
}

bool watch_is_over(const struct watch *watch)
{
    return watch->task_count == 0;
}

int64_t sampler_interval_ns(const struct sampler *sampler)
{
    array_each (watch, &sampler->tasks.watches)
        if (!(*watch)->is_sampled)
            return UNSAMPLED_INTERVAL_NS;
    return SECOND_NS;
}

int sampler_descriptor(const struct sampler *sampler)
{
    return rings_descriptor(sampler->tasks.rings);
}
