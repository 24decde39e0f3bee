#include "agent/sampler/sampler.h"

#include "agent/host/topology.h"
#include "agent/sampler/counting.h"
#include "agent/sampler/hot_loops.h"
#include "agent/sampler/look_timer.h"
#include "base/clock.h"

/* Without samples, a thread's time is known only up to its last poll. */
#define UNSAMPLED_INTERVAL_NS (200 * MILLISECOND_NS)
#define SETTLE_INTERVAL_NS (5 * SECOND_NS)

/* At the end, for the loops of functions that have only just turned hot. */
#define LOOPS_PATIENCE_NS (2 * SECOND_NS)
#define HURRIED_LOOPS_PATIENCE_NS (50 * MILLISECOND_NS)

/* A sample that waits for its function's name. */
struct hit {
    struct task *task;
    struct module *module; /* NULL if the address is in none */
    uint64_t offset;
    int64_t time_ns;
    uint32_t cpu;
    bool is_counter;
    enum sample_span span;
    struct counter_sample counter;
};

struct sampler {
    struct budget *budget;
    struct naming *naming;
    struct tasks tasks;
    struct accounts accounts;
    struct taps *taps;
    struct sampler_outlet outlet;
    struct hot_loops *loops; /* NULL if they are not wanted */
    bool is_hurried;
    ARRAY(struct hit) hits;
    struct look_timer look_timer;
    int64_t settled_ns;
    struct buffer missing_events;
    bool has_topology;
    bool is_cpu_time_only; /* a watch has had no samples, or none for most of its time */
};

static void place_cpu(void *batcher, const struct cpu_place *place)
{
    batcher_place_cpu(batcher, place);
}

/* A thread that is not among the tasks has come and gone between two looks. */
static uint32_t announce_writer(void *context, struct thread *thread)
{
    struct sampler *sampler = context;
    struct tasks *tasks = &sampler->tasks;
    uint32_t task = map_get(&tasks->task_places, thread->tid), process = map_get(&tasks->process_places, thread->pid);
    uint32_t id = MAP_ABSENT;
    if (task != MAP_ABSENT)
        id = accounts_announce(&sampler->accounts, tasks->all.items[task]);
    if (process != MAP_ABSENT) {
        thread->has_rank = tasks->processes.items[process]->has_rank;
        thread->rank = tasks->processes.items[process]->rank;
    }
    thread->ended = true;
    return id != MAP_ABSENT ? id : batcher_thread(sampler->accounts.batcher, thread);
}

static bool make_room(void *context)
{
    const struct sampler *sampler = context;
    return sampler->outlet.flush(sampler->outlet.context);
}

struct sampler *sampler_create(struct budget *budget, struct batcher *batcher, const char *job, const char *node,
                               const struct sampler_options *options)
{
    struct sampler *sampler = budget_alloc(budget, sizeof *sampler);
    sampler->budget = sampler->missing_events.budget = budget;
    sampler->naming = naming_create(budget);
    sampler->tasks = (struct tasks){.budget = budget,
                                    .plan = {rings_create(budget), .period_ns = (uint64_t)(SECOND_NS / options->hz)},
                                    .modules = modules_create(budget, sampler->naming),
                                    .task_places.budget = budget,
                                    .process_places.budget = budget};
    counters_open(&sampler->tasks.counters, budget, options->events ? options->events : DEFAULT_EVENTS,
                  (unsigned)options->hz, &sampler->missing_events);
    if (!options->events)
        buffer_free(&sampler->missing_events);
    sampler->accounts = (struct accounts){
        .tasks = &sampler->tasks, .batcher = batcher, .job = job, .node = node, .workers = options->workers};
    accounts_open(&sampler->accounts);
    look_timer_open(&sampler->look_timer, sampler_descriptor(sampler));
    sampler->taps =
        taps_create(budget, sampler->naming, &(struct tap_host){batcher, announce_writer, make_room, sampler});
    if (HAVE_LOOPS && !options->no_loops)
        sampler->loops = hot_loops_create(budget, batcher, sampler->tasks.modules, &sampler->tasks.counters,
                                          sampler_descriptor(sampler));
    accounts_select_job(&sampler->accounts);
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
    taps_destroy(sampler->taps);
    if (sampler->loops)
        hot_loops_finish(sampler->loops, sampler->is_hurried ? HURRIED_LOOPS_PATIENCE_NS : LOOPS_PATIENCE_NS);
    hot_loops_destroy(sampler->loops);
    accounts_close(&sampler->accounts);
    look_timer_close(&sampler->look_timer);
    array_free(sampler->budget, &sampler->hits);
    array_free(sampler->budget, &tasks->watches);
    array_free(sampler->budget, &tasks->all);
    array_free(sampler->budget, &tasks->processes);
    map_free(&tasks->task_places);
    map_free(&tasks->process_places);
    modules_destroy(tasks->modules);
    rings_destroy(tasks->plan.rings);
    counters_close(&tasks->counters);
    buffer_free(&sampler->missing_events);
    naming_destroy(sampler->naming);
    budget_free(sampler->budget, sampler);
}

