#include "viewer/top/terminal.h"

#include <curses.h>
#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/width.h"

/* Curses itself keeps one current screen for the process. */
static SCREEN *screen;
static attr_t looks[STYLE_COUNT];

static const struct {
    attr_t attributes;
    short colour; /* 0 is the terminal's own */
} styles[STYLE_COUNT] = {
    [STYLE_STRONG] = {A_BOLD, 0},
    [STYLE_FAINT] = {A_DIM, 0},
    [STYLE_ALERT] = {A_BOLD, COLOR_RED},
    [STYLE_WORK] = {A_NORMAL, COLOR_CYAN},
    [STYLE_WAIT] = {A_NORMAL, COLOR_YELLOW},
    [STYLE_CHOSEN] = {A_REVERSE, 0},
};

static const struct {
    int code, press;
} presses[] = {
    {KEY_UP, PRESS_UP},       {KEY_DOWN, PRESS_DOWN},     {KEY_LEFT, PRESS_LEFT},
    {KEY_RIGHT, PRESS_RIGHT}, {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
    {KEY_HOME, PRESS_HOME},   {KEY_END, PRESS_END},       {KEY_BACKSPACE, PRESS_BACKSPACE},
    {'\b', PRESS_BACKSPACE},  {0x7f, PRESS_BACKSPACE},    {KEY_BTAB, PRESS_BACK_TAB},
    {KEY_ENTER, PRESS_ENTER}, {KEY_RESIZE, PRESS_RESIZE},
};

int terminal_open(struct error *error)
{
    enum { ESCAPE_DELAY_MS = 50 };
    bool wants_colour = canvas_on_pane(NULL, 0).has_colour; /* also sets the locale */
    screen = newterm(NULL, stdout, stdin);
    if (!screen || !tigetstr("cup")) {
        if (screen)
            terminal_close();
        return error_set(error, ENOTTY, "cannot draw on a terminal of type '%.*s'; set TERM, or use 'perfweir tail'",
                         TEXT_ARGS(text_of(getenv("TERM"))));
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MS);
    bool has_colour = wants_colour && start_color() == OK && use_default_colors() == OK;
    for (short style = 0; style < (short)STYLE_COUNT; style++) {
        looks[style] = styles[style].attributes;
        if (has_colour && styles[style].colour && init_pair(style, styles[style].colour, -1) == OK)
            looks[style] |= (attr_t)COLOR_PAIR(style);
    }
    return 0;
}

void terminal_close(void)
{
    endwin();
    delscreen(screen);
}

/* A selected line has its first cell reversed, since bars would turn inside out. */
static void paint(int row, const struct pane *pane, size_t line, bool is_selected)
{
    const struct pane_run *run = pane->runs.items + pane->lines.items[line].first_run;
    if (move(row, 0) == ERR)
        return;
    clrtoeol();
    for (size_t left = pane->lines.items[line].run_count; left-- && run->column < (size_t)COLS; run++) {
        struct text text = {pane->text.bytes + run->start, run->length};
        text = text_within(text, (size_t)COLS - run->column);
        attrset((int)looks[is_selected && run->column ? STYLE_CHOSEN : run->style]);
        mvaddnstr(row, (int)run->column, text.bytes, (int)text.length);
        is_selected &= !run->column;
    }
}

void terminal_show(struct browser *browser)
{
    screens_draw(browser, (size_t)COLS, (size_t)LINES);
    erase();
    int row = 0;
    for (size_t line = 0; line < browser->head.lines.count; line++)
        paint(row++, &browser->head, line, false);

    const struct pane *body = &browser->body;
    size_t first = browser_location(browser)->view.scroll, selected = browser_selected_line(browser);
    for (size_t line = first; line < MIN(body->lines.count, first + browser->body_height); line++) {
        size_t shown = line;
        /* The headings of a table stay in sight while its rows are. */
        if (line == first && line != selected && line + 1 < body->lines.count && body->lines.items[line + 1].subject)
            while (shown && !body->lines.items[shown].is_heading)
                shown--;
        paint(row++, body, body->lines.items[shown].is_heading ? shown : line, line == selected);
    }
    paint(LINES - 1, &browser->foot, 0, false);
    refresh();
}

int terminal_read_key(int64_t patience_ns)
{
    timeout((int)(patience_ns / MILLISECOND_NS));
    int code = getch();
    if (code == ERR)
        return isatty(STDIN_FILENO) ? PRESS_NOTHING : PRESS_HANG_UP;
    for (size_t i = 0; i < COUNT_OF(presses); i++)
        if (presses[i].code == code)
            return presses[i].press;
    return code < PRESS_UP ? code : PRESS_NOTHING;
}
