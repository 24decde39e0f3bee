#include "aggregator/model/status_records.h"

enum { PROCESS_COUNT_MAX = 4096, ENDED_PROCESSES_MAX = 1024 }; /* on one node */

struct part_status status_records_read(struct buffer *space, struct checker *checker, const msgpack_object *map,
                                       const size_t name_counts[NAME_KIND_COUNT])
{
    each_item (item, check_array(checker, map, "processes"))
        process_facts_read(checker, item);
    check_int(checker, map, "progress", INT64_MIN / 4, INT64_MAX / 4, 0);
    struct part_status status = {map};
    status.readings = reading_table_read(space, checker, field(map, "gauges"), name_counts[NAME_DEVICE]);
    status.positions =
        position_table_read(space, checker, field(map, "positions"), name_counts[NAME_THREAD], name_counts[NAME_SITE]);
    return status;
}

/* An instant of the sender's as the job's time. */
static int64_t job_time(const struct job *job, struct batch_times times, int64_t instant_ns)
{
    return MAX(times.to_ns - MAX(times.sent_to_ns - instant_ns, 0), job->first_ns);
}

void note_dropped_processes(struct ledger *ledger, const struct job *job, size_t count)
{
    ledger_add(ledger, (struct loss){LOSS_FOLDED, UNIT_PROCESS,
                                     TEXT("small or ended processes are no longer listed; their time and memory stay "
                                          "in their nodes' totals"),
                                     count, text_of(job->name)});
}

static void add_processes(struct ledger *ledger, const struct id_map *ids, const msgpack_object *list,
                          struct batch_times times)
{
    struct node *node = ids->node;
    each_item (item, list) {
        struct process_facts facts = process_facts_read(&(struct checker){&(struct error){{0}}}, item);
        facts.end.time_ns = facts.end.kind ? job_time(ids->job, times, facts.end.time_ns) : 0;
        facts.end.told_ns = end_was_requested(&facts.end) ? job_time(ids->job, times, facts.end.told_ns) : 0;
        processes_put(&node->processes, node->pool, &node->gauges, &facts, times.from_ns);
    }
    if (node->processes.count > PROCESS_COUNT_MAX)
        note_dropped_processes(ledger, ids->job,
                               processes_trim(&node->processes, node->pool, &node->gauges, ENDED_PROCESSES_MAX,
                                              PROCESS_COUNT_MAX * 3 / 4));
}

/* A peak between two readings shows only in the process that had it. */
static void raise_node_peak(struct node *node, struct reading reading, struct batch_times times,
                            const struct step_rule *rule)
{
    const struct gauge_track *track = gauges_find(&node->gauges, GAUGE_NODE_MEMORY, 0);
    if (track && reading.max <= track->value)
        return;
    reading = (struct reading){GAUGE_NODE_MEMORY, 0, track ? track->value : reading.value, reading.max,
                               track ? track->limit : (struct limit){0}};
    gauges_add(&node->gauges, &reading,
               (struct gauge_step){times.from_ns, times.to_ns, (float)reading.value, (float)reading.max}, rule);
}

static void add_readings(const struct id_map *ids, const struct reading_table *table, struct batch_times times,
                         const struct timeline *timeline)
{
    struct node *node = ids->node;
    struct step_rule rule = job_step_rule(ids->job, timeline);
    struct reading highest = {0};
    for (size_t row = 0; row < table->rows; row++) {
        struct reading reading;
        uint64_t mean;
        if (!reading_at(table, row, &reading, &mean) ||
            (gauge_subjects[reading.gauge] == OF_A_PROCESS && !keyed_find(&node->processes, reading.subject)))
            continue;
        if (gauge_subjects[reading.gauge] == OF_A_DEVICE)
            reading.subject = ids->numbers[NAME_DEVICE].items[reading.subject];
        gauges_add(&node->gauges, &reading,
                   (struct gauge_step){times.from_ns, times.to_ns, (float)mean, (float)reading.max}, &rule);
        if (reading.gauge == GAUGE_GPU_BUSY && mean >= BUSY_GPU_FROM)
            node_note_progress(node, times.to_ns);
        if (reading.gauge == GAUGE_PROCESS_MEMORY && reading.max > highest.max)
            highest = reading;
    }
    if (highest.max)
        raise_node_peak(node, highest, times, &rule);
}

static void add_positions(const struct id_map *ids, const struct position_table *table, struct batch_times times)
{
    const uint32_t *sites = ids->numbers[NAME_SITE].items;
    const struct column *columns = table->columns;
    struct node *node = ids->node;
    for (size_t row = 0, first = 0, channel_count = 0; row < table->rows; row++) {
        uint32_t frames[STACK_DEPTH_MAX];
        uint64_t call = column_at(columns[POSITION_CALL], row);
        int64_t age_ns = (int64_t)column_at(columns[POSITION_AGE_MS], row) * MILLISECOND_NS;
        struct thread_position position = {
            .state = (enum thread_state)column_at(columns[POSITION_STATE], row),
            .run_state = (enum run_state)column_at(columns[POSITION_RUN_STATE], row),
            .since_ns = MAX(times.to_ns - age_ns, ids->job->first_ns),
            .call = call ? sites[call - 1] >> REF_SHIFT : NO_CALL,
            .frames = frames,
            .depth = (size_t)column_at(columns[POSITION_DEPTH], row),
        };
        for (size_t i = 0; i < position.depth; i++)
            frames[i] = sites[column_at(table->frames, first++)] >> REF_SHIFT;
        if (position.run_state == RUN_UNINTERRUPTIBLE)
            position.wait_channel = as_text(item_at(table->wait_channels, channel_count++));
        uint32_t thread = ids->numbers[NAME_THREAD].items[column_at(columns[POSITION_THREAD], row)];
        if (!thread_is_other(&node->threads.items[thread]))
            positions_set(node->pool, node_open_positions(node, thread), &position);
    }
}

void status_records_add(struct ledger *ledger, const struct id_map *ids, const struct part_status *status,
                        struct batch_times times, const struct timeline *timeline)
{
    add_processes(ledger, ids, field(status->map, "processes"), times);
    if (status->readings.rows)
        add_readings(ids, &status->readings, times, timeline);
    add_positions(ids, &status->positions, times);

    /* An agent's own word is the more exact, above all in a long batch. */
    if (field(status->map, "progress"))
        node_note_progress(ids->node, job_time(ids->job, times, as_int(field(status->map, "progress"), 0)));
    else if (ids->node->has_worked)
        node_note_progress(ids->node, times.to_ns);
    ids->node->has_worked = false;
}
