/* The load of threads, ranks, nodes or GPUs as a map, in the machine's order. */
#include <inttypes.h>

#include "base/width.h"
#include "cli/views/sections.h"

enum { INDENT = 1, LABEL_WIDTH_MAX = 16, GROUP = 8, CELL_WIDTH_MAX = 3 };

/* Fixed steps, so that an even job looks flat and a straggler stands out without colour too. */
static const struct shade {
    double below;
    const char *glyph, *meaning;
    enum style style;
} shades[] = {
    {0.01, "·", "idle", STYLE_FAINT}, {0.5, "▁", "<0.5×", STYLE_WAIT},   {0.9, "▂", "<0.9×", STYLE_WAIT},
    {1.1, "▄", "even", STYLE_WORK},   {1.25, "▆", ">1.1×", STYLE_ALERT}, {INFINITY, "█", ">1.25×", STYLE_ALERT},
};
enum { EVEN_SHADE = 3 };

struct unit {
    const char *node; /* with a NUL after it, which comparing versions needs */
    int64_t rank, number;
    size_t shade;
};

struct heat {
    ARRAY(struct unit) units;
    size_t label_width, cells_per_line, cell_width, units_per_cell;
};

static int compare_units(const void *left, const void *right)
{
    const struct unit *a = left, *b = right;
    int by_node = a->rank != b->rank ? ORDER(a->rank, b->rank) : strverscmp(a->node, b->node);
    return by_node ? by_node : ORDER(a->number, b->number);
}

static void add_unit(struct heat *heat, const msgpack_object *row)
{
    struct unit unit = {
        .node = text_copy_valid(NULL, text_at(row, field(row, "node") ? "node" : "name")),
        .rank = as_int(field(row, "rank"), -1),
        .number = as_int(field(row, "tid"), 0),
    };
    while (unit.shade + 1 < COUNT_OF(shades) && number_at(row, "load") >= shades[unit.shade].below)
        unit.shade++;
    for (struct text device = text_at(row, "device"); device.length; device = text_skip(device, 1))
        unit.number = (unit.number << 8 | (unsigned char)device.bytes[0]) & INT64_MAX >> 8;
    heat->label_width = MAX(heat->label_width, unit.rank < 0 ? text_width(text_of(unit.node)) : strlen("rank 99999"));
    *array_push(NULL, &heat->units) = unit;
}

/* How many units from `first` on share its rank and node. */
static size_t family_size(const struct heat *heat, const struct unit *first)
{
    const struct unit *unit = first, *end = heat->units.items + heat->units.count;
    while (unit < end && unit->rank == first->rank && strcmp(unit->node, first->node) == 0)
        unit++;
    return (size_t)(unit - first);
}

/* The largest family, if each can have a line of its own; otherwise 0. */
static size_t widest_family(const struct heat *heat, size_t lines)
{
    size_t widest = 0, count = 0;
    for (size_t first = 0; first < heat->units.count; count++) {
        size_t size = family_size(heat, heat->units.items + first);
        widest = MAX(widest, size);
        first += size;
    }
    return count <= lines && widest > 1 && widest <= heat->cells_per_line ? widest : 0;
}

/* One that holds the others up matters more than one that idles. */
static const struct shade *worst_shade(const struct unit *units, size_t count)
{
    size_t lowest = units->shade, highest = units->shade;
    for (size_t i = 1; i < count; i++) {
        lowest = MIN(lowest, units[i].shade);
        highest = MAX(highest, units[i].shade);
    }
    return &shades[highest > EVEN_SHADE ? highest : lowest];
}

static void draw_line(struct canvas *canvas, const struct heat *heat, const struct unit *units, size_t count)
{
    struct buffer label = {0};
    if (units->rank >= 0)
        buffer_printf(&label, "rank %" PRId64, units->rank);
    else
        buffer_append_cut(&label, text_of(units->node), heat->label_width);
    canvas_skip_to(canvas, INDENT);
    canvas_put(canvas, STYLE_FAINT, buffer_text(&label));
    buffer_free(&label);
    canvas_skip_to(canvas, INDENT + heat->label_width);
    for (size_t cell = 0, first = 0; first < count; cell++, first += heat->units_per_cell) {
        const struct shade *shade = worst_shade(units + first, MIN(heat->units_per_cell, count - first));
        canvas_skip_to(canvas, canvas->column + (cell % GROUP == 0));
        for (size_t i = 0; i < MAX(heat->cell_width - 1, 1); i++)
            canvas_put(canvas, shade->style, text_of(shade->glyph));
        canvas_skip_to(canvas, canvas->column + (heat->cell_width > 1));
    }
    canvas_end_line(canvas);
}

static void draw_legend(struct canvas *canvas, const struct heat *heat, const char *noun)
{
    canvas_skip_to(canvas, INDENT);
    if (heat->units_per_cell > 1)
        canvas_printf(canvas, STYLE_FAINT, "the worst of %s:", counted_label((double)heat->units_per_cell, noun).text);
    else
        canvas_printf(canvas, STYLE_FAINT, "each %s's load:", noun);
    for (const struct shade *shade = shades; shade < shades + COUNT_OF(shades); shade++) {
        canvas_printf(canvas, shade->style, " %s", shade->glyph);
        canvas_printf(canvas, STYLE_FAINT, " %s", shade->meaning);
    }
    canvas_end_line(canvas);
}

void draw_heat_map(struct canvas *canvas, const msgpack_object *rows, const char *noun, size_t lines)
{
    struct heat heat = {0};
    each_item (row, rows)
        if (field(row, "load"))
            add_unit(&heat, row);
    array_sort(&heat.units, compare_units);
    heat.label_width = MIN(heat.label_width, LABEL_WIDTH_MAX);
    heat.cells_per_line = (canvas->width - INDENT - heat.label_width) / (GROUP + 1) * GROUP;
    size_t count = heat.units.count, widest = widest_family(&heat, lines), room = heat.cells_per_line * lines;
    heat.units_per_cell = (count + room - 1) / room;
    heat.cell_width = MAX(MIN(heat.cells_per_line / (widest ? widest : MAX(count, 1)), CELL_WIDTH_MAX), 1);
    for (size_t first = 0, size; count > 1 && first < count; first += size) {
        const struct unit *units = heat.units.items + first;
        size = widest ? family_size(&heat, units) : MIN(count - first, heat.cells_per_line * heat.units_per_cell);
        draw_line(canvas, &heat, units, size);
    }
    if (count > 1)
        draw_legend(canvas, &heat, noun);
    array_each (unit, &heat.units)
        budget_free(NULL, (char *)unit->node);
    array_free(NULL, &heat.units);
}
