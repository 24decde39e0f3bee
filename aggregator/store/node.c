#include "aggregator/store/node.h"

const char *const agent_state_names[AGENT_STATE_COUNT] = {"live", "unknown", "late", "gone", "ended"};

struct node *node_create(struct budget *budget, struct intern_pool *pool, struct text name)
{
    struct node *node = budget_alloc(budget, sizeof *node);
    *node = (struct node){
        .budget = budget,
        .pool = pool,
        .name = text_copy_valid(budget, name),
        .thread_numbers.budget = budget,
        .devices.indices.budget = budget,
        .covered_until_ns = NEVER_NS,
        .progressed_ns = NEVER_NS,
        .stood_from_ns = NEVER_NS,
        .stood_to_ns = NEVER_NS,
        .processes.indices.budget = budget,
        .gauges.indices.budget = budget,
        .state = AGENT_ENDED,
    };
    return node;
}

void node_destroy(struct node *node)
{
    struct budget *budget = node->budget;
    series_free(budget, &node->rows);
    series_free(budget, &node->stacks);
    process_table_free(&node->processes, node->pool);
    gauges_free(&node->gauges);
    array_each (thread, &node->threads) {
        intern_release(node->pool, thread->name);
        positions_release(node->pool, node_positions(node, thread));
    }
    array_each (device, &node->devices)
        budget_free(budget, device->name);
    array_free(budget, &node->threads);
    array_free(budget, &node->positions);
    keyed_free(&node->devices);
    array_free(budget, &node->places);
    map_free(&node->thread_numbers);
    budget_free(budget, node->name);
    budget_free(budget, node);
}

