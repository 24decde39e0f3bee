/* The width of text in terminal columns. A character unknown to the locale takes one. */
#pragma once

#include "base/buffer.h"

#define ELLIPSIS "…"

size_t text_width(struct text text);

/* The longest start of `text`, in whole characters, that fits. */
struct text text_within(struct text text, size_t width);

/* Appends `text`, or as much as fits and an ellipsis. */
void buffer_append_cut(struct buffer *buffer, struct text text, size_t width);
