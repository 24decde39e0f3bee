#include "aggregator/query/pace.h"

/* Best first. A job that has none of these is measured by its useful time. */
static const struct measure {
    enum fact fact;
    const char *name;
    enum processor processor;
} measures[] = {
    {FACT_STEPS, "steps a second", PROCESSOR_CPU},
    {FACT_DISPATCHES, "dispatches a second", PROCESSOR_GPU},
};

struct slice_head {
    struct packed_row facts;
    double work;
};

static void read_head(const struct slice *slice, struct slice_head *head)
{
    *head = (struct slice_head){0};
    for (struct sorted_run_cursor cursor = sorted_run_begin(slice->sorted_run);
         sorted_run_next(&cursor) && cursor.row.key < row_key(ROW_THREAD_TIME, CLASS_WORK + 1, 0, 0);) {
        if (key_kind(cursor.row.key) == ROW_FACTS)
            head->facts = cursor.row;
        else
            head->work += wide_to_double(packed_row_total(&cursor.row));
    }
}

static struct pace_step *step_at(struct pace *pace, int64_t from_ns)
{
    size_t index = array_bisect(step, &pace->steps, step->from_ns < from_ns);
    if (index == pace->steps.count || pace->steps.items[index].from_ns != from_ns) {
        array_extend(pace->budget, &pace->steps, pace->steps.count + 1);
        memmove(pace->steps.items + index + 1, pace->steps.items + index,
                (pace->steps.count - 1 - index) * sizeof *pace->steps.items);
        pace->steps.items[index] = (struct pace_step){.from_ns = from_ns};
    }
    return &pace->steps.items[index];
}

/* Returns the sum of the amounts. */
static double read_steps(struct pace *pace, const struct rollup *rollup, const struct measure *measure)
{
    double total = 0;
    pace->steps.count = 0;
    pace->node_count = 0;
    for (size_t index = 0; index < rollup->nodes.count; index++) {
        const struct node *node = rollup->nodes.items[index].node;
        if (!rollup_examines(rollup, index) || node->covered_until_ns == NEVER_NS)
            continue;
        pace->node_count++;
        array_each (slice, &node->slices) {
            struct slice_head head;
            read_head(slice, &head);
            struct pace_step *step = step_at(pace, timeline_start(&rollup->span.timeline, slice->reach_ns));
            double amount = measure ? wide_to_double(packed_row_at(&head.facts, measure->fact)) : head.work;
            step->amount += amount;
            step->covered_ns += wide_to_double(packed_row_at(&head.facts, FACT_COVERED_NS));
            total += amount;
        }
    }
    return total;
}

struct pace pace_of(const struct rollup *rollup)
{
    struct pace pace = {rollup->budget, .grain = 1};
    for (const struct measure *measure = measures; measure < measures + COUNT_OF(measures); measure++) {
        pace.name = measure->name;
        pace.processor = measure->processor;
        if (read_steps(&pace, rollup, measure) > 0)
            return pace;
    }
    pace.name = "useful work a second";
    pace.processor = PROCESSOR_CPU;
    pace.grain = rollup->noise.sample_weight;
    read_steps(&pace, rollup, NULL);
    return pace;
}

void pace_free(struct pace *pace)
{
    array_free(pace->budget, &pace->steps);
}
