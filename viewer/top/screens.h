/* What each screen of `top` shows, made of the text report's sections. */
#ifndef VIEWER_TOP_SCREENS_H
#define VIEWER_TOP_SCREENS_H

#include "viewer/top/browser.h"

/* Fills the browser's head, body and foot for a terminal of this size. The body may be longer than its room. */
void screens_draw(struct browser *browser, size_t width, size_t height);

#endif
