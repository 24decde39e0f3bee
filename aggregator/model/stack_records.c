#include "aggregator/model/stack_records.h"

#include "aggregator/store/frame_rows.h"

/* A frame of the table. */
struct sent_frame {
    uint32_t number; /* in the job's tree */
    uint32_t root;
};

static struct sent_frame *place_frames(struct id_map *ids, const struct stack_columns *stacks)
{
    struct call_tree *tree = &ids->job->tree;
    const uint32_t *sites = ids->numbers[NAME_SITE].items;
    struct sent_frame *frames =
        budget_resize(ids->job->budget, NULL, (ROOT_COUNT + stacks->frame_count) * sizeof *frames);
    call_tree_open(tree);
    for (uint32_t root = 0; root < ROOT_COUNT; root++)
        frames[root] = (struct sent_frame){root, root};
    for (size_t i = 0; i < stacks->frame_count; i++) {
        const struct sent_frame *parent = &frames[column_at(stacks->parents, i)];
        uint32_t number = call_tree_frame(tree, parent->number, sites[column_at(stacks->sites, i)] >> REF_SHIFT);
        frames[ROOT_COUNT + i] = (struct sent_frame){number, parent->root};
    }
    return frames;
}

static uint32_t thread_of_owner(const struct id_map *ids, size_t owner)
{
    return owner ? ids->numbers[NAME_THREAD].items[owner - 1] : NO_THREAD;
}

/* A table on its way into the model. */
struct stack_intake {
    const struct id_map *ids;
    const struct table *table;
    struct sent_frame *frames;
    struct write_buffer *of_job, *of_node; /* the latter may be NULL */
};

static struct frame_cell cell_of(const struct stack_intake *intake, uint64_t frame, uint64_t weight)
{
    return (struct frame_cell){intake->frames[frame].number, NO_THREAD, .weight = wide_of(weight),
                               intake->table->is_asleep};
}

/* An owner is a thread's id + 1, or 0 for no thread. */
static size_t owner_at(const struct table *table, size_t row)
{
    return table->columns[COLUMN_THREAD].width ? column_at(table->columns[COLUMN_THREAD], row) + 1 : 0;
}

/* Gives each row a cell among the node's stacks, and with `is_for_job` among the job's too. */
static void add_cells(const struct stack_intake *intake, bool is_for_job)
{
    const struct table *table = intake->table;
    for (size_t row = 0; row < table->rows; row++) {
        struct frame_cell cell = cell_of(intake, column_at(table->stacks.frames, row),
                                         column_at(table->columns[COLUMN_WEIGHT], row) * table->scale);
        cell.is_evicted = column_at_or(table->stacks.evicted, row, 0) != 0;
        if (is_for_job && !wide_is_zero(cell.weight))
            frame_rows_add(intake->of_job, cell, table->scale);
        cell.thread = thread_of_owner(intake->ids, owner_at(table, row));
        if (intake->of_node && cell.thread + 1 < SITE_COUNT_MAX)
            frame_rows_add(intake->of_node, cell, table->scale);
    }
}

/* Gives each frame one cell among the job's stacks. Returns the root that all weight is under, or ROOT_COUNT. */
static uint32_t add_frame_sums(const struct stack_intake *intake)
{
    const struct table *table = intake->table;
    size_t count = ROOT_COUNT + table->stacks.frame_count;
    uint64_t *weights = budget_alloc(intake->ids->job->budget, count * sizeof *weights);
    unsigned roots = 0;
    column_sum_by(table->stacks.frames, table->columns[COLUMN_WEIGHT], table->rows, table->scale, weights);
    for (size_t frame = 0; frame < count; frame++) {
        if (!weights[frame])
            continue;
        frame_rows_add(intake->of_job, cell_of(intake, frame, weights[frame]), table->scale);
        roots |= 1U << intake->frames[frame].root;
    }
    budget_free(intake->ids->job->budget, weights);
    return __builtin_popcount(roots) == 1 ? (uint32_t)__builtin_ctz(roots) : ROOT_COUNT;
}

static void sum_by_owner(const struct stack_intake *intake, uint32_t only_root, struct wide *stacked)
{
    const struct table *table = intake->table;
    struct column threads = table->columns[COLUMN_THREAD], weights = table->columns[COLUMN_WEIGHT];
    size_t thread_count = intake->ids->numbers[NAME_THREAD].count;
    if (only_root == ROOT_COUNT || !threads.width) {
        for (size_t row = 0; row < table->rows; row++)
            wide_add(
                &stacked[owner_at(table, row) * ROOT_COUNT + intake->frames[column_at(table->stacks.frames, row)].root],
                wide_of(column_at(weights, row) * table->scale));
        return;
    }
    uint64_t *sums = budget_alloc(intake->ids->job->budget, thread_count * sizeof *sums);
    column_sum_by(threads, weights, table->rows, table->scale, sums);
    for (size_t thread = 0; thread < thread_count; thread++)
        stacked[(thread + 1) * ROOT_COUNT + only_root] = wide_of(sums[thread]);
    budget_free(intake->ids->job->budget, sums);
}

/* How much time had a whole stack is kept with the flat rows, where no eviction of frames reaches it. */
static void add_stacked_time(const struct stack_intake *intake, uint32_t only_root, struct write_buffer *flat)
{
    size_t count = (intake->ids->numbers[NAME_THREAD].count + 1) * ROOT_COUNT;
    struct wide *stacked = budget_alloc(intake->ids->job->budget, count * sizeof *stacked);
    sum_by_owner(intake, only_root, stacked);
    for (size_t i = 0; i < count; i++) {
        uint32_t root = i % ROOT_COUNT, thread = thread_of_owner(intake->ids, i / ROOT_COUNT);
        if (wide_is_zero(stacked[i]))
            continue;
        if (thread == NO_THREAD)
            write_buffer_add_wide(flat, row_key(ROW_FACTS, 0, 0, 0), stacked_fact(root), stacked[i]);
        else
            write_buffer_add_sampled(flat, row_key(ROW_STACKED_TIME, root, 0, 0), thread, stacked[i],
                                     intake->table->scale);
    }
    budget_free(intake->ids->job->budget, stacked);
}

void stack_records_add(struct id_map *ids, const struct slice *slice, const struct table *table, bool is_last)
{
    struct job *job = ids->job;
    if (!table->heaviest)
        return;
    struct slice *shared = series_open_slice(job->budget, &job->stacks, slice->start_ns, slice->reach_ns,
                                             job_draft(ids->node, slice->draft));
    struct slice *own = job->lacks_node_stacks ? NULL
                                               : series_open_slice(job->budget, &ids->node->stacks, slice->start_ns,
                                                                   slice->reach_ns, slice->draft);
    struct stack_intake intake = {ids, table, place_frames(ids, &table->stacks), &shared->intake->write_buffer,
                                  own ? &own->intake->write_buffer : NULL};
    if (own)
        write_buffer_expect(intake.of_node, table->rows);
    bool is_summed = !table->stacks.evicted.width && !table_sum_could_wrap(table);
    uint32_t only_root = is_summed ? add_frame_sums(&intake) : ROOT_COUNT;
    if (own || !is_summed)
        add_cells(&intake, !is_summed);
    if (!table->is_asleep)
        add_stacked_time(&intake, only_root, &slice->intake->write_buffer);
    if (own && is_last)
        slice_close(own);
    budget_free(job->budget, intake.frames);
}
