#include "aggregator/store/dispatch_sums.h"

#include "base/memory.h"
#include "base/vector.h"

enum { SET_COUNT_MAX = 32, GROUP_SIZE = 8, CHANNEL_BLOCK_COUNT = CHANNEL_COUNT_MAX / LANE_COUNT };

/* The sums of one kernel on one device: these, then the scalars' whole parts, their fractions, and each channel
 * counter. */
enum {
    SUM_BOUND,
    SUM_KERNEL,
    SUM_RANGE = SUM_KERNEL + KERNEL_LANE_COUNT,
    SUM_MEASURED = SUM_RANGE + RANGE_LANE_COUNT,
    SUM_VALUES = CACHE_LINE_SIZE / sizeof(uint64_t) /* so that without counters they are one cache line */
};
_Static_assert(SUM_MEASURED < SUM_VALUES, "the sums must not overlap");

struct set_variant {
    uint32_t variant;
    uint32_t first_sum;
    uint32_t block_count;          /* up to the last that has channels */
    const uint64_t *channel_masks; /* NULL for a scalar */
};

/* One kernel on neighbouring devices. They share a key, so that there are fewer to look up and to sort. */
struct group {
    uint64_t key;               /* the kernel, and in the low half the first device */
    uint64_t *sums[GROUP_SIZE]; /* NULL where the kernel has not run */
};

struct dispatch_set {
    uint64_t hash;
    size_t scalar_count, width;
    ARRAY(struct set_variant) variants; /* in the order of their rows */
    uint64_t *masks;

    KEYED(struct group) groups;
    bool is_unsorted;
    struct wide calls, time_ns;
    bool has_times;

    ARRAY(uint64_t *) blocks; /* of sums, which never move: tens of thousands of kernels have 100 MB of them */
    uint64_t *spare, *spare_end;
    size_t size; /* in bytes, of the groups and sums in use */
};

static uint64_t hash_layout(const struct resolved_table *resolved)
{
    const struct table *table = resolved->table;
    size_t count = table->scalar_count + table->channel_counters.count;
    uint64_t hash = text_hash((struct text){(const char *)resolved->variants, count * sizeof *resolved->variants},
                              table->scalar_count);
    array_each (counter, &table->channel_counters) {
        struct text list = {(const char *)counter->channels.bytes, counter->count * counter->channels.width};
        hash = text_hash(list, hash + counter->count);
    }
    return hash;
}

static int compare_variants(const void *a, const void *b)
{
    return ORDER(((const struct set_variant *)a)->variant, ((const struct set_variant *)b)->variant);
}

static struct dispatch_set *create_set(struct budget *budget, const struct resolved_table *resolved, uint64_t hash)
{
    const struct table *table = resolved->table;
    struct dispatch_set *set = budget_alloc(budget, sizeof *set);
    set->hash = hash;
    set->scalar_count = table->scalar_count;
    set->masks = budget_alloc(budget, table->channel_counters.count * CHANNEL_BLOCK_COUNT * sizeof *set->masks);

    const uint32_t *variant = resolved->variants;
    for (uint32_t i = 0; i < table->scalar_count; i++)
        *array_push(budget, &set->variants) = (struct set_variant){*variant++, SUM_VALUES + i};
    size_t width = SUM_VALUES + 2 * table->scalar_count;
    uint64_t *masks = set->masks;
    array_each (counter, &table->channel_counters) {
        uint64_t channel = 0;
        for (size_t i = 0; i < counter->count; i++) {
            channel = column_at_or(counter->channels, i, i);
            masks[channel / LANE_COUNT] |= UINT64_C(1) << channel % LANE_COUNT;
        }
        *array_push(budget, &set->variants) =
            (struct set_variant){*variant++, (uint32_t)width, (uint32_t)channel / LANE_COUNT + 1, masks};
        width += counter->count;
        masks += CHANNEL_BLOCK_COUNT;
    }
    array_sort(&set->variants, compare_variants);
    while (set->variants.count && set->variants.items[set->variants.count - 1].variant == MAP_ABSENT)
        set->variants.count--;
    set->width = width;
    set->groups.indices.budget = budget;
    return set;
}