void sampler_hurry(struct sampler *sampler)
{
    sampler->is_hurried = true;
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
    if (task && event->kind == EVENT_EXIT)
        task->exited_ns = event->time_ns;
    if (!task || (event->kind != EVENT_SAMPLE && event->kind != EVENT_COUNTS))
        return;
    task->active_ns = event->time_ns;
    struct hit hit = {
        .task = task, .time_ns = event->time_ns, .cpu = event->cpu, .is_counter = event->kind == EVENT_COUNTS};
    if (hit.is_counter && (hit.span = thread_counters_weigh(task->counters, event, &hit.counter)) == SPAN_FOREIGN)
        return;
    const struct mapping *mapping = tasks_find_mapping(&sampler->tasks, task->process, event);
    if (mapping) {
        hit.module = mapping->module;
        hit.offset = event->address - mapping->start + mapping->offset;
        module_hold(hit.module);
        module_want(sampler->tasks.modules, hit.module, event->pid, hit.offset);
    }
    *array_push(sampler->budget, &sampler->hits) = hit;
}

/* Counts that cannot be put down to one site are the thread's alone. `loops` is NULL if they are to have no share. */
static void record_counts(struct sampler *sampler, const struct hit *hit, struct thread_record record,
                          struct hot_loops *loops)
{
    const struct counters *counters = &sampler->tasks.counters;
    struct batcher *batcher = sampler->accounts.batcher;
    bool is_clock = hit->counter.group == CLOCK_GROUP, has_site = hit->span == SPAN_ONE_PERIOD;
    uint64_t from_offset = 0;
    if (is_clock) {
        struct counted_location location = {true, hit->counter.core_kind, record.site, batcher_generation(batcher),
                                            hit->offset};
        has_site &= counting_stayed_in_site(hit->task, location, &from_offset);
        has_site &= counters->groups[CLOCK_GROUP].count > 1;
    }
    record.site = has_site ? record.site : SITE_NONE;
    counters_record(counters, &hit->counter, record, batcher);
    if (!has_site || !loops)
        return;
    if (!is_clock)
        hot_loops_add(loops, hit->module, hit->offset, (struct contribution){record.thread, true, hit->counter});
    else if ((record.site = hot_loops_find_common(loops, hit->module, from_offset, hit->offset)) != SITE_NONE)
        counters_record(counters, &hit->counter, record, batcher);
}

