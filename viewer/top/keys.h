/* What each key does. */
#ifndef VIEWER_TOP_KEYS_H
#define VIEWER_TOP_KEYS_H

#include "viewer/top/browser.h"

/* The keys that are no character. Text comes a byte at a time. */
enum press {
    PRESS_TAB = '\t',
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 27,
    PRESS_UP = 256,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACKSPACE,
    PRESS_BACK_TAB,
    PRESS_RESIZE,
    PRESS_HANG_UP,
    PRESS_NOTHING,
};

/* Acts on the body as it was last drawn. */
void keys_press(struct browser *browser, int key);

void keys_draw_help(struct canvas *canvas);

#endif