static uint64_t *add_sums(struct dispatch_set *set)
{
    const size_t block_size_max = 24 * MIB;
    struct budget *budget = set->groups.indices.budget;
    size_t size = set->width * sizeof(uint64_t);
    if (set->spare == set->spare_end) {
        size_t count = MIN(set->size / 4 + KIB, MIN(block_size_max, budget->limit / 48)) / size + 1;
        uint64_t *block = *array_push(budget, &set->blocks) = budget_alloc(budget, count * size + CACHE_LINE_SIZE);
        set->spare = block + -(uintptr_t)block % CACHE_LINE_SIZE / sizeof *block;
        set->spare_end = set->spare + count * set->width;
        memory_will_be_filled(set->spare, count * size);
    }
    set->size += size;
    set->spare += set->width;
    return set->spare - set->width;
}

static uint32_t open_group(struct dispatch_set *set, uint64_t key)
{
    uint32_t index = keyed_index(&set->groups, key);
    if (index != MAP_ABSENT)
        return index;
    size_t count = set->groups.count;
    set->is_unsorted |= count && key < set->groups.items[count - 1].key;
    set->size += sizeof(struct group);
    *keyed_add(&set->groups, key) = (struct group){key};
    return (uint32_t)count;
}

static void prefetch_sums(const uint64_t *sums, size_t count)
{
    enum { SUMS_MAX = 192 };
    memory_prefetch(sums, 0, (ptrdiff_t)(MIN(count, SUMS_MAX) * sizeof *sums));
}

static int compare_groups(const void *left, const void *right)
{
    return ORDER(((const struct group *)left)->key, ((const struct group *)right)->key);
}

/* Rows go straight into a sorted run, together with those of the slice's earlier one. Those of far devices, whose keys
 * are in another order, go through the write buffer. Without `sorted`, all do. */
struct row_writer {
    struct write_buffer *unsorted;
    struct sorted_run_writer *sorted;
    struct sorted_run_cursor earlier;
    bool has_earlier;
};

/* Copies the earlier rows before `key`, and returns whether the next has that key. */
static bool reach_key(struct row_writer *writer, uint64_t key)
{
    for (; writer->has_earlier && writer->earlier.row.key < key;
         writer->has_earlier = sorted_run_next(&writer->earlier))
        sorted_run_write_packed(writer->sorted, &writer->earlier.row);
    return writer->has_earlier && writer->earlier.row.key == key;
}

static void write_row(struct row_writer *writer, struct row *row)
{
    if (!writer->sorted || key_device_bank(row->key)) {
        each_lane (lane, row->mask)
            write_buffer_add_wide(writer->unsorted, row->key, (uint32_t)lane, row_at(row, lane));
        return;
    }
    if (reach_key(writer, row->key)) {
        row_add_packed(row, &writer->earlier.row);
        writer->has_earlier = sorted_run_next(&writer->earlier);
    }
    sorted_run_write(writer->sorted, row);
}

__attribute__((noinline)) static void write_as_row(struct row_writer *writer, uint64_t key, uint64_t mask,
                                                   const uint64_t *values)
{
    struct row row;
    row_begin(&row, key, 1);
    each_lane (lane, mask)
        row_add(&row, lane, *values++);
    write_row(writer, &row);
}

/* One kernel on one device. */
struct pair {
    uint32_t kernel, device;
    const uint64_t *sums;
};

/* Takes a value for each lane of the mask. */
static inline void write_values(struct row_writer *writer, struct pair pair, enum row_kind kind, uint32_t variant,
                                uint32_t part, uint64_t mask, const uint64_t *values)
{
    uint64_t key = kernel_row_key(kind, pair.kernel, variant, pair.device, part);
    if (writer->sorted && pair.device < NEAR_DEVICE_COUNT && !(writer->has_earlier && reach_key(writer, key)))
        sorted_run_write_values(writer->sorted, key, mask, values);
    else
        write_as_row(writer, key, mask, values);
}

