#include "agent/readers/amd/dispatches.h"

#include <inttypes.h>

#include "agent/readers/text/words.h"
#include "base/clock.h"

enum { NOTES_MAX = COUNTER_VALUES_MAX / 2, LAYOUTS_MAX = 256, LAID_OUT_SLOTS_MAX = 2 * NOTES_MAX };

#define AGENT_PREFIX "Agent "

enum { KNOWN_DEVICE_COUNT = 16 };

struct known_device {
    uint64_t label; /* its bytes, below one that says whether it had the prefix */
    uint64_t id_epoch;
    uint32_t id;
};

struct dispatches {
    struct input *input;
    struct counter_names names;
    struct passes passes;

    ARRAY(uint32_t) slots; /* of the counters noted */
    ARRAY(struct number) values;

    KEYED(struct counter_layout) layouts; /* by the hash of a list of slots */
    size_t laid_out_slots;

    struct known_device devices[KNOWN_DEVICE_COUNT]; /* by the label's last digit */

    bool is_holding;
    struct dispatch held;
    struct buffer held_names;
};

struct dispatches *dispatches_create(struct input *input)
{
    struct dispatches *dispatches = budget_alloc(input->budget, sizeof *dispatches);
    dispatches->input = input;
    dispatches->names = counter_names_make(input);
    dispatches->passes = passes_make(input->budget);
    dispatches->layouts.indices.budget = dispatches->held_names.budget = input->budget;
    input_select_node(input, folder_host(text_of(input->absolute_path)));
    return dispatches;
}

static void forget_layouts(struct dispatches *dispatches)
{
    array_each (layout, &dispatches->layouts)
        counter_layout_free(dispatches->input->budget, layout);
    keyed_free(&dispatches->layouts);
    dispatches->laid_out_slots = 0;
}

void dispatches_destroy(struct dispatches *dispatches)
{
    struct budget *budget = dispatches->input->budget;
    forget_layouts(dispatches);
    counter_names_free(&dispatches->names);
    passes_free(&dispatches->passes);
    array_free(budget, &dispatches->slots);
    array_free(budget, &dispatches->values);
    buffer_free(&dispatches->held_names);
    budget_free(budget, dispatches);
}

struct counter_names *dispatches_counter_names(struct dispatches *dispatches)
{
    return &dispatches->names;
}

struct passes *dispatches_passes(struct dispatches *dispatches)
{
    return &dispatches->passes;
}

/* Requires value >= less. */
static struct number difference(struct number value, struct number less)
{
    bool borrow = value.billionths < less.billionths;
    return (struct number){value.whole - less.whole - borrow,
                           value.billionths + (borrow ? NANOS_PER_UNIT : 0U) - less.billionths};
}

static bool is_below(struct number a, struct number b)
{
    return a.whole < b.whole || (a.whole == b.whole && a.billionths < b.billionths);
}

bool dispatches_note_slot(struct dispatches *dispatches, uint32_t slot, struct number value)
{
    if (dispatches->slots.count == NOTES_MAX) {
        input_reject(dispatches->input, "too many counters", "the dispatch has more than %d counter values", NOTES_MAX);
        return false;
    }
    *array_push(dispatches->input->budget, &dispatches->slots) = slot;
    *array_push(dispatches->input->budget, &dispatches->values) = value;
    return true;
}

bool dispatches_note(struct dispatches *dispatches, struct text counter, struct number value)
{
    uint32_t slot;
    struct error error;
    if (counter_names_find(&dispatches->names, counter, &slot, &error) == 0)
        return passes_note(&dispatches->passes, slot, text_ends_with(counter, "_sum")) ||
               dispatches_note_slot(dispatches, slot, value);
    input_reject(dispatches->input, "unusable counter name", "%s", error.text);
    return false;
}

bool dispatches_note_instance(struct dispatches *dispatches, struct text counter, struct number value)
{
    size_t earlier_count = dispatches->slots.count;
    if (!dispatches_note(dispatches, counter, value))
        return false;
    if (!earlier_count || dispatches->slots.count == earlier_count || !text_starts_with(counter, "TCC_"))
        return true;
    uint32_t *slot = &dispatches->slots.items[dispatches->slots.count - 1], *before = slot - 1;
    uint32_t index = *slot / SLOTS_PER_COUNTER;
    if (slot_channel(*slot) != SLOT_SCALAR || *before / SLOTS_PER_COUNTER != index ||
        dispatches->names.known.items[index].is_mean)
        return true;
    if (*before == *slot)
        *before -= SLOT_SCALAR;
    if (slot_channel(*before) + 1 < CHANNEL_COUNT_MAX) {
        *slot = *before + 1;
        return true;
    }
    dispatches->slots.count = --dispatches->values.count;
    input_reject(dispatches->input, "too many counters", "%.*s has more than %d channels", TEXT_ARGS(counter),
                 CHANNEL_COUNT_MAX);
    return false;
}

static const struct counter_layout *layout_of_notes(struct dispatches *dispatches)
{
    const uint32_t *slots = dispatches->slots.items;
    size_t count = dispatches->slots.count;
    uint64_t hash = text_hash((struct text){(const char *)slots, count * sizeof *slots}, 0);
    struct counter_layout *layout = keyed_find(&dispatches->layouts, hash);
    if (layout)
        return layout;
    if (dispatches->layouts.count == LAYOUTS_MAX || dispatches->laid_out_slots + count > LAID_OUT_SLOTS_MAX)
        forget_layouts(dispatches);
    dispatches->laid_out_slots += count;
    layout = keyed_add(&dispatches->layouts, hash);
    *layout = counter_layout_make(&dispatches->names, slots, count);
    return layout;
}

