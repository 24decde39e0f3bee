/* The load of threads, ranks, nodes or GPUs as a map, in the machine's order. */
#include <inttypes.h>

#include "base/width.h"
#include "viewer/text/sections.h"

enum { INDENT = 1, LABEL_WIDTH_MAX = 16, BLOCK = 8, CELL_WIDTH_MAX = 3 };

/* One for each of load_steps but the last, which shares the full block. They differ without colour too. */
static const struct shade {
    const char *glyph;
    enum style style;
} shades[LOAD_STEP_COUNT - 1] = {
    {"·", STYLE_FAINT}, {"▁", STYLE_WAIT}, {"▂", STYLE_WAIT}, {"▄", STYLE_WORK}, {"▆", STYLE_ALERT}, {"█", STYLE_ALERT},
};

struct unit {
    const char *node; /* NUL-terminated, for strverscmp */
    int64_t rank, number;
    size_t shade;
};

struct heat {
    ARRAY(struct unit) units;
    size_t label_width, cell_width, units_per_cell;
    size_t group_size, groups_per_line; /* both 0 unless grouped by rank or node */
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
    while (unit.shade + 1 < COUNT_OF(shades) && number_at(row, "load") >= load_steps[unit.shade].below)
        unit.shade++;
    for (struct text device = text_at(row, "device"); device.length; device = text_skip(device, 1))
        unit.number = (unit.number << 8 | (unsigned char)device.bytes[0]) & INT64_MAX >> 8;
    struct label rank;
    snprintf(rank.text, sizeof rank.text, "rank %" PRId64, unit.rank);
    heat->label_width = MAX(heat->label_width, text_width(text_of(unit.rank < 0 ? unit.node : rank.text)));
    *array_push(NULL, &heat->units) = unit;
}

/* How many units from `first` on share its rank and node. */
static size_t group_size(const struct heat *heat, const struct unit *first)
{
    const struct unit *unit = first, *end = heat->units.items + heat->units.count;
    while (unit < end && unit->rank == first->rank && strcmp(unit->node, first->node) == 0)
        unit++;
    return (size_t)(unit - first);
}

/* Gives each rank or node a line, or part of one, if all fit. */
static void fit_groups(struct heat *heat, size_t width, size_t lines)
{
    size_t widest = 0, count = 0;
    for (size_t first = 0; first < heat->units.count; count++) {
        size_t size = group_size(heat, heat->units.items + first);
        widest = MAX(widest, size);
        first += size;
    }
    size_t per_line = (count + lines - 1) / lines, gaps = per_line > 1 ? per_line : (widest + BLOCK - 1) / BLOCK;
    if (widest < 2 || per_line * widest + gaps > width)
        return;
    heat->group_size = widest;
    heat->groups_per_line = per_line;
    heat->units_per_cell = 1;
    heat->cell_width = MIN((width - gaps) / (per_line * widest), CELL_WIDTH_MAX);
}

/* The shade of a cell of several units: the highest if overloaded, else the lowest. */
static const struct shade *worst_shade(const struct unit *units, size_t count)
{
    size_t lowest = units->shade, highest = units->shade;
    for (size_t i = 1; i < count; i++) {
        lowest = MIN(lowest, units[i].shade);
        highest = MAX(highest, units[i].shade);
    }
    return &shades[highest > EVEN_STEP ? highest : lowest];
}

/* Labels a line with its first rank or node, and an ellipsis if more follow. */
static void draw_label(struct canvas *canvas, const struct heat *heat, const struct unit *first)
{
    struct buffer label = {0};
    if (first->rank >= 0)
        buffer_printf(&label, "rank %" PRId64, first->rank);
    else
        buffer_append_cut(&label, text_of(first->node), heat->label_width);
    canvas_skip_to(canvas, INDENT);
    canvas_printf(canvas, STYLE_FAINT, "%s%s", buffer_string(&label), heat->groups_per_line == 1 ? "" : ELLIPSIS);
    buffer_free(&label);
    canvas_skip_to(canvas, INDENT + heat->label_width + 1);
}

static void draw_cells(struct canvas *canvas, const struct heat *heat, const struct unit *units, size_t count)
{
    for (size_t cell = 0, first = 0; first < count; cell++, first += heat->units_per_cell) {
        const struct shade *shade = worst_shade(units + first, MIN(heat->units_per_cell, count - first));
        canvas_skip_to(canvas, canvas->column + (heat->groups_per_line > 1 ? cell == 0 : cell % BLOCK == 0));
        for (size_t i = 0; i < MAX(heat->cell_width - 1, 1); i++)
            canvas_put(canvas, shade->style, text_of(shade->glyph));
        canvas_skip_to(canvas, canvas->column + (heat->cell_width > 1));
    }
}

/* Returns the first unit not drawn. */
static const struct unit *draw_line(struct canvas *canvas, const struct heat *heat, const struct unit *unit,
                                    size_t cells_per_line)
{
    const struct unit *end = heat->units.items + heat->units.count;
    draw_label(canvas, heat, unit);
    size_t start = canvas->column;
    for (size_t index = 0; index < MAX(heat->groups_per_line, 1) && unit < end; index++) {
        size_t count = heat->group_size ? group_size(heat, unit)
                                        : MIN((size_t)(end - unit), cells_per_line * heat->units_per_cell);
        canvas_skip_to(canvas, start + index * (heat->group_size * heat->cell_width + 1));
        draw_cells(canvas, heat, unit, count);
        unit += count;
    }
    canvas_end_line(canvas);
    return unit;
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
        canvas_printf(canvas, STYLE_FAINT, " %s", load_steps[shade - shades].legend);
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
    size_t count = heat.units.count, width = canvas->width - INDENT - heat.label_width - 1;
    size_t cells_per_line = width / (BLOCK + 1) * BLOCK;
    heat.units_per_cell = (count + cells_per_line * lines - 1) / (cells_per_line * lines);
    heat.cell_width = MAX(MIN(cells_per_line / MAX(count, 1), CELL_WIDTH_MAX), 1);
    fit_groups(&heat, width, lines);
    for (const struct unit *unit = heat.units.items; count > 1 && unit < heat.units.items + count;)
        unit = draw_line(canvas, &heat, unit, cells_per_line);
    if (count > 1)
        draw_legend(canvas, &heat, noun);
    array_each (unit, &heat.units)
        budget_free(NULL, (char *)unit->node);
    array_free(NULL, &heat.units);
}