static void write_counter(struct row_writer *writer, const struct dispatch_set *set, const struct set_variant *variant,
                          struct pair pair)
{
    const uint64_t *values = pair.sums + variant->first_sum;
    if (!variant->channel_masks) {
        const uint64_t lanes[COUNTER_LANE_COUNT] = {[COUNTER_WHOLE] = values[0],
                                                    [COUNTER_NANOS] = values[set->scalar_count],
                                                    [COUNTER_MEASURED] = pair.sums[SUM_MEASURED]};
        write_values(writer, pair, ROW_KERNEL_COUNTER, variant->variant, 0, first_lanes(COUNTER_LANE_COUNT), lanes);
        return;
    }
    write_values(writer, pair, ROW_KERNEL_COUNTER, variant->variant, 0, 1U << COUNTER_MEASURED,
                 pair.sums + SUM_MEASURED);
    for (uint32_t block = 0; block < variant->block_count; block++) {
        uint64_t mask = variant->channel_masks[block];
        if (mask)
            write_values(writer, pair, ROW_KERNEL_COUNTER, variant->variant, 1 + block, mask, values);
        if (block + 1 < variant->block_count)
            values += __builtin_popcountll(mask);
    }
}

static struct pair pair_at(const struct group *group, uint32_t member)
{
    return (struct pair){(uint32_t)(group->key >> 32), (uint32_t)group->key + member, group->sums[member]};
}

/* A bit for each member that has sums. A test of each in turn would be mispredicted. */
static uint64_t members_of(const struct group *group)
{
    uint64_t members = 0;
    for (unsigned member = 0; member < GROUP_SIZE; member++)
        members |= (uint64_t)(group->sums[member] != NULL) << member;
    return members;
}

static void prefetch_group(const struct group *group, size_t count)
{
    each_lane (member, members_of(group))
        prefetch_sums(group->sums[member], count);
}

static void write_counters(struct row_writer *writer, const struct dispatch_set *set, const struct group *first,
                           const struct group *end)
{
    for (const struct group *next = first; first < end && set->variants.count; first = next) {
        while (next < end && next->key >> 32 == first->key >> 32)
            next++;
        if (next < end)
            prefetch_group(next, set->width);
        array_each (variant, &set->variants)
            for (const struct group *group = first; group < next; group++)
                each_lane (member, members_of(group))
                    write_counter(writer, set, variant, pair_at(group, (uint32_t)member));
    }
}

/* Writes the rows of ROW_KERNEL, or of ROW_KERNEL_RANGE. */
static void write_calls(struct row_writer *writer, enum row_kind kind, const struct group *groups, size_t count)
{
    enum { AHEAD = 4 };
    for (size_t i = 0; i < count; i++) {
        const struct group *group = &groups[i];
        if (i + AHEAD < count)
            prefetch_group(group + AHEAD, SUM_VALUES);
        each_lane (member, members_of(group)) {
            struct pair pair = pair_at(group, (uint32_t)member);
            if (kind == ROW_KERNEL)
                write_values(writer, pair, kind, 0, 0, first_lanes(KERNEL_LANE_COUNT), pair.sums + SUM_KERNEL);
            else if (pair.sums[SUM_KERNEL + KERNEL_TIMED_CALLS])
                write_values(writer, pair, kind, 0, 0, first_lanes(RANGE_LANE_COUNT), pair.sums + SUM_RANGE);
        }
    }
}

static void write_groups(struct row_writer *writer, const struct dispatch_set *set, const struct group *groups,
                         size_t count)
{
    write_calls(writer, ROW_KERNEL, groups, count);
    write_counters(writer, set, groups, groups + count);
    write_calls(writer, ROW_KERNEL_RANGE, groups, count);
}

static void write_facts(struct row_writer *writer, const struct dispatch_set *set)
{
    struct row row;
    row_begin(&row, row_key(ROW_FACTS, 0, 0, 0), 1);
    row_add_wide(&row, FACT_DISPATCHES, set->calls);
    if (set->has_times)
        row_add_wide(&row, FACT_GPU_NS, set->time_ns);
    write_row(writer, &row);
}