/* "Agent 2" is "2", and so is the "2.0" of a column that pandas took for real numbers. */
static struct text device_label(struct text label)
{
    take_prefix(&label, AGENT_PREFIX);
    struct number number;
    enum number_status status = number_parse(label, true, &number);
    if (status == NUMBER_ABSENT)
        return TEXT(UNKNOWN_DEVICE_NAME);
    if (status == NUMBER_VALID && (text_ends_with(label, ".0") || text_ends_with(label, ",0")))
        label.length -= strlen(".0");
    return label;
}

/* A file has few devices, and their labels are short. */
static inline uint32_t device_id(struct dispatches *dispatches, struct text label, uint64_t id_epoch)
{
    struct input *input = dispatches->input;
    uint64_t bytes = 1;
    struct text rest = text_starts_with(label, AGENT_PREFIX) ? text_skip(label, strlen(AGENT_PREFIX)) : label;
    bytes += rest.length < label.length;
    for (size_t at = 0; at < MIN(rest.length, WORD_SIZE); at++)
        bytes = bytes << 8 | (uint8_t)rest.bytes[at];
    struct known_device *known = &dispatches->devices[bytes % KNOWN_DEVICE_COUNT];
    if (rest.length < WORD_SIZE && known->label == bytes && known->id_epoch == id_epoch)
        return known->id;
    uint32_t id = batcher_device(input->batcher, device_label(label), NULL);
    if (rest.length < WORD_SIZE && !batcher_is_full(input->batcher)) /* or it may be the id of (other) */
        *known = (struct known_device){bytes, id_epoch, id};
    return id;
}

void dispatches_add_laid_out(struct dispatches *dispatches, const struct dispatch *dispatch,
                             const struct counter_layout *layout)
{
    struct input *input = dispatches->input;
    bool counters_only = dispatch->counters_only || input->turn > 0;
    if (input->muted || (counters_only && !layout->set))
        return;
    struct dispatch_record record = {
        .counters_only = counters_only,
        .has_duration = dispatch->has_duration && !counters_only,
        .duration_ns = counters_only ? 0 : dispatch->duration_ns,
        .counts = {.set = layout->set, .values = layout->values},
    };
    record.device = device_id(dispatches, dispatch->device, input_id_epoch(input));
    record.kernel = batcher_kernel(input->batcher, dispatch->kernel);
    batcher_add_dispatch(input->batcher, &record);
}

size_t dispatches_add_calls(struct dispatches *dispatches, const struct call_list *list)
{
    struct input *input = dispatches->input;
    if (!list->count || input->muted || input->turn > 0)
        return list->count;
    uint32_t devices[LINES_AT_ONCE_MAX], kernels[LINES_AT_ONCE_MAX];
    size_t count = batcher_kernels(input->batcher, list->kernels, list->count, kernels);
    uint64_t id_epoch = input_id_epoch(input);
    for (size_t i = 0; i < count; i++)
        devices[i] = device_id(dispatches, list->devices[i], id_epoch);
    batcher_add_calls(input->batcher, &(struct timed_calls){devices, kernels, list->durations_ns, count});
    return count;
}

void dispatches_add(struct dispatches *dispatches, const struct dispatch *dispatch)
{
    const struct counter_layout *layout = layout_of_notes(dispatches);
    counter_layout_clear(layout);
    for (size_t i = 0; i < dispatches->slots.count; i++)
        counter_layout_add(layout, i, dispatches->slots.items[i], dispatches->values.items[i]);
    dispatches->slots.count = dispatches->values.count = 0;
    dispatches_add_laid_out(dispatches, dispatch, layout);
}

void dispatches_flush(struct dispatches *dispatches)
{
    if (dispatches->is_holding && (!dispatches->held.counters_only || dispatches->slots.count))
        dispatches_add(dispatches, &dispatches->held);
    dispatches->held.counters_only = true;
}

void dispatches_hold(struct dispatches *dispatches, const struct dispatch *dispatch)
{
    dispatches_flush(dispatches);
    dispatches->input->opens_record = true;
    struct buffer *names = &dispatches->held_names;
    names->length = 0;
    buffer_append(names, dispatch->device.bytes, dispatch->device.length);
    buffer_append(names, dispatch->kernel.bytes, dispatch->kernel.length);
    dispatches->is_holding = true;
    dispatches->held = *dispatch;
    dispatches->held.device = text_head(buffer_text(names), dispatch->device.length);
    dispatches->held.kernel = text_skip(buffer_text(names), dispatch->device.length);
}

bool dispatch_set_times(struct dispatch *dispatch, struct input *input, struct number start, struct number end)
{
    if (is_below(end, start)) {
        input_reject(input, "end before start", "the dispatch ends at %" PRIu64 ", before its start at %" PRIu64,
                     end.whole, start.whole);
        return false;
    }
    /* A profiler writes 0 for a time that it lacks. Its clock counts from boot, so an end within the first second shows
     * instead that somebody has moved the times to start at 0. */
    if (!start.whole && (!end.whole || end.whole >= SECOND_NS))
        return true;
    dispatch->has_duration = true;
    dispatch->duration_ns = number_round(difference(end, start));
    return true;
}

int dispatches_flush_reader(void *reader, struct error *error)
{
    (void)error;
    dispatches_flush(*(struct dispatches **)reader);
    return 0;
}