static void record_hit(struct sampler *sampler, const struct hit *hit)
{
    struct batcher *batcher = sampler->accounts.batcher;
    struct thread_record record = {.has_cpu = !hit->is_counter, .cpu = hit->cpu};
    record.weight = hit->is_counter ? 0 : sampler->tasks.plan.period_ns;
    uint32_t waiting_site;
    bool is_waiting = tap_waiting_site(hit->task->process->watch->tap, hit->task->tid, hit->time_ns, &waiting_site);
    record.thread = accounts_announce(&sampler->accounts, hit->task);
    struct code_kind kind = module_kind(hit->module, hit->offset);
    if (!accounts_take_polling(&sampler->accounts, hit->task, kind, record.weight, &record.site))
        record.site = module_site(sampler->tasks.modules, hit->module, hit->offset, batcher);
    bool is_moved = is_waiting && !category_is_waiting(batcher_site_category(batcher, record.site));
    if (is_moved)
        record.site = waiting_site;
    struct hot_loops *loops = is_moved ? NULL : sampler->loops;
    if (hit->is_counter) {
        record_counts(sampler, hit, record, loops);
    } else {
        batcher_add_thread(batcher, &record);
        hit->task->sampled_ns += record.weight;
        hit->task->process->watch->counted_ns += record.weight;
        if (loops)
            hot_loops_add(loops, hit->module, hit->offset,
                          (struct contribution){record.thread, .sample.amounts = {record.weight}});
    }
    if (hit->module)
        module_release(hit->module);
}

/* Those of `ending` go whether they have ended or not. It may be NULL. */
static void remove_ended_tasks(struct sampler *sampler, const struct watch *ending)
{
    for (size_t place = sampler->tasks.all.count; place-- > 0;) {
        struct task *task = sampler->tasks.all.items[place];
        task->has_ended |= ending && task->process->watch == ending;
        if (task->has_ended) {
            tap_end_thread(task->process->watch->tap, task->tid, task->exited_ns);
            counting_finish(&sampler->accounts, task);
            accounts_retire(&sampler->accounts, task);
            tasks_remove(&sampler->tasks, place);
        }
    }
}

static void note_refusals(struct sampler *sampler)
{
    if (!sampler->tasks.new_refusals)
        return;
    batcher_add_loss(sampler->accounts.batcher, LOSS_LOST, REFUSAL_LOSS, sampler->tasks.new_refusals);
    sampler->tasks.new_refusals = 0;
    look_timer_note_change(&sampler->look_timer);
}

static void drain(struct sampler *sampler)
{
    rings_drain(sampler->tasks.plan.rings, take_event, sampler);
    modules_resolve(sampler->tasks.modules);
    array_each (hit, &sampler->hits)
        record_hit(sampler, hit);
    sampler->hits.count = 0;
    if (sampler->loops)
        hot_loops_advance(sampler->loops);
    remove_ended_tasks(sampler, NULL);
    counting_update(&sampler->accounts);
    note_refusals(sampler);
    modules_tidy(sampler->tasks.modules);
}

static void look(struct sampler *sampler)
{
    bool has_busy = accounts_poll_refused(&sampler->accounts);
    note_refusals(sampler);
    look_timer_schedule(&sampler->look_timer, has_busy ? UNSAMPLED_INTERVAL_NS : SECOND_NS);
}

void sampler_drain(struct sampler *sampler)
{
    drain(sampler);
    if (look_timer_is_due(&sampler->look_timer))
        look(sampler);
}

void sampler_update(struct sampler *sampler)
{
    struct tasks *tasks = &sampler->tasks;
    accounts_select_job(&sampler->accounts); /* an idle second is covered too */
    int64_t drained_ns = clock_monotonic_ns();
    drain(sampler);
    taps_catch_up(sampler->taps, drained_ns);
    accounts_poll(&sampler->accounts);
    look(sampler);

    int64_t now_ns = clock_monotonic_ns();
    bool is_time_to_settle = now_ns - sampler->settled_ns >= SETTLE_INTERVAL_NS;
    if (is_time_to_settle)
        sampler->settled_ns = now_ns;
    for (size_t place = tasks->watches.count; place-- > 0;) {
        struct watch *watch = tasks->watches.items[place];
        if (watch->is_released && watch->task_count == 0)
            sampler_unwatch(sampler, watch);
        else if (is_time_to_settle && watch->has_lost_tasks)
            accounts_settle(&sampler->accounts, watch, false);
    }
}

static void describe_run(const struct sampler *sampler)
{
    accounts_select_job(&sampler->accounts);
    batcher_describe_run(sampler->accounts.batcher,
                         sampler->is_cpu_time_only
                             ? &(struct run_facts){.cpu_time_only = true}
                             : &(struct run_facts){.sample_weight = sampler->tasks.plan.period_ns});
}