static void empty_set(struct dispatch_set *set, struct write_buffer *write_buffer)
{
    struct budget *budget = write_buffer->budget;
    if (!set->groups.count)
        return;
    write_buffer_close(write_buffer);
    struct sorted_run *earlier = write_buffer->sorted_run;
    write_buffer->sorted_run = NULL;
    struct sorted_run_writer sorted = {.spilled.budget = budget};
    struct row_writer writer = {write_buffer, &sorted, sorted_run_begin(earlier)};
    writer.has_earlier = sorted_run_next(&writer.earlier);
    size_t size = (set->size - set->groups.count * sizeof(struct group)) / 2; /* most sums fit in 32 bits */
    sorted_run_expect(&sorted, MAX(size, sorted_run_size(earlier)), size + size / 4 + sorted_run_size(earlier));

    if (set->is_unsorted)
        array_sort(&set->groups, compare_groups);
    write_facts(&writer, set);
    write_groups(&writer, set, set->groups.items, set->groups.count);
    reach_key(&writer, UINT64_MAX);

    array_each (block, &set->blocks)
        budget_free(budget, *block);
    array_free(budget, &set->blocks);
    keyed_free(&set->groups);
    *set = (struct dispatch_set){set->hash,     set->scalar_count, set->width,
                                 set->variants, set->masks,        .groups.indices.budget = budget};
    sorted_run_release(budget, earlier);
    sorted_run_absorb(budget, &write_buffer->sorted_run, sorted_run_finish(&sorted));
}

/* Moves one member's sums to the write buffer, whose rows do not wrap. */
__attribute__((cold)) static void empty_member(const struct dispatch_set *set, struct write_buffer *write_buffer,
                                               const struct group *group, uint32_t member)
{
    struct group alone = {group->key};
    alone.sums[member] = group->sums[member];
    write_groups(&(struct row_writer){write_buffer}, set, &alone, 1);
    memset(group->sums[member], 0, set->width * sizeof(uint64_t));
}

void dispatch_sums_close(struct dispatch_sums *sums, struct write_buffer *write_buffer)
{
    array_each (set, &sums->sets) {
        empty_set(*set, write_buffer);
        array_free(write_buffer->budget, &(*set)->variants);
        budget_free(write_buffer->budget, (*set)->masks);
        budget_free(write_buffer->budget, *set);
    }
    array_free(write_buffer->budget, &sums->sets);
}

static struct dispatch_set *find_set(struct dispatch_sums *sums, struct write_buffer *write_buffer,
                                     const struct resolved_table *resolved)
{
    uint64_t hash = hash_layout(resolved);
    array_each (set, &sums->sets)
        if ((*set)->hash == hash)
            return *set;
    if (sums->sets.count == SET_COUNT_MAX)
        dispatch_sums_close(sums, write_buffer);
    struct dispatch_set *set = create_set(write_buffer->budget, resolved, hash);
    *array_push(write_buffer->budget, &sums->sets) = set;
    return set;
}

static uint64_t bound_of(struct column column, size_t count)
{
    return column.width < 8 ? UINT32_MAX : column_max(column, count);
}

/* An upper bound for every value of the table that is summed. */
static uint64_t largest_value(const struct table *table)
{
    uint64_t largest = bound_of(table->columns[COLUMN_DURATION], table->rows) |
                       bound_of(table->columns[COLUMN_CALLS], table->rows) |
                       bound_of(table->columns[COLUMN_MEASURED], table->rows) |
                       bound_of(table->scalar_values, table->rows * table->scalar_count) |
                       bound_of(table->scalar_nanos, table->rows * table->scalar_count);
    array_each (counter, &table->channel_counters)
        largest |= bound_of(counter->values, table->rows * counter->count);
    return largest | 1;
}

static inline void add_calls(struct dispatch_set *set, uint64_t *sums, const struct table *table, size_t row)
{
    uint64_t calls = column_at_or(table->columns[COLUMN_CALLS], row, 1);
    sums[SUM_KERNEL + KERNEL_CALLS] += calls;
    wide_add(&set->calls, wide_of(calls));
    sums[SUM_MEASURED] += column_at_or(table->columns[COLUMN_MEASURED], row, MAX(calls, 1));
    if (!table->columns[COLUMN_DURATION].width || calls == 0)
        return;
    uint64_t duration_ns = column_at(table->columns[COLUMN_DURATION], row);
    uint64_t mean_ns = table->columns[COLUMN_CALLS].width ? duration_ns / calls : duration_ns;
    uint64_t max_ns = column_at_or(table->columns[COLUMN_MAX], row, mean_ns);
    uint64_t inverted_min_ns = ~column_at_or(table->columns[COLUMN_MIN], row, mean_ns);
    set->has_times = true;
    wide_add(&set->time_ns, wide_of(duration_ns));
    sums[SUM_KERNEL + KERNEL_TIMED_CALLS] += calls;
    sums[SUM_KERNEL + KERNEL_TIME_NS] += duration_ns;
    sums[SUM_RANGE + RANGE_MAX_NS] = MAX(sums[SUM_RANGE + RANGE_MAX_NS], max_ns);
    sums[SUM_RANGE + RANGE_INVERTED_MIN_NS] = MAX(sums[SUM_RANGE + RANGE_INVERTED_MIN_NS], inverted_min_ns);
}