static uint64_t thread_key(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static uint32_t find_thread(struct node *node, uint32_t pid, uint32_t tid)
{
    bool is_dropped = node->thread_numbers.count == 0;
    for (uint32_t number = 0; is_dropped && number < node->threads.count; number++) {
        const struct thread_entry *thread = &node->threads.items[number];
        if (thread->name)
            map_put(&node->thread_numbers, thread_key(thread->pid, thread->tid), number);
    }
    return map_get(&node->thread_numbers, thread_key(pid, tid));
}

static struct thread_entry *put_thread(struct node *node, uint32_t number, const struct thread *thread)
{
    array_extend(node->budget, &node->threads, number + 1);
    struct thread_entry *entry = &node->threads.items[number];
    if (!entry->name) {
        *entry = (struct thread_entry){.pid = thread->pid,
                                       .tid = thread->tid,
                                       .began_ns = FOREVER_NS,
                                       .ended_ns = FOREVER_NS,
                                       .worked_until_ns = NEVER_NS,
                                       .ran_until_ns = NEVER_NS};
        map_put(&node->thread_numbers, thread_key(thread->pid, thread->tid), number);
    }
    if (!entry->name || (thread->name.length && !text_is(thread->name, entry->name))) {
        intern_release(node->pool, entry->name);
        entry->name = intern_label(node->pool, thread->name);
    }
    entry->has_rank = thread->has_rank;
    entry->rank = thread->rank;
    entry->role = (uint8_t)thread->role;
    if (thread->lineage.born_ns)
        entry->lineage = thread->lineage;
    node->has_lineages |= entry->lineage.born_ns != 0;
    return entry;
}

uint32_t node_thread(struct node *node, const struct thread *thread, int64_t from_ns, int64_t to_ns)
{
    uint32_t number = find_thread(node, thread->pid, thread->tid);
    number = number == MAP_ABSENT ? (uint32_t)node->threads.count : number;
    struct thread_entry *entry = put_thread(node, number, thread);
    entry->began_ns = MIN(entry->began_ns, from_ns);
    entry->ended_ns = thread->ended ? to_ns : FOREVER_NS;
    return number;
}

uint32_t node_other_thread(struct node *node)
{
    return node_thread(
        node, &(struct thread){.tid = OTHER_THREADS_TID, .name = TEXT(OTHER_THREADS_NAME), .role = ROLE_HELPER}, 0, 0);
}

uint32_t node_find_other_thread(struct node *node)
{
    return find_thread(node, 0, OTHER_THREADS_TID);
}

bool node_restore_thread(struct node *node, uint32_t number, const struct thread *thread)
{
    if ((number < node->threads.count && node->threads.items[number].name) ||
        find_thread(node, thread->pid, thread->tid) != MAP_ABSENT)
        return false;
    put_thread(node, number, thread);
    return true;
}

struct thread_positions *node_open_positions(struct node *node, uint32_t number)
{
    array_extend(node->budget, &node->positions, node->threads.count);
    return &node->positions.items[number];
}

void node_pool_threads(struct node *node, struct renumbering *renumbering)
{
    size_t count = node->threads.count, position_count = 0;
    node->threads.count = 0;
    map_free(&node->thread_numbers);
    for (size_t number = 0; number < count; number++) {
        struct thread_entry *thread = &node->threads.items[number];
        if (thread->name && renumbering->numbers.items[number] != POOLED) {
            renumbering->numbers.items[number] = (uint32_t)node->threads.count;
            node->threads.items[node->threads.count++] = *thread;
            if (number < node->positions.count)
                node->positions.items[position_count++] = node->positions.items[number];
        } else {
            intern_release(node->pool, thread->name);
            positions_release(node->pool, node_positions(node, thread));
        }
    }
    node->positions.count = position_count;
    renumbering->other = node_other_thread(node);
    node_trim(node);
}

void node_trim(struct node *node)
{
    map_free(&node->thread_numbers);
    array_trim(node->budget, &node->threads);
    array_trim(node->budget, &node->positions);
    array_trim(node->budget, &node->places);
    array_trim(node->budget, &node->processes);
    array_trim(node->budget, &node->gauges);
}

struct thread thread_of(const struct thread_entry *entry)
{
    return (struct thread){entry->pid,  entry->tid,  text_of(entry->name),          entry->has_rank,
                           entry->rank, entry->role, entry->ended_ns != FOREVER_NS, entry->lineage};
}

void node_note_progress(struct node *node, int64_t time_ns)
{
    if (time_ns <= node->progressed_ns)
        return;
    if (node->progressed_ns == NEVER_NS || time_ns - node->progressed_ns >= HUNG_AFTER_NS) {
        node->stood_from_ns = node->progressed_ns;
        node->stood_to_ns = time_ns;
    }
    node->progressed_ns = time_ns;
}

static uint32_t find_or_add_device(struct node *node, struct text name)
{
    char *valid = text_copy_valid(node->budget, name);
    uint64_t key = text_hash(text_of(valid), 0);
    uint32_t number = keyed_index(&node->devices, key);
    bool is_other = text_is(name, OTHER_SITE_NAME);
    if (number == MAP_ABSENT && (node->devices.count < DEVICE_COUNT_MAX - 1 || is_other)) {
        *keyed_add(&node->devices, key) = (struct device_entry){.name = valid, .is_other = is_other};
        return (uint32_t)node->devices.count - 1;
    }
    budget_free(node->budget, valid);
    return number != MAP_ABSENT ? number : find_or_add_device(node, TEXT(OTHER_SITE_NAME));
}

uint32_t node_device(struct node *node, struct checker *checker, const msgpack_object *map)
{
    uint32_t number = find_or_add_device(node, check_text(checker, map, "name", LABEL_LENGTH_MAX));
    struct device_entry *device = &node->devices.items[number];
    device->has_rank |= field(map, "rank") != NULL;
    device->rank = (uint32_t)check_int(checker, map, "rank", 0, UINT32_MAX, device->rank);
    return number;
}

static bool is_alone_on_core(const struct node *node, const struct cpu_place *place)
{
    array_each (other, &node->places)
        if (other->core == place->core && other->package == place->package && other->cpu != place->cpu &&
            other->cpu != UNPLACED_CPU)
            return false;
    return true;
}

void node_place_cpu(struct node *node, const struct cpu_place *place)
{
    while (node->places.count <= place->cpu)
        *array_push(node->budget, &node->places) = (struct cpu_place){.cpu = UNPLACED_CPU};
    struct cpu_place *known = &node->places.items[place->cpu];
    if (known->cpu == UNPLACED_CPU)
        node->cpu_count++;
    else
        node->core_count -= is_alone_on_core(node, known);
    *known = *place;
    node->core_count += is_alone_on_core(node, known);
}

struct cpu_place node_cpu_place(const struct node *node, uint32_t cpu)
{
    bool is_placed = cpu < node->places.count && node->places.items[cpu].cpu == cpu;
    return is_placed ? node->places.items[cpu] : (struct cpu_place){.cpu = cpu, .core = cpu};
}

int slice_compare(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return ORDER(a->start_ns, b->start_ns);
    if (a->reach_ns != b->reach_ns)
        return ORDER(a->reach_ns, b->reach_ns);
    return a->draft != b->draft ? ORDER(a->draft, b->draft) : ORDER(a->is_history, b->is_history);
}

struct slice *series_open_slice(struct budget *budget, struct series *series, int64_t start_ns, int64_t reach_ns,
                                uint64_t draft)
{
    struct slice wanted = {.start_ns = start_ns, .reach_ns = reach_ns, .draft = draft};
    size_t index = series->slices.count;
    while (index && slice_compare(&series->slices.items[index - 1], &wanted) >= 0)
        index--;
    if (index == series->slices.count || slice_compare(&series->slices.items[index], &wanted) != 0) {
        size_t later = series->slices.count - index;
        array_extend(budget, &series->slices, index + later + 1);
        memmove(&series->slices.items[index + 1], &series->slices.items[index], later * sizeof wanted);
        series->slices.items[index] = wanted;
    }
    struct slice *slice = &series->slices.items[index];
    slice->fresh = true;
    if (!slice->intake) {
        slice->intake = budget_alloc(budget, sizeof *slice->intake);
        slice->intake->write_buffer = (struct write_buffer){.budget = budget, .sorted_run = slice->sorted_run};
        slice->sorted_run = NULL;
    }
    return slice;
}

void slice_close(struct slice *slice)
{
    struct intake *intake = slice->intake;
    if (!intake)
        return;
    dispatch_sums_close(&intake->dispatches, &intake->write_buffer);
    write_buffer_close(&intake->write_buffer);
    slice->sorted_run = intake->write_buffer.sorted_run;
    slice->intake = NULL;
    budget_free(intake->write_buffer.budget, intake);
}

void series_withdraw(struct budget *budget, struct series *series, uint64_t draft)
{
    size_t kept = 0;
    array_each (slice, &series->slices) {
        if (slice->draft != draft) {
            series->slices.items[kept++] = *slice;
            continue;
        }
        slice_close(slice);
        sorted_run_release(budget, slice->sorted_run);
    }
    series->slices.count = kept;
}

void series_close(struct series *series)
{
    array_each (slice, &series->slices)
        slice_close(slice);
}

void series_free(struct budget *budget, struct series *series)
{
    each_sorted_run (sorted_run, series)
        sorted_run_release(budget, *sorted_run);
    array_free(budget, &series->slices);
    series->older = NULL;
}

size_t series_size(const struct series *series)
{
    enum { SORTED_RUN_OVERHEAD = 96 };
    size_t size = sorted_run_size(series->older);
    array_each (slice, &series->slices)
        size += SORTED_RUN_OVERHEAD + sorted_run_size(slice->sorted_run);
    return size;
}

size_t node_size(const struct node *node)
{
    enum { NAME_AND_SLOT = 56 };
    return sizeof *node + processes_size(&node->processes) + gauges_size(&node->gauges) + series_size(&node->rows) +
           node->threads.capacity * sizeof *node->threads.items +
           node->thread_numbers.capacity * sizeof *node->thread_numbers.slots +
           node->positions.capacity * sizeof *node->positions.items +
           node->devices.capacity * sizeof *node->devices.items + node->devices.count * (size_t)NAME_AND_SLOT;
}

struct sorted_run **series_sorted_run_at(struct series *series, size_t index)
{
    if (index)
        return &series->slices.items[index - 1].sorted_run;
    series_close(series);
    return &series->older;
}