/* `status` is that of opening the watch's probes. */
static void explain_shortfall(struct sampler *sampler, const struct watch *watch, int status, struct error *error)
{
    if (status < 0) {
        probe_explain(status, error);
        error_format(error,
                     watch->is_sampled ? "cannot sample some threads: %s"
                                       : "cannot sample: %s. Showing thread times only, so that balance rests on CPU "
                                         "time, in which waiting that spins looks like work",
                     error->text);
    } else if (sampler->missing_events.length) {
        error_format(error, "this machine cannot count %s; 'perfweir doctor' says more",
                     buffer_string(&sampler->missing_events));
    }
}

struct watch *sampler_watch(struct sampler *sampler, uint32_t pid, struct error *error)
{
    *error->text = '\0';
    if (procfs_check_process(pid, error) < 0)
        return NULL;
    struct tasks *tasks = &sampler->tasks;
    drain(sampler);
    tasks_end_process(tasks, pid);

    struct watch *watch = budget_alloc(sampler->budget, sizeof *watch);
    *watch = (struct watch){.pid = pid, .is_sampled = true};
    *array_push(sampler->budget, &tasks->watches) = watch;
    int status = tasks_discover(tasks, watch, pid);
    watch->is_sampled = status == 0 || watch->probe;
    explain_shortfall(sampler, watch, status, error);

    /* Threads that started meanwhile have a record of that, unless their parent had no probe yet. */
    drain(sampler);
    tasks_discover(tasks, watch, pid);
    accounts_begin_watch(&sampler->accounts, watch);
    struct task *first = tasks_find(tasks, pid);
    if (first)
        counting_start(&sampler->accounts, first);
    look_timer_note_change(&sampler->look_timer);

    sampler->is_cpu_time_only |= !watch->is_sampled;
    describe_run(sampler);
    if (!sampler->has_topology)
        topology_walk(pid, place_cpu, sampler->accounts.batcher);
    sampler->has_topology = true;
    return watch;
}

void sampler_unwatch(struct sampler *sampler, struct watch *watch)
{
    struct tasks *tasks = &sampler->tasks;
    drain(sampler);
    tap_close(sampler->taps, watch->tap);
    watch->tap = NULL;
    accounts_settle(&sampler->accounts, watch, true);
    remove_ended_tasks(sampler, watch);
    if (watch->refused_ns > watch->counted_ns / 2) {
        sampler->is_cpu_time_only = true;
        describe_run(sampler);
    }
    for (size_t i = 0; i < tasks->watches.count; i++)
        if (tasks->watches.items[i] == watch)
            tasks->watches.items[i] = tasks->watches.items[--tasks->watches.count];
    probe_release(watch->probe);
    budget_free(sampler->budget, watch);
}

void sampler_tap(struct sampler *sampler, struct watch *watch, struct segment_address address,
                 struct sampler_outlet outlet)
{
    sampler->outlet = outlet;
    watch->tap = tap_open(sampler->taps, address);
    if (!watch->tap)
        batcher_add_loss(sampler->accounts.batcher, LOSS_LOST,
                         "a rank's libperfweir and GPU records, because it does not share memory with its agent", 1);
}

int64_t sampler_read_taps(struct sampler *sampler)
{
    int64_t now_ns = clock_monotonic_ns(), interval_ns;
    if (taps_look(sampler->taps, &interval_ns)) {
        drain(sampler);
        taps_read(sampler->taps, now_ns);
    }
    return interval_ns;
}

void sampler_release(struct watch *watch)
{
    watch->is_released = true;
}

bool sampler_has_process(const struct sampler *sampler, uint32_t pid)
{
    return map_get(&sampler->tasks.process_places, pid) != MAP_ABSENT;
}

bool sampler_has_watches(const struct sampler *sampler)
{
    return sampler->tasks.watches.count > 0;
}

int64_t sampler_interval_ns(const struct sampler *sampler)
{
    return sampler->is_cpu_time_only ? UNSAMPLED_INTERVAL_NS : SECOND_NS;
}

int sampler_descriptor(const struct sampler *sampler)
{
    return rings_descriptor(sampler->tasks.plan.rings);
}