static void add_counters(uint64_t *sums, const struct table *table, size_t row)
{
    size_t scalars = table->scalar_count;
    if (scalars)
        column_add_to(column_from(table->scalar_values, row * scalars), scalars, sums);
    if (table->scalar_nanos.width)
        column_add_to(column_from(table->scalar_nanos, row * scalars), scalars, sums + scalars);
    sums += 2 * scalars;
    array_each (counter, &table->channel_counters) {
        column_add_to(column_from(counter->values, row * counter->count), counter->count, sums);
        sums += counter->count;
    }
}

enum { STEP_ROWS_MAX = MAP_MANY_MAX, STEP_SUMS_MAX = 8192 };

/* Where the rows of one step are added. */
struct targets {
    uint32_t groups[STEP_ROWS_MAX], members[STEP_ROWS_MAX];
    uint64_t *sums[STEP_ROWS_MAX];
};

/* Each loop prefetches what the next one reads, so that the cache misses of all rows overlap. */
static void find_targets(struct dispatch_set *set, const struct resolved_table *resolved, size_t first, size_t count,
                         struct targets *targets)
{
    const struct column kernels = resolved->table->columns[COLUMN_KERNEL];
    const struct column devices = resolved->table->columns[COLUMN_DEVICE];
    uint64_t keys[STEP_ROWS_MAX];
    for (size_t i = 0; i < count; i++) {
        uint64_t kernel = resolved->sites[column_at(kernels, first + i)] >> REF_SHIFT;
        uint32_t device = resolved->owners[column_at(devices, first + i)];
        targets->members[i] = device % GROUP_SIZE;
        keys[i] = kernel << 32 | (device - device % GROUP_SIZE);
    }
    map_get_many(&set->groups.indices, keys, count, targets->groups);
    for (size_t i = 0; i < count; i++) {
        uint32_t group = targets->groups[i];
        if (group == MAP_ABSENT)
            group = targets->groups[i] = open_group(set, keys[i]);
        __builtin_prefetch(&set->groups.items[group].sums[targets->members[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t **sums = &set->groups.items[targets->groups[i]].sums[targets->members[i]];
        targets->sums[i] = *sums ? *sums : (*sums = add_sums(set));
        prefetch_sums(targets->sums[i], SUM_VALUES);
    }
}

void dispatch_sums_add(struct dispatch_sums *sums, struct write_buffer *write_buffer,
                       const struct resolved_table *resolved)
{
    const struct table table = *resolved->table; /* a copy, which no sum can alias */
    struct dispatch_set *set = find_set(sums, write_buffer, resolved);
    uint64_t largest = largest_value(&table);
    size_t step = MIN(STEP_SUMS_MAX / set->width + 1, STEP_ROWS_MAX);
    bool has_counters = set->width > SUM_VALUES;
    for (size_t first = 0; first < table.rows; first += step) {
        struct targets targets;
        size_t count = MIN(step, table.rows - first);
        if (set->size > write_buffer->budget->limit / 12)
            empty_set(set, write_buffer);
        find_targets(set, resolved, first, count, &targets);
        for (size_t i = 0; i < count; i++) {
            uint64_t *cells = targets.sums[i];
            /* The sums of a few hundred kernels on eight devices outgrow a core's cache. This saves about 5% of ingest.
             */
            if (has_counters && i + 2 < count)
                prefetch_sums(targets.sums[i + 2], set->width);
            if (cells[SUM_BOUND] + largest < largest)
                empty_member(set, write_buffer, &set->groups.items[targets.groups[i]], targets.members[i]);
            cells[SUM_BOUND] += largest;
            add_calls(set, cells, &table, first + i);
            if (has_counters)
                add_counters(cells + SUM_VALUES, &table, first + i);
        }
    }
}
