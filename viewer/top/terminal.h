/* The screen and the keyboard, on ncursesw. */
#pragma once

#include "viewer/top/browser.h"

int terminal_open(struct error *error);
void terminal_close(void);

/* Draws the browser's panes for the terminal's present size, and shows them. */
void terminal_show(struct browser *browser);

/* A byte, or one of `enum press`. */
int terminal_read_key(int64_t patience_ns);
