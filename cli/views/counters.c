/* Metrics and counters, as a grid of names and values. */
#include "base/width.h"
#include "cli/views/sections.h"

enum { VALUE_WIDTH = 12, GAP = 4, INDENT = 3 };

static struct label per_second_label(double gigabytes)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%.20s GB/s", amount_label(gigabytes).text);
    return label;
}

/* The end of a name gives its unit. */
static const struct unit {
    const char *suffix;
    struct label (*label)(double);
} units[] = {{"_ns", time_label}, {"_pct", percent_label}, {"_gb_per_s", per_second_label}, {"", amount_label}};

static const struct unit *unit_of(struct text name)
{
    const struct unit *unit = units;
    while (!text_ends_with(name, unit->suffix))
        unit++;
    return unit;
}

static struct text bare_name(const msgpack_object_kv *entry)
{
    struct text name = as_text(&entry->key);
    return text_head(name, name.length - strlen(unit_of(name)->suffix));
}

/* A short report has no room for what never happened. */
static bool is_shown(const msgpack_object_kv *entry, size_t top, bool zero_is_news)
{
    double value = as_double(&entry->val);
    return !isnan(value) && (value != 0 || zero_is_news || top == TOP_ALL);
}

static void draw_grid(struct canvas *canvas, const msgpack_object *map, const msgpack_object *sampled, size_t top,
                      bool zero_is_news)
{
    size_t name_width = 0, count = 0, drawn = 0;
    each_entry (entry, map)
        if (is_shown(entry, top, zero_is_news) && count++ / 3 < top)
            name_width = MAX(name_width, text_width(bare_name(entry)));
    name_width = MIN(name_width, canvas->width - INDENT - VALUE_WIDTH - 1);
    size_t cell_width = name_width + VALUE_WIDTH, columns = MAX((canvas->width - INDENT + GAP) / (cell_width + GAP), 1);
    struct buffer name = {0};
    bool has_sampled = false;
    each_entry (entry, map) {
        if (!is_shown(entry, top, zero_is_news) || drawn / 3 >= top || drawn / columns >= top)
            continue;
        size_t start = INDENT + drawn % columns * (cell_width + GAP);
        struct label value = unit_of(as_text(&entry->key))->label(as_double(&entry->val));
        name.length = 0;
        buffer_append(&name, entry->key.via.str.ptr, as_text(&entry->key).length);
        bool is_sampled = field(sampled, buffer_string(&name));
        has_sampled |= is_sampled;
        name.length = 0;
        buffer_append_cut(&name, bare_name(entry), name_width);
        canvas_skip_to(canvas, start);
        canvas_printf(canvas, STYLE_FAINT, "%s%s ", buffer_string(&name), is_sampled ? "*" : "");
        canvas_skip_to(canvas, start + cell_width - MIN(text_width(text_of(value.text)), VALUE_WIDTH));
        canvas_put(canvas, STYLE_PLAIN, text_of(value.text));
        if (++drawn % columns == 0)
            canvas_end_line(canvas);
    }
    buffer_free(&name);
    if (canvas->column)
        canvas_end_line(canvas);
    canvas_indent(canvas, INDENT);
    if (drawn < count)
        canvas_item(canvas, STYLE_FAINT, "… and %zu more", count - drawn);
    if (!zero_is_news && count < entry_count(map))
        canvas_item(canvas, STYLE_FAINT, "%s at 0", counted_label((double)(entry_count(map) - count), "counter").text);
    if (has_sampled)
        canvas_item(canvas, STYLE_FAINT, "* measured in only some dispatches");
    if (canvas->column > INDENT)
        canvas_end_line(canvas);
    canvas->column = canvas->owed_spaces = canvas->margin = 0;
}

void draw_counters(struct canvas *canvas, const msgpack_object *owner, size_t top)
{
    draw_grid(canvas, field(owner, "metrics"), NULL, top, true);
    if (entry_count(field(owner, "metrics")) && entry_count(field(owner, "counters")))
        canvas_end_line(canvas);
    draw_grid(canvas, field(owner, "counters"), field(owner, "sampled"), top, false);
}
